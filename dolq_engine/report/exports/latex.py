"""The model for a manuscript, rounded as in the report."""

import re
from collections.abc import Iterator

from dolq_engine.llm.text import plain
from dolq_engine.report import constants, wording
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import numeral
from dolq_engine.report.styles import LATEX
from dolq_engine.results.scenario import Scenario
from dolq_engine.results.stored import Stored

# In a unit, which a column's heading gave.
_SIGNS = {c: rf"\{c}" for c in "#$%&_{}"} | {"·": r"\,", "μ": r"$\mu$", "µ": r"$\mu$"}
_SIGNS |= {"Ω": r"$\Omega$", "\\": r"\textbackslash{}", "~": r"\~{}", "^": r"\^{}"}


def write(result: Stored, scenario: Scenario) -> str:
    """The statements with one table of their constants, or plain rates with their numbers."""
    answer, notation = result.answer, Notation(result.data, result.answer)
    labels = wording.labels(result.data).items()
    key = (plain(f"% {name}: {label}") for name, label in labels if label != name)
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
    own = ["This experiment"] * any(row.varies for row in rows)
    headings = " & ".join(["Constant", *columns.values(), *own]).replace("%", r"\%")
    yield from ("", rf"\begin{{tabular}}{{{'l' * (1 + len(columns) + len(own))}}}")
    yield rf"  {headings} \\ \hline"
    for row in rows:
        ends = " to ".join(map(_number, row.interval.split(" to ")))
        fields = {
            "value": _number(row.value),
            "interval": ends if row.estimate.interval else row.status,
            "unit": _unit(row.unit),
            "spread": row.spread and _number(row.spread),
        }
        cells = [f"${notation.statements.formula(row.name, LATEX)}$", *map(fields.get, columns)]
        if own:
            cells.append(_number(numeral(scenario.fit.constants.get(row.name, row.estimate.value))))
        yield rf"  {' & '.join(map(str, cells))} \\"
    yield r"\end{tabular}"


def _unit(text: str) -> str:
    def spelled(part: re.Match[str]) -> str:
        return f"$^{{{part[1]}}}$" if part[1] else _SIGNS.get(part[0], part[0])

    return re.sub(r"\^([\d.]+)|.", spelled, plain(text))


def _number(text: str) -> str:
    return "$" + LATEX.number(text).replace("±", r"\pm ") + "$"
