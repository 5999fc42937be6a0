"""Short initial-value problems, which are all that an integrator is asked to solve."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.model.functions import TIME, symbol
from dolq_engine.model.model import Model
from dolq_engine.model.parts import Formula, Process
from dolq_engine.simulation.signals import Signal, knots_of

# An integrator is given at most this many hops at once, which bounds its memory.
BATCH = 30_000
_ELAPSED = "__elapsed"


@dataclass(frozen=True, eq=False)
class Hops:
    """Many short initial-value problems of one system, a row each.

    The columns of `starts` are the `variables`: time, the states, the inputs. Over a hop's span
    each input changes at its rate in `slopes`. `values` stand in for `candidate.values`. A state's
    error should stay below `tolerance * (abs(state) + floor)`, with its entry in `floors`. Once
    `time.monotonic()` has passed `deadline`, the ends are no longer wanted. Nor are they once
    one hop has failed, if they are wanted only `jointly`.
    """

    candidate: Model
    variables: tuple[str, ...]
    starts: Array
    spans: Array
    slopes: Array
    values: Array
    tolerance: float
    floors: Array
    deadline: float = math.inf
    jointly: bool = False


Advance = Callable[[Hops], Array]


@dataclass(frozen=True, eq=False)
class Legs:
    """Intervals of time, cut wherever a signal changes course, so that each leg is smooth.

    A leg is the `rank`-th of its interval, the `owner`. `powers[leg, k]` is the cubic that the
    signal `names[k]` follows in it.
    """

    names: tuple[str, ...]
    owner: Indices
    rank: Indices
    times: Array
    spans: Array
    powers: Array

    @staticmethod
    def of(signals: Mapping[str, Signal], begins: Array, ends: Array) -> Legs:
        knots = knots_of(list(signals.values()))
        first = np.searchsorted(knots, begins, side="right")
        counts = 1 + np.maximum(np.searchsorted(knots, ends) - first, 0)
        owner = np.repeat(np.arange(len(begins)), counts)
        rank = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        padded, following = np.append(knots, np.inf), first[owner] + rank
        times = np.where(rank == 0, begins[owner], padded[following - 1])
        spans = np.minimum(ends[owner], padded[following]) - times
        powers = np.zeros((len(owner), len(signals), 4))
        for k, signal in enumerate(signals.values()):
            powers[:, k] = signal.taylor(times, times + spans / 2)
        return Legs(tuple(signals), owner, rank, times, spans, powers)

    @staticmethod
    def joined(parts: Sequence[Legs]) -> Legs:
        rank, times, spans, powers = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("rank", "times", "spans", "powers")
        )
        return Legs(parts[0].names, np.cumsum(rank == 0) - 1, rank, times, spans, powers)

    def some(self, chosen: Indices) -> Legs:
        """Of legs that are whole intervals, the `chosen`."""
        owner = np.arange(len(chosen))
        times, spans, powers = self.times[chosen], self.spans[chosen], self.powers[chosen]
        return Legs(self.names, owner, 0 * owner, times, spans, powers)

    def arrivals(self) -> dict[str, Array]:
        """Each signal's value as each interval ends."""
        last = np.diff(self.owner, append=-1) != 0
        values = np.einsum("lkp,lp->kl", self.powers[last], self.spans[last, None] ** np.arange(4))
        return dict(zip(self.names, values, strict=True))


@dataclass(frozen=True, eq=False)
class Flow:
    """A model with the means to integrate it. The other fields are as in `Hops`."""

    model: Model
    advance: Advance
    tolerance: float
    floors: Array
    jointly: bool = False

    def over(self, legs: Legs, states: Array, values: Array) -> Array:
        """Carry a row of `states` over each interval, each with its row of `values`."""
        states = np.array(states, dtype=float)
        if not self.model.processes:
            return states
        for rank in range(legs.rank.max(initial=-1) + 1):
            due = np.flatnonzero((legs.rank == rank) & (legs.spans > 0))
            due = due[np.isfinite(states[legs.owner[due]]).all(1)]
            for first in range(0, len(due), BATCH):
                some = due[first : first + BATCH]
                owners = legs.owner[some]
                states[owners] = self.advance(
                    self._hops(legs, some, states[owners], values[owners])
                )
        return states

    def _hops(self, legs: Legs, some: Indices, states: Array, values: Array) -> Hops:
        model, names, powers = self.model, legs.names, legs.powers[some]
        levels, slopes = powers[..., 0], powers[..., 1]
        if powers[..., 2:].any():
            # An integrator knows only straight inputs, so the bends are written into the rates.
            model = replace(model, processes=_bent(model.processes, names))
            names = (*names, *(f"__{k}{name}" for k in (2, 3) for name in names), _ELAPSED)
            zero = np.zeros((len(some), 1))
            levels = np.hstack([levels, powers[..., 2], powers[..., 3], zero])
            slopes = np.hstack([slopes, 0 * slopes, 0 * slopes, zero + 1])
        starts = np.column_stack([legs.times[some], states, levels])
        variables = (TIME, *model.states, *names)
        given = starts, legs.spans[some], slopes, values, self.tolerance, self.floors
        return Hops(model, variables, *given, jointly=self.jointly)


def attainable(tolerance: float, model: Model, times: Array) -> float:
    """A term in time is no smoother than the clock, which is coarse far from its origin."""
    if TIME not in model.variables or not np.ptp(times):
        return tolerance
    return max(tolerance, 100 * float(np.spacing(np.abs(times).max()) / np.ptp(times)))


@lru_cache(maxsize=256)
def _bent(processes: tuple[Process, ...], names: tuple[str, ...]) -> tuple[Process, ...]:
    s = symbol(_ELAPSED)
    cubics = {
        symbol(name): symbol(name) + s**2 * (symbol(f"__2{name}") + s * symbol(f"__3{name}"))
        for name in names
    }
    return tuple(
        replace(p, law=Formula(p.law.shape.replaced(cubics), p.law.constants)) for p in processes
    )
