"""Less data to search on. What is found there is then fitted to all of it."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import BSpline, make_lsq_spline

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset, Experiment
from dolq_engine.inference.differences import differences, stencils

# Experiments are condensed to no fewer rows than this in all, nor than a third of it each.
WORKING_ROWS = 150
# So many experiments are searched, if the rows allow it.
SAMPLED = 12
DEGREE = 5
# The number of rows is chosen on a sample of this size.
SAMPLE = 20_000
# A spline that is off by less than this share of a state's spread has resolved it.
RESOLVED = 3e-4
# What a spline leaves is noise if it is at most this many times the roughness from row to row.
WHITE = 1.3


def reduced(data: Dataset, rows: int) -> tuple[Dataset, bool]:
    """The data in about `rows` rows, and whether some of what they show had to be left out.

    Dense experiments are condensed. If that is not enough, a sample of them is cut short.
    """
    count, lengths = len(data.experiments), [len(e.times) for e in data.experiments]
    least = max(WORKING_ROWS // count, WORKING_ROWS // 3)
    length = min(sum(lengths) / count, least)
    # Constants of each experiment's own cost the cube of their number, so fewer are searched.
    most = int(np.clip(min(rows // length, max(SAMPLED, rows // 6 // length)), 1, count))
    sample = [data.experiments[k] for k in np.linspace(0, count - 1, most).round().astype(int)]
    short = [_condensed(e, least, 2 * rows, data.hold_inputs) for e in sample]
    total = sum(len(e.times) for e in short)
    if total <= 2 * rows:
        changed = [old for old, new in zip(sample, short, strict=True) if new is not old]
        thinned = any(np.diff(e.inputs, axis=0).any() for e in changed)
        same = most == count and not changed
        return data if same else replace(data, experiments=tuple(short)), most < count or thinned
    kept = short[:: int(np.sqrt(total / rows))]
    share = rows / sum(len(e.times) for e in kept)
    parts = (e.part(slice(2 + int(share * len(e.times)))) for e in kept)
    return replace(data, experiments=tuple(parts)), True


def _condensed(experiment: Experiment, rows: int, most: int, hold: bool) -> Experiment:
    """As few rows as the signal needs. Noisy states are averaged by a least-squares spline.

    Precise ones are just thinned. So are all where an input changes, since a spline would blur the
    response; the rows that follow each change are then kept.
    """
    times, states = experiment.times, experiment.states
    breaks = 1 + np.flatnonzero(np.diff(experiment.inputs, axis=0).any(1))
    after = np.add.outer(breaks, [hold - 1, 0, 1, 2, 3, 5, 8, 13, 21, 34]).ravel()
    if len(after) > most / 2 or np.isfinite(experiment.doses).any() or not np.diff(times).all():
        return experiment
    if experiment.sds.size or experiment.censored.size:  # no average has the marks of its rows
        return experiment
    rows, step = most // 4 if breaks.size else rows, 1 + len(times) // SAMPLE
    while True:
        if 2 * rows > len(times) or rows > most:
            return experiment
        kinds = [_kind(times[::step], column[::step], rows) for column in states.T]
        if "unresolved" not in kinds:
            break
        rows *= 2
    kept = np.union1d(
        np.linspace(0, len(times) - 1, rows).round().astype(int), after[after < len(times)]
    )
    short = experiment.part(kept)
    for index, kind in enumerate(kinds):
        seen = np.flatnonzero(np.isfinite(states[:, index]))
        if kind == "noisy" and not breaks.size:
            spline = _spline(times[seen], states[seen, index], rows)
            inside = (kept > seen[0]) & (kept < seen[-1])  # the ends of a spline are far noisier
            short.states[:, index] = np.where(inside, spline(times[kept]), np.nan)
        elif kind == "sparse" and not np.isin(seen, kept).all():
            return experiment
    return short


def _kind(times: Array, values: Array, rows: int) -> str:
    seen = np.isfinite(values)
    if seen.sum() < 1.5 * rows:
        return "sparse"
    times, values = times[seen], values[seen]
    residuals = values - _spline(times, values, rows)(times)
    # Noise looks the same in differences of any order, while a signal fades from the high ones.
    rough = np.abs(differences(stencils(times, 8), values)) + 1e-300
    left, noise = (
        np.array([np.sqrt(np.mean(x**2)), np.median(x)]) for x in (abs(residuals), rough)
    )
    if (left < WHITE * noise).all() and residuals.std() > 1e-7 * values.std():
        lower = np.abs(differences(stencils(times, 4), values))
        if np.median(lower) < WHITE * np.median(rough):
            return "noisy"
    return "precise" if residuals.std() <= RESOLVED * values.std() else "unresolved"


def _spline(times: Array, values: Array, rows: int) -> BSpline:
    knots = times[np.linspace(0, len(times) - 1, rows).round().astype(int)]
    # Leaving out the knots next to the ends keeps the ends well determined.
    padded = np.r_[[knots[0]] * (DEGREE + 1), knots[3:-3], [knots[-1]] * (DEGREE + 1)]
    return make_lsq_spline(times, values, padded, DEGREE, method="norm-eq")
