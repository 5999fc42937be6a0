"""The stored model in one experiment: what is simulated, drawn and exported."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from dolq_engine.arrays import Array, Indices
from dolq_engine.data.dataset import Dataset, Experiment
from dolq_engine.errors import InputError, unknown
from dolq_engine.model.model import Model, start_of
from dolq_engine.model.reading import read_model
from dolq_engine.results.answer import Answer, ExperimentFit
from dolq_engine.simulation.course import Course, Timing
from dolq_engine.simulation.hops import Advance
from dolq_engine.simulation.signals import Signal
from dolq_engine.simulation.trajectory import simulate


@dataclass(frozen=True, eq=False)
class Scenario:
    """`start` is the state at the time `origin`. The `experiment` is on the model's clock."""

    model: Model
    fit: ExperimentFit
    experiment: Experiment
    timing: Timing
    course: Course
    origin: float
    start: Mapping[str, float]

    @staticmethod
    def of(answer: Answer, data: Dataset, number: int) -> Scenario:
        """The model as fitted to the experiment with that number."""
        data = answer.timing.clocked(replace(data, experiments=(data.experiments[number],)))
        fit, [experiment] = answer.experiments[number], data.experiments
        model = _read(
            tuple(answer.model), data.input_names, data.dose_names, tuple(answer.equations)
        )
        values = model.named | {name: row.value for name, row in answer.constants.items()}
        values |= fit.constants | {start_of(state): x for state, x in fit.start.items()}
        model = model.with_values(values[name] for name in model.constants)
        lacking = [name for name, value in model.named.items() if np.isnan(value)]
        if lacking := [*lacking, *(start_of(x) for x in model.states if x not in fit.start)]:
            raise InputError(f"The result is damaged: it has no value for {lacking[0]!r:.60}.")
        course = Course.of(data, experiment, answer.timing)
        origin = float(experiment.times[0]) if model.origin is None else model.origin
        start = {state: fit.start[state] for state in model.states}
        return Scenario(model, fit, experiment, answer.timing, course, origin, start)

    @property
    def observables(self) -> list[str]:
        """The definitions that have a value at each time."""
        return [
            name
            for name, formula in self.model.definitions.items()
            if formula.shape.variables and formula.shape.variables.isdisjoint(self.course.doses)
        ]

    @property
    def doses_before(self) -> Indices:
        """For each row of the experiment, how many rows of the same time gave a dose before it."""
        times, dosed = self.experiment.times, np.isfinite(self.experiment.doses).any(1)
        earlier: Indices = np.cumsum(dosed) - dosed
        return np.asarray(earlier - earlier[np.searchsorted(times, times)])

    def simulate(
        self, advance: Advance, times: Array, doses_before: Indices | None = None
    ) -> dict[str, Array]:
        """Time, states, observables and inputs; NaN from where the integration fails.

        A value follows `doses_before` of the doses at its time: by default one more a repeat.
        """
        distinct, first, place = np.unique(times, return_index=True, return_inverse=True)
        if doses_before is None:
            doses_before = np.arange(len(times)) - first[place]
        dosed = self.course.dose_times
        doses = np.searchsorted(dosed, distinct, side="right") - np.searchsorted(dosed, distinct)
        grid = np.repeat(distinct, 1 + doses)
        start = np.array(list(self.start.values()))
        found = simulate(self.model, advance, self.course, self.origin, start, grid)
        rows = np.searchsorted(grid, times) + np.minimum(doses_before, doses[place])
        names = ("t", *self.model.states, *self.observables, *self.course.inputs)
        return {name: found[name][rows] for name in names}

    def ahead(self, points: int, until: float | None = None) -> Array:
        """Times from the last row on: by default for a quarter as long again."""
        last = self.experiment.times[-1]
        with np.errstate(all="ignore"):
            end = last + (last - self.origin) / 4 if until is None else until
            return np.append(last, np.linspace(last, end, points)[1:])

    def varied(
        self, start: Mapping[str, float], times: Array, inputs: Mapping[str, ArrayLike]
    ) -> Scenario:
        """With a user's changes, checked. A new start is the state at the first of the `times`."""
        if times.ndim != 1 or not times.size or (np.diff(times) < 0).any():
            raise InputError("The times must be a list of rising numbers, such as [0, 0.5, 1].")
        if not start and times[0] < self.origin:
            raise InputError(
                f"The fitted start is at t = {self.origin:g}, after the first time, {times[0]:g}. "
                "Begin later, or give a start."
            )
        require_known("state", start, self.model.states)
        require_known("input", inputs, (*self.course.inputs, *self.course.doses))
        given = {name: numbers(f"the start of {name}", x, 1).item() for name, x in start.items()}
        course = _with_doses(self._with_inputs(times, inputs), times, inputs)
        values = self.model.named | {start_of(state): x for state, x in given.items()}
        point = course.at(np.array(self.origin)) | course.first_doses
        changed = {*inputs, *map(start_of, given)}
        with np.errstate(all="ignore"):
            implied = {
                state: float(formula.evaluate(point, values))
                for state, formula in self.model.starts.items()
                if changed & {*formula.shape.variables, *formula.constants}
            }
        origin = float(times[0]) if start else self.origin
        return replace(self, course=course, origin=origin, start={**self.start, **implied, **given})

    def _with_inputs(self, times: Array, inputs: Mapping[str, ArrayLike]) -> Course:
        """A spline could overshoot a schedule's few rows, so straight lines take its place."""
        signals = dict(self.course.inputs)
        for name in signals.keys() & inputs.keys():
            held = self.timing.inputs.get(name, "held") == "held"
            values = numbers(f"the input {name}", inputs[name], times.size)
            signals[name] = Signal.of(times, values, "held" if held else "linear")
        return replace(self.course, inputs=signals)


def _with_doses(course: Course, times: Array, inputs: Mapping[str, ArrayLike]) -> Course:
    """One number is the size of every recorded dose. A list has a dose or NaN for each time."""
    if course.doses.keys().isdisjoint(inputs):
        return course
    columns, nothing = [], np.full(times.size, np.nan)
    for name, recorded in course.doses.items():
        what, new = f"the dose {name}", nothing
        if name in inputs and np.ndim(inputs[name]):
            recorded, new = recorded * np.nan, numbers(what, inputs[name], times.size, blanks=True)
        elif name in inputs:
            recorded = recorded * 0 + numbers(what, inputs[name], 1)
        columns.append(np.append(recorded, new))
    moments, table = np.append(course.dose_times, times), np.array(columns)
    order = np.argsort(moments, kind="stable")
    order = order[np.isfinite(table[:, order]).any(0)]
    doses = dict(zip(course.doses, table[:, order], strict=True))
    return replace(course, dose_times=moments[order], doses=doses)


def numbers(what: str, values: ArrayLike, size: int | None = None, blanks: bool = False) -> Array:
    """Finite numbers, or NaN for `blanks`. With `size`, that many, or one that stands for all."""
    try:
        array = np.asarray(values, dtype=float)
        if (np.isfinite(array) | (blanks & np.isnan(array))).all():
            return array if size is None else np.broadcast_to(array, (size,))
    except TypeError, ValueError:
        pass
    wanted = {None: "finite numbers", 1: "a finite number"}.get(size)
    wanted = wanted or f"one finite number, or {size} of them"
    raise InputError(f"Bad value {values!r:.60} for {what}: give {wanted}.")


def require_known(kind: str, names: Iterable[str], choices: Iterable[str]) -> None:
    for name in names:
        if name not in choices:
            raise unknown(kind, str(name), choices)


_read = lru_cache(maxsize=64)(read_model)
