"""What is drawn of a result, for the page and for `Result.plot` alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, cycle
from typing import TYPE_CHECKING

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.report import wording
from dolq_engine.report.charts import COLOURS, Chart, Figure, Mark
from dolq_engine.report.numerals import goodness
from dolq_engine.report.traces import MOST_ROWS, Trace, spread

if TYPE_CHECKING:
    from dolq_engine.run.result import Result

# A band of this many standard deviations holds 95% of the measurements.
DEVIATIONS = 1.96
MOST_PORTRAITS = 3
INK = "#1c2430"


@dataclass(frozen=True, eq=False)
class Plots:
    result: "Result"
    traces: Sequence[Trace] = ()

    @property
    def crowded(self) -> bool:
        """Whether there are more experiments than colours."""
        return len(self.traces) > len(COLOURS)

    @property
    def legend(self) -> list[tuple[str, str]]:
        named = len(self.traces) > 1 and not self.crowded
        return [(trace.fit.name, line) for trace, line, _ in self._coloured()] if named else []

    def figure(self) -> Figure:
        names = (*self.result.answer.equations, *self.result.data.input_names)
        return Figure([self.course(name) for name in names], self.legend)

    def simulation(self, columns: Mapping[str, Array]) -> Figure:
        """A table from `Result.simulate`."""
        rows = spread(len(columns["t"]), 5 * MOST_ROWS)
        marks = {name: Mark("line", columns["t"][rows], y[rows]) for name, y in columns.items()}
        del marks["t"]
        return Figure([Chart(self._label(x), self._label("t"), [m]) for x, m in marks.items()])

    def course(self, name: str) -> Chart:
        """A state or an input over time."""
        bands, dots, lines = [], [], []
        for trace, line, dot in self._coloured():
            times, values = trace.simulated["t"], trace.simulated[name]
            lines.append(Mark("line", times, values, line, loose=True))
            if name in trace.measured:
                dots.append(Mark("dots", trace.times, trace.measured[name], dot))
                bands += self._band(trace, name, values, line)
        note = "input" if name in self.result.data.input_names else "not measured"
        if dots:
            r2 = self.traces[0].fit.r2 if len(self.traces) == 1 else self.result.r2
            note = f"R² {goodness(r2.get(name))}"
        return Chart(self._label(name), self._label("t"), [*bands, *dots, *lines], note)

    def residuals(self, state: str) -> Chart:
        marks = []
        for trace in self.traces:
            marks += self._band(trace, state, np.zeros_like(trace.simulated[state]), COLOURS[0])
        for trace, _, dot in self._coloured():
            marks.append(Mark("dots", trace.times, trace.residuals[state], dot))
        return Chart("Residuals", self._label("t"), marks, "measured − simulated", height=148)

    def miniatures(self, state: str) -> list[Chart]:
        """A small chart for each experiment, the worst fit first."""
        ordered = sorted(self.traces, key=lambda trace: trace.fit.r2.get(state) or 0)
        return [Plots(self.result, [trace]).miniature(state, trace.fit.name) for trace in ordered]

    def miniature(self, state: str, title: str) -> Chart:
        return replace(self.course(state), title=title, x_label="", width=220, height=140)

    def portraits(self) -> list[Chart]:
        """Pairs of states against each other, or the rate against the state if there is one."""
        answer = self.result.answer
        pairs = [(x, rate) for rate, x in answer.derivatives.items()]
        pairs = pairs or list(combinations(list(answer.equations)[:MOST_PORTRAITS], 2))
        charts = [self._portrait(*pair) for pair in pairs[:MOST_PORTRAITS]]
        return charts or [self._phase_line(*answer.equations)]

    def frontier(self) -> Chart:
        """Error against size, with the answer picked out."""
        answer = self.result.answer
        sizes = np.array([model.size for model in answer.frontier])
        errors = np.array([model.error for model in answer.frontier])
        own = np.array([model.score == answer.score for model in answer.frontier])
        marks = [*_joined(sizes, errors), Mark("dots", sizes[own], errors[own], COLOURS[1])]
        return Chart("Error against size", "size", marks, height=220, logarithmic=True)

    def progress(self) -> Chart:
        rounds = self.result.run.rounds
        errors = np.array([np.mean(list(event.errors.values())) for event in rounds])
        marks = _joined(np.array([event.round for event in rounds]), errors)
        return Chart("Error of the best model so far", "round", marks, height=220, logarithmic=True)

    def _portrait(self, across: str, up: str) -> Chart:
        dots, lines = [], []
        for trace, line, dot in self._coloured():
            lines.append(Mark("line", trace.simulated[across], trace.simulated[up], line, True))
            if across in trace.measured and up in trace.measured:
                dots.append(Mark("dots", trace.measured[across], trace.measured[up], dot))
        return _phase(self._label(up), self._label(across), [*dots, *lines])

    def _phase_line(self, state: str) -> Chart:
        marks = []
        for trace, line, _ in self._coloured():
            with np.errstate(all="ignore"):
                [rate] = trace.model.candidate.rates(trace.simulated)
            values = trace.simulated[state]
            marks.append(Mark("line", values, np.broadcast_to(rate, values.shape), line))
        title = f"Rate {self.result.notation.name(state, primes=1)}"
        return _phase(title, self._label(state), marks)

    def _band(self, trace: Trace, state: str, middle: Array, colour: str) -> list[Mark]:
        noise = self.result.answer.noise.get(state)
        if noise is None or self.crowded:
            return []
        half = DEVIATIONS * np.hypot(noise.additive, noise.proportional * trace.simulated[state])
        edges = np.column_stack([middle - half, middle + half])
        return [Mark("band", trace.simulated["t"], edges, colour, loose=True)]

    def _coloured(self) -> Iterator[tuple[Trace, str, str]]:
        """Each trace with the colour of its line and of its dots."""
        for trace, colour in zip(self.traces, cycle(COLOURS), strict=False):
            yield (trace, colour, colour) if len(self.traces) > 1 else (trace, colour, INK)

    def _label(self, name: str) -> str:
        variables = {variable.name: variable for variable in wording.variables(self.result.data)}
        if name not in variables:
            return self.result.notation.name(name)
        label = wording.label(variables[name])
        return label if name == "t" or label.startswith(name) else f"{name}: {label}"


def _phase(title: str, x_label: str, marks: list[Mark]) -> Chart:
    """As tall as a state's chart and its residuals together."""
    return Chart(title, x_label, marks, "phase portrait", height=380)


def _joined(x: Array, y: Array) -> list[Mark]:
    return [Mark("line", x, y), Mark("dots", x, y)]
