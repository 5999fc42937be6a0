"""The one model that is simulated, drawn and exported: equations, a start and the inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset, Experiment
from dolq_engine.errors import InputError, unknown
from dolq_engine.model.model import Model as Candidate
from dolq_engine.model.reading import parse_system
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.results.answer import Answer


@dataclass(frozen=True, eq=False)
class Inputs:
    """Inputs at rising `times`, a column each. Past either end they keep their value."""

    names: tuple[str, ...]
    times: Array
    values: Array
    hold: bool

    @staticmethod
    def of(data: Dataset, experiment: Experiment) -> "Inputs":
        """Only the rows at which an input changes course."""
        changed = (np.diff(experiment.inputs, axis=0) != 0).any(axis=1)
        kept = np.r_[True, changed]
        if not data.hold_inputs:
            kept[:-1] |= changed
        times, values = experiment.times[kept], experiment.inputs[kept]
        return Inputs(data.input_names, times, values, data.hold_inputs)

    def at(self, times: Array) -> dict[str, Array]:
        columns = zip(self.names, self.values.T, strict=True)
        if not self.hold:
            return {name: np.interp(times, self.times, column) for name, column in columns}
        rows = (np.searchsorted(self.times, times, side="right") - 1).clip(0)
        return {name: column[rows] for name, column in columns}

    def coarse(self, most: int) -> "Inputs":
        """At most `most` steps, each the mean over its span, so that no pulse is lost."""
        if len(self.times) <= most:
            return self
        levels = self.values[:-1] if self.hold else (self.values[:-1] + self.values[1:]) / 2
        firsts = np.arange(0, len(levels), 1 + len(levels) // most)
        spans = np.diff(self.times)[:, None]
        means = np.add.reduceat(levels * spans, firsts) / np.add.reduceat(spans, firsts)
        times = np.r_[self.times[firsts], self.times[-1]]
        return Inputs(self.names, times, np.vstack([means, self.values[-1]]), hold=True)


@dataclass(frozen=True, eq=False)
class Model:
    """`start` is the state at the time `origin`; `times` are those of the measurements."""

    equations: Mapping[str, str]
    origin: float
    start: Mapping[str, float]
    inputs: Inputs
    times: Array

    @staticmethod
    def of(answer: Answer, data: Dataset, number: int) -> "Model":
        """The model as fitted to one experiment."""
        fit, experiment = answer.experiments[number], data.experiments[number]
        equations = fit.equations or answer.equations
        start = {state: fit.start[state] for state in equations}
        inputs = Inputs.of(data, experiment)
        return Model(equations, float(experiment.times[0]), start, inputs, experiment.times)

    @property
    def candidate(self) -> Candidate:
        return _parsed(tuple(self.equations.items()), self.inputs.names)

    @property
    def used(self) -> list[str]:
        """The variables on which the rates depend."""
        return sorted({name for term in self.candidate.terms for name in term.shape.variables})

    def varied(
        self, start: Mapping[str, float], times: ArrayLike | None, inputs: Mapping[str, ArrayLike]
    ) -> "Model":
        """With a user's changes, checked. A new start is the state at the first of the times."""
        at = self.times if times is None else numbers("times", times)
        if at.ndim != 1 or not at.size or (np.diff(at) <= 0).any():
            raise InputError("The times must be a list of rising numbers, such as [0, 0.5, 1].")
        if not start and at[0] < self.origin:
            raise InputError(
                f"The fitted start is at t = {self.origin:g}, after the first time, {at[0]:g}. "
                "Begin later, or give a start."
            )
        require_known("state", start, self.equations)
        require_known("input", inputs, self.inputs.names)
        given = {name: numbers(f"the start of {name}", x, 1).item() for name, x in start.items()}
        knots = np.union1d(self.inputs.times, at)
        columns = self.inputs.at(knots)
        for name, values in inputs.items():
            column = numbers(f"the input {name}", values, at.size)[:, None]
            columns |= Inputs((name,), at, column, self.inputs.hold).at(knots)
        table = np.column_stack([knots, *columns.values()])[:, 1:]
        return replace(
            self,
            origin=float(at[0]) if start else self.origin,
            start={**self.start, **given},
            inputs=replace(self.inputs, times=knots, values=table),
            times=at,
        )

    def simulate(self, integrator: Integrator, times: Array) -> Array:
        """The states at `times`, a row each; NaN from where the integration fails."""
        knots = self.inputs.times
        grid = np.union1d(times, [self.origin, *knots[(knots > self.origin) & (knots < times[-1])]])
        start = np.array(list(self.start.values()))
        inputs = self.inputs.at(grid)
        states = simulate(self.candidate, integrator, start, grid, inputs, self.inputs.hold)
        return states[np.searchsorted(grid, times)]


def numbers(what: str, values: ArrayLike, size: int | None = None) -> Array:
    """Finite numbers. With `size`, that many of them, or one that stands for all."""
    try:
        array = np.asarray(values, dtype=float)
        if np.isfinite(array).all():
            return array if size is None else np.broadcast_to(array, (size,))
    except (TypeError, ValueError):
        pass
    wanted = {None: "finite numbers", 1: "a finite number"}.get(size)
    wanted = wanted or f"one finite number, or {size} of them"
    raise InputError(f"Bad value {values!r:.60} for {what}: give {wanted}.")


def require_known(kind: str, names: Iterable[str], choices: Iterable[str]) -> None:
    for name in names:
        if name not in choices:
            raise unknown(kind, str(name), choices)


@lru_cache(maxsize=64)
def _parsed(equations: tuple[tuple[str, str], ...], inputs: tuple[str, ...]) -> Candidate:
    return parse_system(dict(equations), inputs)
