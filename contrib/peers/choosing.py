"""What the peers share: smoothed data, and the choice of one model from a sweep.

The choice sees only the measurements, as the engine does.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_smoothing_spline

from dolq_engine.api import Array, Candidate, Dataset
from dolq_engine.bench.equations import rates
from dolq_engine.data.dataset import Experiment

# A term that carries less than this share of its rate is forgiven: it is taken out of the answer.
NEGLIGIBLE = 0.005
# Rollouts start afresh this many times, or chaos would fail even the true model.
SEGMENTS = 4
SUBSTEPS = 2
# A rollout is good if its error is within this factor of the best one, or below the floor.
SLACK, FLOOR = 1.2, 1e-5


@dataclass(frozen=True)
class Smoothed:
    """The measurements, and the values and slopes of a cross-validated spline through them."""

    times: Array
    measured: Array
    states: Array
    slopes: Array

    @staticmethod
    def of(experiment: Experiment) -> Smoothed:
        times, measured = experiment.times, experiment.states
        step = np.ptp(times) / len(times)
        clock = (times - times[0]) / step  # SciPy searches its penalty on this scale
        splines = [make_smoothing_spline(clock, column) for column in measured.T]
        states, slopes = (np.column_stack([s(clock, order) for s in splines]) for order in (0, 1))
        return Smoothed(times, measured, states, slopes / step)


def smoothed(data: Dataset) -> tuple[list[Smoothed], Array, Array]:
    """Each experiment on its own, and the states and the slopes of them all."""
    runs = [Smoothed.of(experiment) for experiment in data.experiments]
    return runs, *_stacked(runs)


def _stacked(runs: Sequence[Smoothed]) -> tuple[Array, Array]:
    return np.vstack([run.states for run in runs]), np.vstack([run.slopes for run in runs])


@np.errstate(all="ignore")
def choose(sweep: Iterable[Candidate], runs: Sequence[Smoothed]) -> dict[str, str]:
    """The equations of the sparsest model whose rollout is good."""
    pruned = (_pruned(model, *_stacked(runs)) for model in sweep)
    models = {(model.structure, *model.values.round(12)): model for model in pruned}
    scored = [(model, _rollout_error(model, runs)) for model in models.values()]
    good = max(SLACK * min(error for _, error in scored), FLOOR)
    best, _ = min(scored, key=lambda pair: (pair[1] > good, len(pair[0].values), pair[1]))
    return best.equations()


def _pruned(model: Candidate, states: Array, slopes: Array) -> Candidate:
    point = dict(zip(model.states, states.T, strict=True))
    least = dict(zip(model.states, NEGLIGIBLE**2 * np.mean(slopes**2, axis=0), strict=True))
    kept = (
        term
        for term in model.terms
        if np.mean((term.coefficient * term.shape.evaluate(point, term.inner)) ** 2)
        >= least[term.state]
    )
    return Candidate.of(model.states, kept)


def _rollout_error(model: Candidate, runs: Sequence[Smoothed]) -> float:
    """MSE over variance, by Runge-Kutta steps along all the segments at once."""

    def slope(states: Array) -> Array:
        return rates(model, np.vstack([np.zeros(len(rows)), states]))

    times = np.concatenate([run.times for run in runs])
    measured, counts = np.vstack([run.measured for run in runs]), [len(run.times) for run in runs]
    length = (min(counts) - 1) // SEGMENTS
    rows = np.add.outer(np.cumsum([0, *counts[:-1]]), length * np.arange(SEGMENTS)).ravel()
    states, squares = _stacked(runs)[0][rows].T, 0.0
    for _ in range(length):
        step = (times[rows + 1] - times[rows]) / SUBSTEPS
        for _ in range(SUBSTEPS):
            first = slope(states)
            second = slope(states + step / 2 * first)
            third = slope(states + step / 2 * second)
            states = states + step / 6 * (
                first + 2 * (second + third) + slope(states + step * third)
            )
        if not np.isfinite(states).all():
            return np.inf
        rows = rows + 1
        squares += (states.T - measured[rows]) ** 2
    return float(np.mean(squares / measured.var(axis=0)) / length)
