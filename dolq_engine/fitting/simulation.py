"""Whole trajectories from one starting state, and how well they match measurements."""

from collections.abc import Mapping
from itertools import pairwise
from types import MappingProxyType

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.model.functions import TIME
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.integrator import Hops, Integrator

TOLERANCE = 1e-11
# Only this many hops are made one after another; the times between are then filled in at once.
ANCHORS = 60
# Below this share of the largest value, a state's error counts as absolute.
FLOOR = 1e-6


def simulate(
    candidate: Candidate,
    integrator: Integrator,
    start: Array,
    times: Array,
    inputs: Mapping[str, Array] = MappingProxyType({}),
    hold: bool = True,
) -> Array:
    """The states (columns) at `times` (rows), NaN from where the integration fails."""
    starts, values = np.array([start], dtype=float), candidate.values[None]
    return np.asarray(simulate_many(candidate, integrator, starts, values, times, inputs, hold)[0])


def simulate_many(
    candidate: Candidate,
    integrator: Integrator,
    starts: Array,
    values: Array,
    times: Array,
    inputs: Mapping[str, Array],
    hold: bool,
    tolerance: float = TOLERANCE,
) -> Array:
    """One trajectory for each row of `starts` and `values`."""
    times = np.asarray(times, dtype=float)
    drive = np.array(list(inputs.values()), dtype=float).reshape(len(inputs), len(times)).T
    slopes = input_slopes(times, drive, hold)
    paths = np.full((len(starts), len(times), starts.shape[1]), np.nan)
    paths[:, 0] = starts

    def advance(runs: np.ndarray, origins: np.ndarray, ends: np.ndarray, floors: Array) -> None:
        hops = Hops(
            candidate,
            (TIME, *candidate.states, *inputs),
            np.column_stack([times[origins], paths[runs, origins], drive[origins]]),
            times[ends] - times[origins],
            slopes[origins],
            values[runs],
            attainable(tolerance, candidate, times),
            floors,
        )
        paths[runs, ends] = integrator.advance(hops)

    anchors = _anchors(drive if hold else slopes)
    floors = FLOOR * np.abs(starts).max(0)
    floors[floors == 0] = floors.max() or FLOOR
    for origin, end in pairwise(anchors):
        alive = np.flatnonzero(np.isfinite(paths[:, origin]).all(1))
        if alive.size:
            advance(alive, np.full(alive.size, origin), np.full(alive.size, end), floors)
    between = np.setdiff1d(np.arange(len(times)), anchors)
    origins = anchors[np.searchsorted(anchors, between) - 1]
    runs, rows = np.nonzero(np.isfinite(paths[:, origins]).all(2))
    if runs.size:
        advance(runs, origins[rows], between[rows], floors)
    paths[~np.logical_and.accumulate(np.isfinite(paths).all(2), axis=1)] = np.nan
    return paths


def attainable(tolerance: float, candidate: Candidate, times: Array) -> float:
    """A term in time is no smoother than the clock, which is coarse far from its origin."""
    if len(times) < 2 or not any(term.uses(TIME) for term in candidate.terms):
        return tolerance
    return max(tolerance, 100 * float(np.spacing(np.abs(times).max()) / np.ptp(times)))


def input_slopes(times: Array, inputs: Array, hold: bool) -> Array:
    """The rate of each input from each row to the next."""
    slopes = np.zeros_like(inputs)
    if not hold:
        with np.errstate(all="ignore"):
            slopes[:-1] = np.diff(inputs, axis=0) / np.diff(times)[:, None]
    return slopes


def _anchors(pieces: Array) -> np.ndarray:
    """Evenly spread rows, and those where an input jumps or bends."""
    spread = np.linspace(0, len(pieces) - 1, ANCHORS + 1).round().astype(int)
    return np.union1d(spread, 1 + np.flatnonzero((pieces[1:] != pieces[:-1]).any(1)))


def r_squared(measured: Array, simulated: Array) -> list[float | None]:
    """R² of each column. None if it is constant or unmeasured, or its simulation failed."""
    scores: list[float | None] = []
    for data, model in zip(measured.T, simulated.T, strict=True):
        seen = np.isfinite(data)
        data, model = data[seen], model[seen]
        with np.errstate(all="ignore"):
            score = 1 - np.mean((data - model) ** 2) / data.var() if seen.any() else np.nan
        scores.append(float(score) if np.isfinite(score) and np.ptp(data) > 0 else None)
    return scores
