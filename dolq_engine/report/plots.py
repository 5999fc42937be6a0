"""What is drawn of a result, for the page and for `Result.plot` alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, cycle

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.report import wording
from dolq_engine.report.charts import COLOURS, Chart, Figure, Mark
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness
from dolq_engine.report.traces import MOST_ROWS, Trace, spread
from dolq_engine.results.stored import Stored

# A band of this many standard deviations holds 95% of the measurements.
DEVIATIONS = 1.96
MOST_PORTRAITS = 3
INK, WARNING = "#1c2430", "#c01818"


@dataclass(frozen=True, eq=False)
class Plots:
    result: Stored
    notation: Notation
    traces: Sequence[Trace] = ()

    @property
    def crowded(self) -> bool:
        """Whether there are more experiments than colours."""
        return len(self.traces) > len(COLOURS)

    @property
    def legend(self) -> list[tuple[str, str]]:
        named = len(self.traces) > 1 and not self.crowded
        return [(trace.fit.name, line) for trace, line, _ in self._coloured()] if named else []

    @property
    def measured(self) -> list[str]:
        """The columns that the model speaks of."""
        return list(self.traces[0].measured)

    @property
    def unmeasured(self) -> list[str]:
        """The other states and observables, and the inputs."""
        return [name for name in self.traces[0].simulated if name not in ("t", *self.measured)]

    def figure(self) -> Figure:
        names = (*self.measured, *self.unmeasured)
        return Figure([self.course(name) for name in names], self.legend)

    def simulation(self, columns: Mapping[str, Array]) -> Figure:
        """A table from `Result.simulate`."""
        rows = spread(len(columns["t"]), 5 * MOST_ROWS)
        marks = {name: Mark("line", columns["t"][rows], y[rows]) for name, y in columns.items()}
        del marks["t"]
        return Figure([Chart(self._label(x), self._label("t"), [m]) for x, m in marks.items()])

    def course(self, name: str) -> Chart:
        """A state, an observable or an input over time."""
        bands, dots, lines = [], [], []
        for trace, line, dot in self._coloured():
            times, values = trace.simulated["t"], trace.simulated[name]
            lines.append(Mark("line", times, values, line, loose=True))
            if name in trace.measured:
                dots.append(Mark("dots", trace.times, trace.measured[name], dot))
                dots += _crosses(trace.left_out[name]["t"], trace.left_out[name]["value"])
                bands += self._band(trace, name, line)
        note = "input" if name in self.result.data.input_names else "not measured"
        if dots:
            r2 = self.traces[0].fit.r2 if len(self.traces) == 1 else self.result.answer.r2
            note = f"R² {goodness(r2.get(name))}"
        marks, logarithmic = [*bands, *dots, *lines], self._is_logarithmic(name)
        return Chart(self._label(name), self._label("t"), marks, note, logarithmic=logarithmic)

    def residuals(self, state: str) -> Chart:
        marks = []
        for trace in self.traces:
            marks += self._band(trace, state, COLOURS[0], about_zero=True)
        for trace, _, dot in self._coloured():
            marks.append(Mark("dots", trace.times, trace.residuals[state], dot))
            marks += _crosses(trace.left_out[state]["t"], trace.left_out[state]["residual"])
        note = (
            "log(measured / simulated)" if self._is_logarithmic(state) else "measured − simulated"
        )
        return Chart("Residuals", self._label("t"), marks, note, height=148)

    def miniatures(self, state: str) -> list[Chart]:
        """A small chart for each experiment, the worst fit first."""
        ordered = sorted(self.traces, key=lambda trace: trace.fit.r2.get(state) or 0)
        return [replace(self, traces=[trace]).miniature(state, trace.fit.name) for trace in ordered]

    def miniature(self, state: str, title: str) -> Chart:
        return replace(self.course(state), title=title, x_label="", width=220, height=140)

    def portraits(self) -> list[Chart]:
        """Pairs of states against each other, or the rate against the state if there is one."""
        answer = self.result.answer
        pairs = [(x, rate) for rate, x in answer.derivatives.items()]
        pairs = pairs or list(combinations(list(answer.equations)[:MOST_PORTRAITS], 2))
        charts = [self._portrait(*pair) for pair in pairs[:MOST_PORTRAITS]]
        if len(answer.equations) == 1 and not self.traces[0].scenario.model.delays:
            charts.append(self._phase_line(*answer.equations))
        return charts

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
                [rate] = trace.scenario.model.rates(trace.simulated)
            values = trace.simulated[state]
            marks.append(Mark("line", values, np.broadcast_to(rate, values.shape), line))
        title = f"Rate {self.notation.name(state, primes=1)}"
        return _phase(title, self._label(state), marks)

    def _band(self, trace: Trace, name: str, colour: str, about_zero: bool = False) -> list[Mark]:
        """Where the measurements should lie, or if `about_zero` their residuals."""
        noise, values = self.result.answer.noise.get(name), trace.simulated[name][:, None]
        if noise is None or self.crowded:
            return []
        sides = np.tile([-DEVIATIONS, DEVIATIONS], (len(values), 1))
        if noise.log:
            reach = sides * noise.proportional
            edges = reach if about_zero else np.where(values > 0, values, np.nan) * np.exp(reach)
        else:
            reach = sides * np.hypot(noise.additive, noise.proportional * values)
            edges = reach if about_zero else values + reach
            if not about_zero and not ((values < 0).any() or (trace.measured[name] < 0).any()):
                edges = np.maximum(edges, 0)  # an amount
        return [Mark("band", trace.simulated["t"], edges, colour, loose=True)]

    def _is_logarithmic(self, name: str) -> bool:
        return name in self.result.answer.noise and self.result.answer.noise[name].log

    def _coloured(self) -> Iterator[tuple[Trace, str, str]]:
        """Each trace with the colour of its line and of its dots."""
        for trace, colour in zip(self.traces, cycle(COLOURS), strict=False):
            yield (trace, colour, colour) if len(self.traces) > 1 else (trace, colour, INK)

    def _label(self, name: str) -> str:
        label = wording.labels(self.result.data).get(name)
        if label is None:
            return self.notation.name(name)
        return label if name == "t" or label.startswith(name) else f"{name}: {label}"


def _phase(title: str, x_label: str, marks: list[Mark]) -> Chart:
    """As tall as a state's chart and its residuals together."""
    return Chart(title, x_label, marks, "phase portrait", height=380)


def _crosses(x: Array, y: Array) -> list[Mark]:
    return [Mark("crosses", x, y, WARNING, loose=True)] if x.size else []


def _joined(x: Array, y: Array) -> list[Mark]:
    return [Mark("line", x, y), Mark("dots", x, y)]
