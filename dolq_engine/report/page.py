"""`report.html`: one file with no script, which opens offline."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from dolq_engine.report import constants, wording
from dolq_engine.report.network import Network
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness, numeral
from dolq_engine.report.plots import Plots
from dolq_engine.report.styles import MATHML
from dolq_engine.report.templating import fill
from dolq_engine.report.traces import traces
from dolq_engine.results.answer import TermReport
from dolq_engine.results.stored import Stored

# Each small chart takes a few hundredths of a second.
MOST_MINIATURES = 120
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

    def statements(self, lines: Sequence[str]) -> list[Markup]:
        return [Markup(line) for line in self._notation.statements.lines(lines, MATHML)]

    def summary(self, given: bool) -> list[Markup]:
        return [Markup(line) for line in self._notation.summary(given, MATHML)]

    def formula(self, text: str) -> Markup:
        return Markup(MATHML.formula(self._notation.statements.formula(text, MATHML)))

    def term(self, term: TermReport) -> Markup:
        return Markup(MATHML.formula(self._notation.term(term, MATHML)))


def render(result: Stored) -> str:
    notation = Notation(result.data, result.answer)
    plots = Plots(result, notation, traces(result))
    rows = constants.table(result)
    return fill(
        "report.html",
        answer=result.answer,
        data=result.data,
        run=result.run,
        given=result.is_given,
        mechanism=result.has_mechanism,
        network=Network.of(plots.traces[0].scenario.model, frozenset(plots.measured)),
        constants=rows,
        columns=constants.columns(rows),
        legend=constants.legend(rows),
        notation=notation,
        typeset=Typeset(notation),
        plots=plots,
        in_miniature=plots.measured[: MOST_MINIATURES // len(plots.traces)],
        **_HELPERS,
    )


def render_summary(results: Sequence[Stored]) -> str:
    """One page for a batch: each problem's verdict, equations and first column."""
    rows = []
    for number, result in enumerate(results):
        chart, notation = None, Notation(result.data, result.answer)
        if number < MOST_MINIATURES:
            points = MINIATURE_ROWS * len(result.answer.equations)
            plots = Plots(result, notation, traces(result, points=points))
            column = plots.measured[0]
            chart = plots.miniature(column, wording.labels(result.data)[column])
        rows.append((result, Typeset(notation), chart))
    tally = wording.tally([result.answer for result in results])
    return fill("summary.html", rows=rows, tally=tally, run=results[0].run, **_HELPERS)
