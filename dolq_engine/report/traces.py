"""Measurements beside their simulation, thinned to what a chart can show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.report.model import Model
from dolq_engine.results.answer import ExperimentFit

if TYPE_CHECKING:
    from dolq_engine.run.result import Result

# Points over all states and experiments: this keeps a page to a few megabytes.
PAGE_POINTS = 20_000
MOST_EXPERIMENTS = 100
FEWEST_ROWS = 20
MOST_ROWS = 2000
SMOOTH_ROWS = 400


@dataclass(frozen=True, eq=False)
class Trace:
    """`measured` and `residuals` are at `times`. `simulated` has every variable, `t` included."""

    fit: ExperimentFit
    model: Model
    times: Array
    measured: dict[str, Array]
    residuals: dict[str, Array]
    simulated: dict[str, Array]

    @property
    def thinned(self) -> bool:
        return len(self.times) < len(self.model.times)

    @property
    def failed(self) -> bool:
        return any(np.isnan(column[-1]) for column in self.simulated.values())


def traces(result: "Result", numbers: Sequence[int] = (), points: int = PAGE_POINTS) -> list[Trace]:
    """Of the experiments with these numbers, or by default of as many as can be drawn."""
    rows = max(points // len(result.answer.equations), FEWEST_ROWS)
    room = min(rows // FEWEST_ROWS, MOST_EXPERIMENTS)
    numbers = numbers or spread(len(result.data.experiments), room).tolist()
    return [_trace(result, number, min(rows // len(numbers), MOST_ROWS)) for number in numbers]


def spread(total: int, most: int) -> Indices:
    """At most `most` evenly spread positions, with the first and the last."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.intp)


def _trace(result: "Result", number: int, most: int) -> Trace:
    experiment = result.data.experiments[number]
    # Each state is thinned by itself, or one that is seldom measured would vanish.
    known = [np.flatnonzero(~np.isnan(column)) for column in experiment.states.T]
    kept = [rows[spread(len(rows), most)] for rows in known]
    rows = np.unique(np.concatenate([[0], *kept]))
    measured = {
        name: np.where(np.isin(rows, own), column[rows], np.nan)
        for name, column, own in zip(
            result.data.state_names, experiment.states.T, kept, strict=True
        )
    }
    times, smooth = experiment.times[rows], _smooth(experiment.times, most)
    grid = np.union1d(times, smooth)
    model = Model.of(result.answer, result.data, number)
    coarse = replace(model, inputs=model.inputs.coarse(2 * MOST_ROWS))
    states = dict(zip(model.equations, coarse.simulate(result.integrator, grid).T, strict=True))
    residuals = {x: y - states[x][np.searchsorted(grid, times)] for x, y in measured.items()}
    simulated = {x: y[np.searchsorted(grid, smooth)] for x, y in states.items()}
    simulated |= {"t": smooth, **model.inputs.at(smooth)}
    return Trace(result.answer.experiments[number], model, times, measured, residuals, simulated)


def _smooth(times: Array, most: int) -> Array:
    """Times for a smooth line, which are dense where the measurements are."""
    times = times[spread(len(times), most)]
    finer = max(1, min(most, SMOOTH_ROWS) // len(times))
    positions = np.arange((len(times) - 1) * finer + 1) / finer
    return np.asarray(np.interp(positions, np.arange(len(times)), times))
