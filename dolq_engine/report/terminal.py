"""Data and results in the terminal. All text goes through `_text`, so none of it is markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from dolq_engine.data.dataset import Dataset
from dolq_engine.llm.text import plain
from dolq_engine.report import constants, wording
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness
from dolq_engine.results.answer import Answer, TermReport
from dolq_engine.results.stored import Stored

# About a screenful; the rest is in report.html and result.json.
MOST_RIVALS = 3
MOST_EXPERIMENTS = 12
# Longer terms do not push the others' figures off the screen.
WIDEST_TERM = 36

_COLOURS = {
    **dict.fromkeys(("determined", "keep"), "green"),
    **dict.fromkeys(("ambiguous", "hold"), "yellow"),
    **dict.fromkeys(("inadequate", "remove"), "red"),
}


def show_data(data: Dataset, console: Console) -> None:
    """What was read, and each column's role."""
    source = f" from {data.name}" if data.name else ""
    console.print(_text(f"Read {wording.extent(data)}{source}", "bold"), soft_wrap=True)
    table = _table("column", "role", "name", "range")
    for variable, role, span in wording.roles(data):
        table.add_row(*map(_text, (wording.label(variable), role, variable.name, span)))
    console.print(Padding.indent(table, 2))
    _lines(console, data.notes, "yellow")


def show_result(result: Stored, console: Console) -> None:
    answer, notation = result.answer, Notation(result.data, result.answer)
    if result.has_mechanism:
        _show_statements(result, console)
    if result.is_given:
        _show_given(answer, notation, console)
    else:
        _show_found(answer, notation, console, intervals=not result.has_mechanism)

    if reading := [*wording.timing(answer), *map(wording.change, answer.changes)]:
        _heading(console, "How the data were used")
        for sentence in reading:
            console.print(Text("  " + plain(sentence, len(sentence))), soft_wrap=True)

    _heading(console, "R² of the simulation")
    _lines(console, [f"On the fitted data: {wording.scores(answer.r2)}"])
    _lines(console, (f"On {p.on}: {wording.scores(p.r2)}" for p in answer.predictions))
    _lines(console, filter(None, (wording.evidence(answer), wording.noise(answer, result.data))))
    if drift := wording.drift(answer):
        _paragraph(console, drift)

    if answer.rivals:
        _heading(console, "Rivals")
        for rival in answer.rivals[:MOST_RIVALS]:
            lacks = wording.lacks(rival, answer, notation)
            lead = f"Score {wording.lag(rival, answer)}, with"
            _lines(console, [f"{lead} {lacks}, and" if lacks else lead], "dim")
            _lines(console, notation.changes(rival.equations), indent=4)
        _more(console, len(answer.rivals) - MOST_RIVALS, "rival")

    console.print()
    console.print(_text(f"Verdict: {answer.verdict}", f"bold {_COLOURS[answer.verdict]}"))
    _paragraph(console, answer.summary)
    if advice := wording.next_experiment(answer, notation):
        _paragraph(console, f"Next experiment: {advice}")
    if stop := wording.early_stop(answer):
        _paragraph(console, stop, "yellow")
    _lines(console, [wording.effort(answer, result.run)], "dim")


def show_summary(results: Sequence[Stored], console: Console) -> None:
    """One row for each problem."""
    table = _table("problem", "verdict", "lowest R²", "equations")
    for result in results:
        answer = result.answer
        known = [value for value in answer.r2.values() if value is not None]
        table.add_row(
            _text(result.data.name),
            _text(answer.verdict, _COLOURS[answer.verdict]),
            _text(goodness(min(known, default=None))),
            Text("\n").join(map(_text, Notation(result.data, answer).summary(result.is_given))),
        )
    console.print(table)
    console.print(_text(wording.tally([result.answer for result in results]), "bold"))


def _show_statements(result: Stored, console: Console) -> None:
    """The model in symbols, with one table of its constants."""
    _heading(console, "Model")
    _lines(console, result.answer.model, "bold cyan")
    if named := wording.mechanism(result.answer):
        _paragraph(console, named)
    if rows := constants.table(result):
        _heading(console, "Constants")
        columns = {"name": "name"} | constants.columns(rows)
        cells = [[heading.lower() for heading in columns.values()]]
        cells += ([getattr(row, key) for key in columns] for row in rows)
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for number, line in enumerate(cells):
            padded = (_text(c) + " " * (w - len(c)) for c, w in zip(line, widths, strict=True))
            text = Text("  ", "" if number else "dim").join([Text(), *padded])
            text.rstrip()
            console.print(text, soft_wrap=True)
        if legend := constants.legend(rows):
            _paragraph(console, legend, "dim")


def _show_given(answer: Answer, notation: Notation, console: Console) -> None:
    _heading(console, wording.starts(answer))
    fits = answer.experiments
    if same := wording.same_start(answer):
        _lines(console, [wording.state(fits[0].start, notation)])
        if fits := [fit for fit in fits if fit.constants]:
            _heading(console, "Each experiment's own constants")
    for fit in fits[:MOST_EXPERIMENTS]:
        parts = ("" if same else wording.state(fit.start, notation), wording.own_constants(fit))
        _lines(console, [f"{fit.name}: " + "; with ".join(filter(None, parts))])
    _more(console, len(fits) - MOST_EXPERIMENTS, "experiment")
    for term in answer.terms:
        for opinion in (x for x in term.opinions if x.vote == "remove"):
            where = f"{notation.term(term)} from {notation.name(term.state, primes=1)}"
            _paragraph(
                console, f"{opinion.evaluator} would remove {where}: {opinion.reason}", "red"
            )


def _show_found(answer: Answer, notation: Notation, console: Console, intervals: bool) -> None:
    own = [fit for fit in answer.experiments if fit.equations]
    _heading(
        console,
        "Equations, with mean constants and then each experiment's own" if own else "Equations",
    )
    _lines(console, notation.lines(answer.equations), "bold cyan")
    for fit in own[:MOST_EXPERIMENTS]:
        # Only the statements have the constants of jumps.
        rates = ";  ".join(notation.lines(fit.equations or {}))
        _lines(console, [f"{fit.name}: {rates if intervals else wording.own_constants(fit)}"])
    _more(console, len(own) - MOST_EXPERIMENTS, "experiment")
    varying = (row for row in constants.rows(answer) if row.estimate.spread is not None)
    if intervals:
        _lines(console, (f"{x.value} ({x.interval}), spread {x.spread}: {x.note}" for x in varying))
    if start := wording.fitted_start(answer, notation):
        _paragraph(console, start)

    if terms := notation.ordered(answer.terms):
        *parts, last = (
            ["verdict"] * any(t.vote for t in terms) + ["support"] + ["95% intervals"] * intervals
        )
        _heading(console, f"Terms, with their {', '.join(parts)}{' and ' * bool(parts)}{last}")
        _show_terms(answer, terms, notation, console, intervals)


def _show_terms(
    answer: Answer,
    terms: Sequence[TermReport],
    notation: Notation,
    console: Console,
    with_intervals: bool,
) -> None:
    """A line for each term, with its reasons beneath."""
    texts = [f"{notation.name(term.state, primes=1)}: {notation.term(term)}" for term in terms]
    width = min(max(map(len, texts)), WIDEST_TERM)
    for term, text in zip(terms, texts, strict=True):
        estimates = (notation.estimate(term, constant) for constant in term.constants)
        intervals = "; ".join(
            f"{name} {value} ({ends or 'no interval'})" if name else ends
            for name, value, ends in estimates
            if name or ends
        )
        line = Text.assemble(
            ("  " + plain(text, wording.LONGEST_TEXT).ljust(width), "cyan"),
            (f"  {term.vote or '':6}", _COLOURS.get(term.vote or "", "")),
            f"{term.support:5.0%}  ",
            _text(intervals * with_intervals),
        )
        console.print(line, soft_wrap=True)
        reasons = [(term.origin, term.reason), *((o.evaluator, o.reason) for o in term.opinions)]
        if process := answer.processes.get(term.id):
            reasons.insert(0, (process.by, process.text))
        remarks = [f"{wording.source(answer, by)}: {x}" for by, x in dict.fromkeys(reasons) if x]
        if said := " | ".join(remarks):
            _paragraph(console, said, "dim", indent=4)


def _text(text: str, style: str = "") -> Text:
    return Text(plain(text, wording.LONGEST_TEXT), style)


def _table(*headings: str) -> Table:
    columns = (Column(heading, overflow="fold") for heading in headings)
    return Table(*columns, box=None, header_style="dim", pad_edge=False)


def _heading(console: Console, text: str) -> None:
    console.print()
    console.print(_text(text, "bold"))


def _lines(console: Console, lines: Iterable[str], style: str = "", indent: int = 2) -> None:
    """Lines that are never broken, so that an equation can be copied."""
    for line in lines:
        console.print(Text(" " * indent) + _text(line, style), soft_wrap=True)


def _paragraph(console: Console, text: str, style: str = "", indent: int = 2) -> None:
    """Wrapped for a person, and one line for a pipe."""
    if console.is_terminal:
        console.print(Padding.indent(_text(text, style), indent))
    else:
        _lines(console, [text], style, indent)


def _more(console: Console, number: int, noun: str) -> None:
    if number > 0:
        _lines(console, [f"and {wording.count(number, f'more {noun}')} in result.json"], "dim")
