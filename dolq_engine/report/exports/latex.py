"""The model for a manuscript, rounded as in the report."""

import re
from collections.abc import Iterator

import numpy as np

from dolq_engine.llm.text import plain
from dolq_engine.report import constants, wording
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import numeral
from dolq_engine.report.styles import LATEX
from dolq_engine.results.scenario import Scenario
from dolq_engine.results.stored import Stored

_GREEK = "αβγδεζηθικλνξοπρςστυφχψωΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨ"
# In a unit or an experiment's name, which the data gave.
_SIGNS = {c: rf"\{c}" for c in "#$%&_{}"} | {"·": r"\,", "μ": r"$\mu$", "µ": r"$\mu$"}
_SIGNS |= {"Ω": r"$\Omega$", "\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}"}
_SIGNS |= {c: f"${c}$" for c in "<>|"} | {c: f"${LATEX.name(c, 0)}$" for c in _GREEK}


def write(result: Stored, scenario: Scenario) -> str:
    """The statements with one table of their constants, or plain rates with their numbers."""
    answer, notation = result.answer, Notation(result.data, result.answer)
    labels = wording.labels(result.data).items()
    key = [plain(f"% {name}: {label}") for name, label in labels if label != name]
    start = f"% {wording.starts(answer)}: {wording.state(scenario.start, notation)}"
    key.append(plain(start, wording.LONGEST_TEXT))
    if result.has_mechanism:
        lines = notation.statements.lines(answer.model, LATEX)
    else:
        lines = notation.lines(scenario.fit.equations or answer.equations, LATEX)
    table = _table(result, scenario, notation) if result.has_mechanism else ()
    equations = " \\\\\n  ".join(lines)
    return "\n".join(
        ["% Needs amsmath.", *key, r"\begin{align}", f"  {equations}", r"\end{align}", *table, ""]
    )


def _table(result: Stored, scenario: Scenario, notation: Notation) -> Iterator[str]:
    if not (rows := constants.table(result)):
        return
    columns = {key: text for key, text in constants.columns(rows).items() if text}
    values = _own_values(scenario)
    own = [scenario.fit.name] * bool(values)
    headings = " & ".join(map(_text, ["Constant", *columns.values(), *own]))
    yield from ("", rf"\begin{{tabular}}{{{'l' * (1 + len(columns) + len(own))}}}")
    yield rf"  {headings} \\ \hline \noalign{{\smallskip}}"
    for row in rows:
        ends = " to ".join(map(_number, row.interval.split(" to ")))
        fields = {
            "value": _number(row.value),
            "interval": ends if row.estimate.interval else row.status,
            "unit": _text(row.unit),
            "spread": row.spread and _number(row.spread),
        }
        cells = [f"${notation.statements.formula(row.name, LATEX)}$", *map(fields.get, columns)]
        if own:
            cells.append(_number(numeral(values[row.name])) if row.name in values else "")
        yield rf"  {' & '.join(map(str, cells))} \\"
    yield r"\end{tabular}"
    if legend := constants.legend(rows):
        yield from ("", rf"\smallskip {_text(legend)}")
    for row in (row for row in rows if row.covariates):
        said = re.sub(r"(?<=[ (])-(?=\d)", "$-$", _text(row.covariates))
        yield f"${notation.statements.formula(row.name, LATEX)}$: {said}."


def _own_values(scenario: Scenario) -> dict[str, float]:
    """The constants that differ between experiments, and those that are derived from them."""
    model, own = scenario.model, scenario.fit.constants
    values = {name: np.float64(value) for name, value in model.named.items()}
    with np.errstate(all="ignore"):
        return own | {
            name: float(formula.evaluate({}, values))
            for name, formula in model.definitions.items()
            if not formula.shape.variables and own.keys() & formula.constants
        }


def _text(text: str) -> str:
    def spelled(part: re.Match[str]) -> str:
        return f"$^{{{part[1]}}}$" if part[1] else _SIGNS.get(part[0], part[0])

    return re.sub(r"\^(-?[\d.]+)|.", spelled, plain(text))


def _number(text: str) -> str:
    return "$" + LATEX.number(text).replace("±", r"\pm ") + "$"
