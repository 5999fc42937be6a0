"""Starting values for given equations with unmeasured states, found without help from the user."""

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.fitting.parameters import Parameters
from dolq_engine.fitting.series import Series
from dolq_engine.fitting.simulation import simulate, simulate_many
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.context import Context

TRIALS = 1500
TRIAL_ROWS = 60
# A term is guessed to turn its state over between this many times an experiment and once a row.
TURNOVERS = 0.3
# People write their constants positive, so few guesses are negative.
NEGATIVE = 0.05


def guesses(
    candidate: Candidate, series: Series, smooth: Array, context: Context, count: int
) -> list[tuple[Candidate, Array]]:
    """The best of many random trials on the first experiment, each with its states at all rows.

    `smooth` has the measured states' values at the rows.
    """
    rng, hidden = context.rng, ~series.is_measured
    parameters = Parameters(candidate, candidate.values[None])
    values, sizes = _plausible(candidate, parameters, series, smooth, rng)
    starts = sizes * rng.choice([1, 1, 0.3, 0.03, 0.001], sizes.shape)
    first = series.rows[0]
    rows = first[np.unique(np.linspace(0, len(first) - 1, TRIAL_ROWS).round().astype(int))]
    starts[:, ~hidden] = smooth[rows[0], ~hidden]
    means = (
        np.add.reduceat(series.inputs[first], rows - first[0])
        / np.diff(rows, append=rows[-1] + 1)[:, None]
    )
    inputs = dict(zip(series.data.input_names, means.T, strict=True))
    paths = simulate_many(
        candidate, context.integrator, starts, values, series.times[rows], inputs, True, 1e-3
    )
    errors = ((paths - smooth[rows]) / smooth[rows].std(0))[..., ~hidden]
    found = []
    losses = np.mean(errors**2, axis=(1, 2))
    # The best trials tend to lie in one valley, so one is taken from each size of hidden state.
    good = np.argsort(losses)[: TRIALS // 10]
    good = good[np.argsort(np.log(np.abs(paths[good][..., hidden]).max(1)).sum(1), kind="stable")]
    picks = [group[np.argsort(losses[group])[0]] for group in np.array_split(good, count)]
    for trial in sorted(picks, key=lambda trial: losses[trial]):
        model, states = candidate.with_values(values[trial]), smooth.copy()
        for own in series.rows:
            start = np.where(hidden, starts[trial], smooth[own[0]])
            inputs = series.inputs_at(own)
            path = simulate(
                model, context.integrator, start, series.times[own], inputs, series.data.hold_inputs
            )
            states[own] = np.where(hidden, path, smooth[own])
        if np.isfinite(states).all():
            found.append((model, states))
    return found


def _plausible(
    candidate: Candidate,
    parameters: Parameters,
    series: Series,
    smooth: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Random constants and sizes of the states, at which every term matters and none dominates.

    Terms are nearly products of powers, so Newton's method on the logarithms gets there at once.
    """
    hidden, count = ~series.is_measured, len(parameters.start)
    typical = np.sqrt(np.mean(np.column_stack([series.times, smooth, series.inputs]) ** 2, axis=0))
    point = dict(zip(series.data.variables, typical + 1e-300, strict=True))
    measured = typical[1 : 1 + len(hidden)]
    middle = np.log(measured[~hidden] + 1e-300).mean()
    logs = rng.normal(
        np.repeat([0, middle], [count, hidden.sum()]), 1.5, (TRIALS, count + hidden.sum())
    )
    # Half the trials expect constants as large as the states: levels, capacities and the like.
    logs[::2, :count] += middle
    low, high = np.log(
        np.array([TURNOVERS, len(series.rows[0])]) / np.ptp(series.times[series.rows[0]])
    )
    wanted = rng.uniform(low, high, (TRIALS, len(candidate.terms)))
    signs = np.where((rng.random((TRIALS, count)) < NEGATIVE) | (parameters.upper <= 0), -1, 1)

    def unpack(logs: Array) -> tuple[Array, Array]:
        sizes = np.tile(measured, (TRIALS, 1))
        sizes[:, hidden] = np.exp(logs[:, count:])
        free = np.clip(signs * np.exp(logs[:, :count]), parameters.lower, parameters.upper)
        return parameters.values(free)[:, 0], sizes

    def turnovers(logs: Array) -> Array:
        values, sizes = unpack(logs)
        at = point | dict(zip(candidate.states, sizes.T, strict=True))
        rates = [
            values[:, slots.start]
            * term.shape.evaluate(at, list(values[:, slots].T[1:]))
            / at[term.state]
            for term, slots in zip(candidate.terms, candidate.slots, strict=True)
        ]
        return np.asarray(np.nan_to_num(np.log(np.abs(rates)).T, posinf=700, neginf=-700))

    for _ in range(3):
        now = turnovers(logs)
        slopes = np.stack(
            [(turnovers(logs + 1e-3 * unit) - now) / 1e-3 for unit in np.eye(logs.shape[1])], axis=2
        )
        logs = logs + np.clip(
            (np.linalg.pinv(slopes, 1e-2) @ (wanted - now)[..., None])[..., 0], -15, 15
        )
    return unpack(logs)
