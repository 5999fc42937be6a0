"""The model for a manuscript, rounded as in the report."""

from collections.abc import Iterator

from dolq_engine.llm.text import plain
from dolq_engine.report import constants, wording
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import numeral
from dolq_engine.report.styles import LATEX
from dolq_engine.results.scenario import Scenario
from dolq_engine.results.stored import Stored


def write(result: Stored, scenario: Scenario) -> str:
    """The equations that were found, or a user's own statements with their constants."""
    answer, notation = result.answer, Notation(result.data, result.answer)
    labels = wording.labels(result.data).items()
    key = (plain(f"% {name}: {label}") for name, label in labels if label != name)
    if result.is_given:
        lines = notation.statements.lines(answer.model, LATEX)
        table = list(_table(result, scenario, notation))
    else:
        lines, table = notation.lines(scenario.fit.equations or answer.equations, LATEX), []
    equations = " \\\\\n  ".join(lines)
    return "\n".join(
        ["% Needs amsmath.", *key, r"\begin{align}", f"  {equations}", r"\end{align}", *table, ""]
    )


def _table(result: Stored, scenario: Scenario, notation: Notation) -> Iterator[str]:
    if not (rows := constants.rows(result.answer)):
        return
    own = any(row.varies for row in rows)
    yield from ("", rf"\begin{{tabular}}{{{'l' * (3 + own)}}}")
    headings = r"Mean & 95\% interval & This experiment" if own else r"Value & 95\% interval"
    yield rf"  Constant & {headings} \\ \hline"
    for row in rows:
        ends = map(_number, row.interval.split(" to "))
        cells = [f"${notation.statements.formula(row.name, LATEX)}$", _number(row.value)]
        cells.append(" to ".join(ends) if row.estimate.interval else row.status)
        if own:
            cells.append(_number(numeral(scenario.fit.constants.get(row.name, row.estimate.value))))
        yield rf"  {' & '.join(cells)} \\"
    yield r"\end{tabular}"


def _number(text: str) -> str:
    return "$" + LATEX.number(text).replace("±", r"\pm ") + "$"
