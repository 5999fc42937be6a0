"""What is drawn of a result, for the page and for `Result.plot` alike."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, cycle
from typing import Literal

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.report import wording
from dolq_engine.report.charts import Chart, Mark, figure
from dolq_engine.report.figures import COLOURS, INK, SOFT, WARNING, Figure
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness
from dolq_engine.report.traces import MOST_ROWS, Trace, spread
from dolq_engine.results.stored import Stored

# A band of this many standard deviations holds 95% of the measurements.
DEVIATIONS = 1.96
MOST_PORTRAITS = 3
MOST_PANELS = 100
# Above this R², observed against predicted shows nothing but the diagonal.
ON_THE_LINE = 0.999
# An axis is logarithmic if a tenth of the measurements are this many times below the largest.
DECADES = 50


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
        """A panel for each variable, or if `crowded` for each column of each experiment."""
        if not self.crowded:
            charts = [self.course(name) for name in (*self.measured, *self.unmeasured)]
            return figure([*charts, *self.agreements()], self.legend)
        names = self.measured[: MOST_PANELS // len(COLOURS)]
        shown = [self.traces[k] for k in spread(len(self.traces), MOST_PANELS // len(names))]
        panels = [
            self._alone(trace, name, f"{trace.fit.name}, {name}" if names[1:] else trace.fit.name)
            for name in names
            for trace in shown
        ]
        return figure(panels, (), self._label("t"), "" if names[1:] else self._label(names[0]))

    def simulation(self, columns: Mapping[str, Array]) -> Figure:
        """A table from `Result.simulate`, or one from `Result.forecast` with its bands."""
        rows = spread(len(columns["t"]), 5 * MOST_ROWS)
        left = {name: y[rows] for name, y in columns.items()}
        times, charts = left.pop("t"), []
        while left:
            name = next(iter(left))
            marks = [Mark("line", times, left.pop(name))]
            for stem in (name, f"{name}_measured"):
                if {f"{stem}_low", f"{stem}_high"} <= left.keys():
                    ends = np.column_stack([left.pop(f"{stem}_low"), left.pop(f"{stem}_high")])
                    marks.insert(0, Mark("band", times, ends))
            charts.append(Chart(self._label(name), self._label("t"), marks))
        return figure(charts)

    def course(self, name: str, logarithmic: bool | None = None) -> Chart:
        """A state, an observable or an input over time, with the times of the doses."""
        bands, dots, lines = [], [], []
        for trace, line, dot in self._coloured():
            if (doses := trace.scenario.course.dose_times).size and not self.crowded:
                lines.append(Mark("doses", doses, doses * np.nan, dot, loose=True))
            times, values = trace.simulated["t"], trace.simulated[name]
            lines.append(Mark("line", times, values, line, loose=True))
            if name in trace.measured:
                dots += _measurements(trace.times, trace.measured[name], trace.censored[name], dot)
                dots += _crosses(trace.left_out[name]["t"], trace.left_out[name]["value"])
                bands += self._band(trace, name, line)
        note = "input" if name in self.result.data.input_names else "not measured"
        if dots:
            r2 = self.traces[0].fit.r2 if len(self.traces) == 1 else self.result.answer.r2
            note = f"R² {goodness(r2.get(name))}"
        logarithmic = self._spans_decades(name) if logarithmic is None else logarithmic
        chart = Chart(self._label(name), self._label("t"), [*bands, *dots, *lines], note)
        return replace(chart, logarithmic="y") if logarithmic else chart

    def agreements(self) -> list[Chart]:
        """Observed against predicted, for the first few columns in which they differ visibly."""
        r2 = self.result.answer.r2
        scattered = [name for name in self.measured if (r2.get(name) or 0) < ON_THE_LINE]
        return [self._agreement(name) for name in scattered[:MOST_PORTRAITS]]

    def residuals(self, state: str) -> Chart:
        ends = np.array([trace.simulated["t"][[0, -1]] for trace in self.traces])
        marks = [Mark("line", np.array([ends.min(), ends.max()]), np.zeros(2), SOFT, loose=True)]
        for trace in self.traces:
            marks += self._band(trace, state, COLOURS[0], about_zero=True)
        for trace, _, dot in self._coloured():
            marks += _measurements(trace.times, trace.residuals[state], trace.censored[state], dot)
            marks += _crosses(trace.left_out[state]["t"], trace.left_out[state]["residual"])
        note = (
            "log(measured / simulated)" if self._is_logarithmic(state) else "measured − simulated"
        )
        return Chart("Residuals", self._label("t"), marks, note, height=148)

    def miniatures(self, state: str) -> list[Chart]:
        """A small chart for each experiment, the worst fit first."""
        ordered = sorted(self.traces, key=lambda trace: trace.fit.r2.get(state) or 0)
        return [self._alone(trace, state, trace.fit.name) for trace in ordered]

    def miniature(self, state: str, title: str, logarithmic: bool | None = None) -> Chart:
        chart = self.course(state, logarithmic)
        return replace(chart, title=title, x_label="", width=230, height=150, small=True)

    def portraits(self) -> list[Chart]:
        """Pairs of measured states against each other, or a lone state's rate against it."""
        answer = self.result.answer
        pairs = [(x, rate) for rate, x in answer.derivatives.items()]
        seen = [state for state in answer.equations if state in self.measured]
        pairs = pairs or list(combinations(seen[:MOST_PORTRAITS], 2))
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
        marks = [Mark("line", sizes, errors), Mark("dots", sizes[~own], errors[~own])]
        marks.append(Mark("dots", sizes[own], errors[own], COLOURS[1]))
        return Chart("Error", "size", marks, "the best of each size", height=220, logarithmic="y")

    def progress(self) -> Chart:
        rounds = self.result.run.rounds
        errors = np.array([np.mean(list(event.errors.values())) for event in rounds])
        marks = _joined(np.array([event.round for event in rounds]), errors)
        return Chart("Error", "round", marks, "the best model so far", height=220, logarithmic="y")

    def _alone(self, trace: Trace, name: str, title: str) -> Chart:
        return replace(self, traces=[trace]).miniature(name, title, self._spans_decades(name))

    def _agreement(self, name: str) -> Chart:
        marks = []
        for trace, _, dot in self._coloured():
            expected = np.where(np.isnan(trace.measured[name]), np.nan, trace.expected[name])
            marks += _measurements(expected, trace.measured[name], trace.censored[name], dot)
        diagonal = np.unique(np.concatenate([mark.y for mark in marks]))
        marks = [replace(mark, loose=True) for mark in marks]  # a simulation may blow up
        scale: Literal["", "xy"] = "xy" if self._spans_decades(name) else ""
        marks.insert(0, Mark("line", diagonal, diagonal, SOFT))
        label = self._label(name)
        return Chart(
            label, f"Predicted {label}", marks, "observed against predicted", logarithmic=scale
        )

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
            sizes = np.sqrt(np.abs(values)) if noise.counts else values
            reach = sides * np.hypot(noise.additive, noise.proportional * sizes)
            edges = reach if about_zero else values + reach
            if not about_zero and not ((values < 0).any() or (trace.measured[name] < 0).any()):
                edges = np.maximum(edges, 0)  # an amount
        return [Mark("band", trace.simulated["t"], edges, colour, loose=True)]

    def _is_logarithmic(self, name: str) -> bool:
        return name in self.result.answer.noise and self.result.answer.noise[name].log

    def _spans_decades(self, name: str) -> bool:
        """Whether a linear axis would flatten much of the data, all of which a log axis holds."""
        values = np.concatenate([t.measured.get(name, np.empty(0)) for t in self.traces])
        values = values[np.isfinite(values)]
        wide = (
            values.size and values.min() > 0 and values.max() > DECADES * np.quantile(values, 0.1)
        )
        return bool(wide) or self._is_logarithmic(name)

    def _coloured(self) -> Iterator[tuple[Trace, str, str]]:
        """Each trace with the colour of its line and of its dots."""
        for trace, colour in zip(self.traces, cycle(COLOURS), strict=False):
            colour = COLOURS[0] if self.crowded else colour  # no legend could tell them apart
            yield (trace, colour, colour) if len(self.traces) > 1 else (trace, colour, INK)

    def _label(self, name: str) -> str:
        label = wording.labels(self.result.data).get(name)
        if label is None:
            return self.notation.name(name)
        alike = re.sub(r"\W", "_", label).startswith(name)
        return label if name == "t" or alike else f"{name}: {label}"


def _phase(title: str, x_label: str, marks: list[Mark]) -> Chart:
    return Chart(title, x_label, marks, "phase portrait")


def _measurements(x: Array, y: Array, censored: Array, colour: str) -> list[Mark]:
    exact = np.isnan(censored)
    sides = [Mark("below", x[censored < 0], y[censored < 0], colour)]
    sides += [Mark("above", x[censored > 0], y[censored > 0], colour)]
    return [Mark("dots", x[exact], y[exact], colour), *(mark for mark in sides if mark.x.size)]


def _crosses(x: Array, y: Array) -> list[Mark]:
    return [Mark("crosses", x, y, WARNING, loose=True)] if x.size else []


def _joined(x: Array, y: Array) -> list[Mark]:
    return [Mark("line", x, y), Mark("dots", x, y)]
