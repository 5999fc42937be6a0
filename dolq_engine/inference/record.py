"""All experiments stacked into one grid of rows, with the observations made at those rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.data.dataset import Dataset, Experiment
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME
from dolq_engine.simulation.course import Course, Timing
from dolq_engine.simulation.hops import Legs

# Where in a hop rates are sampled: the Radau IIA nodes, which also suit stiff systems.
NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])
# Sparse experiments get unmeasured rows in between, until there are about this many hops.
MIN_HOPS = 40
# So do hops in which a column typically moves by more than this share of its spread.
SWIFT = 0.6
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Record:
    """A hop leads from a row to the next of the same experiment; across a dose it takes no time.

    `doses` has the dose columns at the rows that follow a dose, and NaN elsewhere. Observation `k`
    is the `value[k]` of the data's state `column[k]` at `row[k]`, from its experiment's table row
    `source[k]`. They are sorted by column and then by row, and each replicate is one. `sd` is
    NaN unless it is known. `side` is -1 or 1 if the measurement lay below or above the value.
    """

    data: Dataset
    timing: Timing
    times: Array
    experiment: Indices
    doses: Array
    column: Indices
    row: Indices
    value: Array
    source: Indices
    sd: Array
    side: Array

    @staticmethod
    def of(data: Dataset, timing: Timing, origin: float | None = None) -> Record:
        """With an `origin`, every experiment begins at that time."""
        data = timing.clocked(data)
        hops = max(MIN_HOPS // len(data.experiments), MIN_HOPS // 4)
        times, doses, places = zip(*(_grid(e, origin, hops) for e in data.experiments), strict=True)
        counts = [len(own) for own in times]
        firsts = np.cumsum([0, *counts])
        rows = np.concatenate([own + first for own, first in zip(places, firsts, strict=False)])
        sources = np.concatenate([np.arange(len(own)) for own in places])
        table = np.vstack([e.states for e in data.experiments]).T
        column, at = np.nonzero(np.isfinite(table))
        experiment = np.repeat(np.arange(len(counts)), counts)
        grid = np.concatenate(times), experiment, np.vstack(doses)
        sd, side = (
            np.vstack(cells)[at, column] if cells[0].size else np.full(len(at), np.nan)
            for cells in zip(*((e.sds, e.censored) for e in data.experiments), strict=True)
        )
        seen = column, rows[at], table[column, at], sources[at]
        return Record(data, timing, *grid, *seen, sd, np.nan_to_num(side))

    def misses(self, predicted: Array, among: Indices | slice = _ALL) -> Array:
        """Each value less its prediction. One that lies beyond a limit does not miss it."""
        misses = self.value[among] - predicted[among]
        return np.where(self.side[among] * misses < 0, 0, misses)

    @cached_property
    def columns(self) -> dict[str, slice]:
        """The observations of each column that has any."""
        edges = np.searchsorted(self.column, np.arange(len(self.data.states) + 1)).tolist()
        spans = zip(self.data.state_names, edges, edges[1:], strict=False)
        return {name: slice(first, end) for name, first, end in spans if end > first}

    @cached_property
    def left(self) -> Indices:
        """The row at which each hop starts."""
        return np.flatnonzero(self.experiment[1:] == self.experiment[:-1])

    @cached_property
    def spans(self) -> Array:
        return np.asarray(self.times[self.left + 1] - self.times[self.left])

    @cached_property
    def firsts(self) -> Indices:
        """The first row of each experiment."""
        return np.flatnonzero(np.diff(self.experiment, prepend=-1))

    @cached_property
    def rows(self) -> list[Indices]:
        """The rows of each experiment."""
        return np.split(np.arange(len(self.times)), self.firsts[1:])

    @cached_property
    def stretches(self) -> list[Indices]:
        """The rows between one start or dose and the next, over which states are continuous."""
        breaks = np.union1d(self.firsts, self.left[self.spans == 0] + 1)
        return np.split(np.arange(len(self.times)), breaks[1:])

    def series(self, name: str) -> list[Indices]:
        """A column's observations in each of the stretches."""
        own, edges = self.columns[name], [rows[0] for rows in self.stretches[1:]]
        return np.split(np.arange(own.start, own.stop), np.searchsorted(self.row[own], edges))

    @cached_property
    def courses(self) -> list[Course]:
        return [Course.of(self.data, e, self.timing) for e in self.data.experiments]

    @cached_property
    def node_times(self) -> Array:
        """The time at each node (column) of each hop (row)."""
        times = self.times[self.left, None] + np.outer(self.spans, NODES)
        times[:, -1] = self.times[self.left + 1]
        return np.asarray(times)

    @cached_property
    def node_experiment(self) -> Indices:
        return np.repeat(self.experiment[self.left], len(NODES))

    @cached_property
    def hop_legs(self) -> Legs:
        """Each hop, with the inputs' course over it."""
        return Legs.joined(
            [
                Legs.of(course.inputs, self.times[rows[:-1]], self.times[rows[1:]])
                for course, rows in zip(self.courses, self.rows, strict=True)
            ]
        )

    @cached_property
    def node_legs(self) -> Legs:
        """The way from each hop's start to each of its nodes."""
        legs = self.hop_legs.some(np.repeat(np.arange(len(self.left)), len(NODES)))
        return replace(legs, spans=np.outer(self.spans, NODES).ravel())

    @cached_property
    def at_nodes(self) -> dict[str, Array]:
        """The time and the inputs at every node."""
        return {TIME: self.node_times.ravel(), **self.node_legs.arrivals()}

    @cached_property
    def at_rows(self) -> dict[str, Array]:
        """The time, the inputs and the doses at every row."""
        pairs = zip(self.courses, self.rows, strict=True)
        parts = [course.at(self.times[rows]) for course, rows in pairs]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return joined | dict(zip(self.data.dose_names, self.doses.T, strict=True))


def _grid(experiment: Experiment, origin: float | None, hops: int) -> tuple[Array, Array, Indices]:
    """The times and doses of an experiment's rows, and the row of each row of its table."""
    times, dosed = experiment.times, np.isfinite(experiment.doses).any(1)
    if origin is not None and origin > times[0]:
        raise InputError(
            f"The start is given at t = {origin:g}, but the data begin at t = {times[0]:g}. "
            f"Give it at or before that time, or pass --since {origin:g}."
        )
    early = [origin] if origin is not None and origin < times[0] else []
    counts = (np.diff(times, prepend=-np.inf) > 0).astype(int) + dosed
    places = len(early) + np.cumsum(counts) - dosed - 1
    coarse = np.append(early, np.repeat(times, counts))
    given = np.append(0, np.cumsum(_pieces(np.diff(coarse), experiment.states, hops)))
    fine = np.interp(np.arange(given[-1] + 1), given, coarse)
    doses = np.full((len(fine), experiment.doses.shape[1]), np.nan)
    doses[given[places[dosed] + 1]] = experiment.doses[dosed]
    return fine, doses, given[places]


def _pieces(steps: Array, states: Array, hops: int) -> Indices:
    """Into how many hops each step is cut, so that none is too long for its three nodes."""
    if not steps.any():
        return np.ones(len(steps), dtype=int)
    longest = min(steps.sum() / hops, 3 * steps.mean())
    seen = (column[np.isfinite(column)] for column in states.T)
    swift = any(np.median(np.abs(np.diff(x))) > SWIFT * x.std() for x in seen if len(x) > 1)
    pieces, least = np.round(steps / longest), 1 + swift * (steps > 0)
    return np.asarray(pieces.clip(least), dtype=int)
