"""`report.html`: one file with no script, which opens offline."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from markupsafe import Markup

from dolq_engine.report import wording
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness, numeral
from dolq_engine.report.plots import Plots
from dolq_engine.report.styles import MATHML
from dolq_engine.report.templating import fill
from dolq_engine.report.traces import traces
from dolq_engine.results.answer import TermReport

if TYPE_CHECKING:
    from dolq_engine.run.result import Result

# Each small chart weighs a few kilobytes.
MOST_MINIATURES = 300
MINIATURE_ROWS = 160

_HELPERS = {"wording": wording, "goodness": goodness, "numeral": numeral}


class Typeset:
    """The notation in MathML, which escapes the names in it."""

    def __init__(self, notation: Notation) -> None:
        self._notation = notation

    def lines(self, equations: Mapping[str, str], marked: bool = False) -> list[Markup]:
        return [Markup(line) for line in self._notation.lines(equations, MATHML, marked)]

    def changes(self, equations: Mapping[str, str]) -> list[Markup]:
        return [Markup(line) for line in self._notation.changes(equations, MATHML)]

    def name(self, state: str, primes: int = 0) -> Markup:
        return Markup(MATHML.formula(self._notation.name(state, MATHML, primes)))

    def term(self, term: TermReport) -> Markup:
        return Markup(MATHML.formula(self._notation.term(term, MATHML)))


def render(result: "Result") -> str:
    plots = Plots(result, traces(result))
    return fill(
        "report.html",
        answer=result.answer,
        data=result.data,
        run=result.run,
        notation=result.notation,
        typeset=Typeset(result.notation),
        plots=plots,
        in_miniature=result.data.state_names[: MOST_MINIATURES // len(plots.traces)],
        **_HELPERS,
    )


def render_summary(results: Sequence["Result"]) -> str:
    """One page for a batch: each problem's verdict, equations and first state."""
    rows = []
    for number, result in enumerate(results):
        chart, state = None, result.data.states[0]
        if number < MOST_MINIATURES:
            plots = Plots(
                result, traces(result, points=MINIATURE_ROWS * len(result.answer.equations))
            )
            chart = plots.miniature(state.name, wording.label(state))
        rows.append((result, Typeset(result.notation), chart))
    tally = wording.tally([result.answer for result in results])
    return fill("summary.html", rows=rows, tally=tally, run=results[0].run, **_HELPERS)
