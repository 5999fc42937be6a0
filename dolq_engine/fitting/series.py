"""All experiments stacked into the rows and hops on which fitting works."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dolq_engine.arrays import Array, Indices, Mask
from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.fitting.condensing import condense
from dolq_engine.fitting.outliers import outliers
from dolq_engine.fitting.simulation import input_slopes

# Where in a hop rates are sampled: the Radau IIA nodes, which also suit stiff systems.
NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
# Sparse experiments get unmeasured rows in between, until there are about this many hops.
MIN_HOPS = 40
# So do hops in which a state typically moves by more than this share of its spread.
SWIFT = 0.6
WORKING_ROWS = 150


@dataclass(frozen=True, eq=False)
class Series:
    """A hop leads from a row to the next row of the same experiment.

    `averaged` is how many of the user's rows stand behind each value of a state; `derivatives`
    maps an unmeasured state to the one whose rate it is; `left_out` counts outliers.
    """

    data: Dataset
    times: Array
    measured: Array
    inputs: Array
    experiment: Indices
    averaged: Array
    derivatives: Mapping[int, int]
    left_out: int

    @staticmethod
    def of(data: Dataset, derivatives: Mapping[str, str] | None = None) -> "Series":
        count = len(data.experiments)
        parts, averaged, left_out = [], [], 0
        for experiment in data.experiments:
            wild = outliers(experiment.times, experiment.states)
            left_out += int(wild.sum())
            states = np.where(wild, np.nan, experiment.states)
            kept = Experiment(experiment.name, experiment.times, states, experiment.inputs)
            short, behind = condense(kept, max(WORKING_ROWS // count, 60), data.hold_inputs)
            parts.append(_subdivide(short, max(MIN_HOPS // count, 10), data.hold_inputs))
            averaged.append(behind)
        index = data.state_names.index
        return Series(
            data,
            np.concatenate([part.times for part in parts]),
            np.vstack([part.states for part in parts]),
            np.vstack([part.inputs for part in parts]),
            np.repeat(np.arange(count), [len(part.times) for part in parts]),
            np.mean(averaged, axis=0),
            {index(rate): index(state) for rate, state in (derivatives or {}).items()},
            left_out,
        )

    @cached_property
    def seen(self) -> Mask:
        return np.isfinite(self.measured)

    @cached_property
    def is_measured(self) -> Mask:
        """Whether each state was measured at all."""
        return np.asarray(self.seen.any(0))

    @cached_property
    def left(self) -> Indices:
        """The row at which each hop starts."""
        return np.flatnonzero(self.experiment[1:] == self.experiment[:-1])

    @cached_property
    def spans(self) -> Array:
        return np.asarray(self.times[self.left + 1] - self.times[self.left])

    @cached_property
    def slopes(self) -> Array:
        """The rate of each input over each hop."""
        return input_slopes(self.times, self.inputs, self.data.hold_inputs)[self.left]

    @cached_property
    def offsets(self) -> Array:
        """The time from each hop's start (row) to each of its nodes (column)."""
        return np.outer(self.spans, NODES)

    @cached_property
    def node_experiment(self) -> Indices:
        return np.repeat(self.experiment[self.left], len(NODES))

    @cached_property
    def rows(self) -> list[Indices]:
        """The rows of each experiment."""
        return [np.flatnonzero(self.experiment == e) for e in np.unique(self.experiment)]

    def part(self, kept: Mask) -> "Series":
        """Only the rows `kept`."""
        return replace(
            self,
            times=self.times[kept],
            measured=self.measured[kept],
            inputs=self.inputs[kept],
            experiment=self.experiment[kept],
        )

    def inputs_at(self, rows: Indices) -> dict[str, Array]:
        """Each input's values at these rows."""
        return dict(zip(self.data.input_names, self.inputs[rows].T, strict=True))

    def points(self, nodes: Array) -> dict[str, Array]:
        """Every variable at every node, given the states there (hops × nodes × states)."""
        times = self.times[self.left, None] + self.offsets
        inputs = self.inputs[self.left, None] + self.offsets[..., None] * self.slopes[:, None]
        table = np.concatenate([times[..., None], nodes, inputs], axis=2)
        columns = table.reshape(times.size, -1).T.copy()
        return dict(zip(self.data.variables, columns, strict=True))


def arranged(data: Dataset, states: Sequence[str]) -> Dataset:
    """The data with exactly these states, in this order; those that it lacks are unmeasured."""
    known = {variable.name: variable for variable in data.states}
    columns = [data.state_names.index(name) if name in known else -1 for name in states]
    experiments = (
        replace(e, states=np.pad(e.states, ((0, 0), (0, 1)), constant_values=np.nan)[:, columns])
        for e in data.experiments
    )
    variables = tuple(known.get(name, Variable(name)) for name in states)
    return replace(data, states=variables, experiments=tuple(experiments))


def _subdivide(experiment: Experiment, hops: int, hold: bool) -> Experiment:
    """Add unmeasured rows, so that no hop is too long for its three nodes."""
    times, steps = experiment.times, np.diff(experiment.times)
    if not steps.size:
        return experiment
    longest = min(steps.sum() / hops, 3 * steps.mean())
    moves = np.abs(np.diff(experiment.states, axis=0)).T
    swift = [
        np.nanmedian(m) > SWIFT * np.nanstd(s)
        for m, s in zip(moves, experiment.states.T, strict=True)
        if np.isfinite(m).any()
    ]
    pieces = np.maximum(np.round(steps / longest), 2 if any(swift) else 1).astype(int)
    given = np.concatenate([[0], np.cumsum(pieces)])
    position = np.interp(np.arange(given[-1] + 1), given, np.arange(len(times)))
    before = position.astype(int)
    fine = np.interp(position, np.arange(len(times)), times)
    states = np.full((len(fine), experiment.states.shape[1]), np.nan)
    states[given] = experiment.states
    slopes = input_slopes(times, experiment.inputs, hold)
    inputs = experiment.inputs[before] + (fine - times[before])[:, None] * slopes[before]
    return Experiment(experiment.name, fine, states, inputs)
