"""Measurements beside their simulation, thinned to what a chart can show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.model.answer import ExperimentFit
from dolq_engine.report.model import Model

if TYPE_CHECKING:
    from dolq_engine.runs.result import Result

# Points over all states and experiments: this keeps a page to a few megabytes.
PAGE_POINTS = 20_000
MOST_EXPERIMENTS = 100
FEWEST_ROWS = 20
MOST_ROWS = 2000
SMOOTH_ROWS = 400


@dataclass(frozen=True, eq=False)
class Trace:
    """`measured` is at `times`; `simulated` has states and inputs, at `finer` times as many."""

    fit: ExperimentFit
    model: Model
    times: Array
    measured: dict[str, Array]
    simulated: dict[str, Array]
    finer: int

    def residuals(self, state: str) -> Array:
        return self.measured[state] - self.simulated[state][:: self.finer]

    @property
    def thinned(self) -> bool:
        return len(self.times) < len(self.model.times)

    @property
    def failed(self) -> bool:
        return any(np.isnan(column[-1]) for column in self.simulated.values())


def traces(result: "Result", numbers: Sequence[int] = (), points: int = PAGE_POINTS) -> list[Trace]:
    """Of the experiments with these numbers, or by default of as many as can be drawn."""
    numbers = numbers or spread(len(result.data.experiments), MOST_EXPERIMENTS).tolist()
    share = points // (len(numbers) * len(result.answer.equations))
    return [_trace(result, number, max(FEWEST_ROWS, min(share, MOST_ROWS))) for number in numbers]


def spread(total: int, most: int) -> Indices:
    """At most `most` evenly spread positions, with the first and the last."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.intp)


def _trace(result: "Result", number: int, most: int) -> Trace:
    experiment = result.data.experiments[number]
    # Each state is thinned by itself, or one that is seldom measured would vanish.
    known = [np.flatnonzero(~np.isnan(column)) for column in experiment.states.T]
    kept = [rows[spread(len(rows), most)] for rows in known]
    rows = np.unique(np.concatenate([[0, len(experiment.times) - 1], *kept]))
    measured = {}
    for name, column, own in zip(result.data.state_names, experiment.states.T, kept, strict=True):
        measured[name] = np.where(np.isin(rows, own), column[rows], np.nan)
    times = experiment.times[rows]
    finer = max(1, min(most, SMOOTH_ROWS) // len(rows))
    fine = np.interp(np.arange((len(rows) - 1) * finer + 1) / finer, np.arange(len(rows)), times)
    model = Model.of(result.answer, result.data, number)
    states = replace(model, inputs=model.inputs.coarse(2 * MOST_ROWS)).simulate(
        result.integrator, fine
    )
    simulated = dict(zip(model.equations, states.T, strict=True))
    simulated |= {"t": fine, **model.inputs.at(fine)}
    return Trace(result.answer.experiments[number], model, times, measured, simulated, finer)
