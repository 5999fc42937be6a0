"""Long records reduced to as few rows as their signal needs, without losing its precision."""

import numpy as np
from scipy.interpolate import BSpline, make_lsq_spline

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Experiment
from dolq_engine.fitting.differences import differences, stencils

MAX_ROWS = 4800
DEGREE = 5
# The number of rows is chosen on a sample of this size.
SAMPLE = 20_000
# A spline that is off by less than this share of a state's spread has resolved it.
RESOLVED = 3e-4
# What a spline leaves is noise if it is at most this many times the roughness from row to row.
WHITE = 1.3
ROUGHNESS_ORDER = 8


def condense(experiment: Experiment, rows: int, hold: bool) -> tuple[Experiment, Array]:
    """The shortened experiment, and how many values were averaged into each of a state's.

    Noisy states are averaged by a least-squares spline, and precise ones are just thinned.
    """
    times, states = experiment.times, experiment.states
    averaged = np.ones(states.shape[1])
    breaks = 1 + np.flatnonzero((np.diff(experiment.inputs, n=1, axis=0) != 0).any(1))
    rows = max(rows, min(len(breaks), MAX_ROWS))
    step = 1 + len(times) // SAMPLE
    while True:
        if 2 * rows > len(times):
            return experiment, averaged
        kinds = [_kind(times[::step], column[::step], rows) for column in states.T]
        if "unresolved" not in kinds or 2 * rows > MAX_ROWS:
            break
        rows *= 2
    kept = np.linspace(0, len(times) - 1, rows).round().astype(int)
    few_breaks = len(breaks) <= rows
    kept = np.union1d(kept, breaks) if few_breaks else kept
    short = states[kept]
    for index, kind in enumerate(kinds):
        seen = np.flatnonzero(np.isfinite(states[:, index]))
        if kind == "noisy":
            spline = _spline(times[seen], states[seen, index], rows)
            inside = (kept > seen[0]) & (kept < seen[-1])  # the ends of a spline are far noisier
            short[:, index] = np.where(inside, spline(times[kept]), np.nan)
            averaged[index] = len(seen) / rows
        elif kind == "sparse" and not np.isin(seen, kept).all():
            return experiment, np.ones_like(averaged)
    inputs = experiment.inputs[kept]
    if hold and not few_breaks:
        areas = np.add.reduceat(experiment.inputs[:-1] * np.diff(times)[:, None], kept[:-1])
        inputs[:-1] = areas / np.diff(times[kept])[:, None]
    return Experiment(experiment.name, times[kept], short, inputs), averaged


def _kind(times: Array, values: Array, rows: int) -> str:
    seen = np.isfinite(values)
    if seen.sum() < 1.5 * rows:
        return "sparse"
    times, values = times[seen], values[seen]
    residuals = values - _spline(times, values, rows)(times)
    # Noise looks the same in differences of any order, while a signal fades from the high ones.
    rough = np.abs(differences(stencils(times, ROUGHNESS_ORDER), values)) + 1e-300
    left, noise = (
        np.array([np.sqrt(np.mean(x**2)), np.median(x)]) for x in (abs(residuals), rough)
    )
    if (left < WHITE * noise).all() and residuals.std() > 1e-7 * values.std():
        lower = np.abs(differences(stencils(times, ROUGHNESS_ORDER // 2), values))
        if np.median(lower) < WHITE * np.median(rough):
            return "noisy"
    return "precise" if residuals.std() <= RESOLVED * values.std() else "unresolved"


def _spline(times: Array, values: Array, rows: int) -> BSpline:
    knots = times[np.linspace(0, len(times) - 1, rows).round().astype(int)]
    # Leaving out the knots next to the ends keeps the ends well determined.
    padded = np.r_[[knots[0]] * (DEGREE + 1), knots[3:-3], [knots[-1]] * (DEGREE + 1)]
    return make_lsq_spline(times, values, padded, DEGREE, method="norm-eq")
