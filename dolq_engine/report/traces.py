"""Measurements beside their simulation, thinned to what a chart can show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array, Indices, Mask
from dolq_engine.results.answer import ExperimentFit
from dolq_engine.results.scenario import Scenario
from dolq_engine.results.stored import Stored

# Points over all states and experiments: this keeps a page to a few megabytes.
PAGE_POINTS = 20_000
MOST_EXPERIMENTS = 100
FEWEST_ROWS = 20
MOST_ROWS = 2000
SMOOTH_ROWS = 400


@dataclass(frozen=True, eq=False)
class Trace:
    """`measured`, `expected`, `censored` and `residuals` are at `times`.

    `simulated` has every variable, `t` included. `censored` is as in an experiment.
    For each column, `left_out` has the `t`, `value` and `residual` of what was not fitted.
    """

    scenario: Scenario
    times: Array
    measured: dict[str, Array]
    expected: dict[str, Array]
    censored: dict[str, Array]
    residuals: dict[str, Array]
    left_out: dict[str, dict[str, Array]]
    simulated: dict[str, Array]
    thinned: bool

    @property
    def fit(self) -> ExperimentFit:
        return self.scenario.fit

    @property
    def failed(self) -> bool:
        return any(np.isnan(self.simulated[state][-1]) for state in self.scenario.start)


def traces(result: Stored, numbers: Sequence[int] = (), points: int = PAGE_POINTS) -> list[Trace]:
    """Of the experiments with these numbers, or by default of as many as can be drawn."""
    rows = max(points // max(len(result.answer.equations), len(result.answer.r2)), FEWEST_ROWS)
    room = min(rows // FEWEST_ROWS, MOST_EXPERIMENTS)
    numbers = numbers or spread(len(result.data.experiments), room).tolist()
    return [_trace(result, number, min(rows // len(numbers), MOST_ROWS)) for number in numbers]


def spread(total: int, most: int) -> Indices:
    """At most `most` evenly spread positions, with the first and the last."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.intp)


def _trace(result: Stored, number: int, most: int) -> Trace:
    scenario = Scenario.of(result.answer, result.data, number)
    times, table = scenario.experiment.times, scenario.experiment.states.T
    columns = {
        name: column
        for name, column in zip(result.data.state_names, table, strict=True)
        if name in (*scenario.start, *scenario.model.definitions)
    }
    omitted = {name: _left_out(result, scenario, name, column) for name, column in columns.items()}
    fitted = {name: np.isfinite(column) & ~omitted[name] for name, column in columns.items()}
    # Each column is thinned by itself, or one that is seldom measured would vanish.
    dots = {name: _some(mask, times, most) for name, mask in fitted.items()}
    crosses = {name: _some(mask, times, most) for name, mask in omitted.items()}
    rows = np.flatnonzero(np.any([*dots.values(), *crosses.values()], axis=0))
    line, doses = _smooth(scenario, most)
    found = scenario.simulate(
        result.integrator.advance,
        np.append(times[rows], line),
        np.append(scenario.doses_before[rows], doses),
    )
    measured, expected, censored, residuals, left_out = {}, {}, {}, {}, {}
    for name, column in columns.items():
        values, noise = column[rows], result.answer.noise.get(name)
        model = found[name][: len(rows)] if name in found else values * np.nan
        with np.errstate(all="ignore"):
            errors = np.log(values / model) if noise and noise.log else values - model
        expected[name], censored[name] = model, np.full(len(rows), np.nan)
        if (sides := scenario.experiment.censored).size:
            censored[name] = sides[rows, result.data.state_names.index(name)]
        errors[censored[name] * errors < 0] = 0
        measured[name], residuals[name] = np.where(dots[name][rows], [values, errors], np.nan)
        own = crosses[name][rows]
        left_out[name] = {"t": times[rows][own], "value": values[own], "residual": errors[own]}
    simulated = {name: values[len(rows) :] for name, values in found.items()}
    simulated |= dict.fromkeys(columns.keys() - found.keys(), line * np.nan)
    thinned = any((dots[name] != mask).any() for name, mask in fitted.items())
    return Trace(
        scenario, times[rows], measured, expected, censored, residuals, left_out, simulated, thinned
    )


def _left_out(result: Stored, scenario: Scenario, name: str, column: Array) -> Mask:
    experiment = scenario.experiment
    own = [x for x in result.answer.left_out if (x.experiment, x.column) == (experiment.name, name)]
    lines, values = [x.line for x in own], [x.value for x in own]
    return np.asarray(np.isin(experiment.lines, lines) & np.isin(column, values))


def _some(rows: Mask, times: Array, most: int) -> Mask:
    """Of the `rows`, those at up to `most` of their times, with every replicate."""
    distinct = np.unique(times[rows])
    room = most * len(distinct) // max(int(rows.sum()), 1)
    return np.asarray(
        rows & np.isin(times, distinct[spread(len(distinct), max(room, FEWEST_ROWS))])
    )


def _smooth(scenario: Scenario, most: int) -> tuple[Array, Indices]:
    """Times for a smooth line, dense where the measurements are, and the doses before each."""
    times = np.union1d(scenario.experiment.times, [scenario.origin])
    times = times[spread(len(times), most)]
    finer = max(1, min(most, SMOOTH_ROWS) // len(times))
    positions = np.arange((len(times) - 1) * finer + 1) / finer
    jumps = scenario.course.dose_times
    jumps = np.unique(jumps[spread(len(jumps), most)])
    line = np.union1d(np.interp(positions, np.arange(len(times)), times), jumps)
    line = np.sort(np.append(line, jumps))
    return line, (np.diff(line, prepend=-np.inf) == 0) * len(scenario.course.dose_times)
