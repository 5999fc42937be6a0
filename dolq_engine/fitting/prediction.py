"""How well a system's simulation matches data, including data that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import InputError
from dolq_engine.fitting.noise import noise_from_differences
from dolq_engine.fitting.series import Series, arranged
from dolq_engine.fitting.shooting import Fit, Shooting
from dolq_engine.fitting.simulation import r_squared, simulate
from dolq_engine.fitting.smoothing import Path, smooth
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.integrator import Integrator

# Longer records are compared on an even sample of their rows.
MOST_ROWS = 10_000
HELD_OUT = 0.25

Scores = dict[str, float | None]


def simulations(series: Series, fit: Fit, integrator: Integrator) -> list[tuple[Array, Array]]:
    """Each experiment's measurements, and their simulation in one go from the fitted start."""
    data, pairs = series.data, []
    for number, (experiment, rows) in enumerate(zip(data.experiments, series.rows, strict=True)):
        kept = slice(None, None, 1 + len(experiment.times) // MOST_ROWS)
        inputs = dict(zip(data.input_names, experiment.inputs[kept].T, strict=True))
        model = fit.candidate.with_values(fit.values[number % len(fit.values)])
        start, times = fit.path.rows[rows[0]], experiment.times[kept]
        pairs.append(
            (
                experiment.states[kept],
                simulate(model, integrator, start, times, inputs, data.hold_inputs),
            )
        )
    return pairs


def is_finite(pairs: list[tuple[Array, Array]]) -> bool:
    return all(np.isfinite(simulated).all() for _, simulated in pairs)


def scores(series: Series, pairs: list[tuple[Array, Array]]) -> Scores:
    """R² of each measured state, over all the `pairs` of measurements and simulation."""
    measured, simulated = map(np.vstack, zip(*pairs, strict=True))
    found = zip(
        series.data.state_names, r_squared(measured, simulated), series.is_measured, strict=True
    )
    return {state: score for state, score, seen in found if seen}


def predict(
    candidate: Candidate,
    data: Dataset,
    integrator: Integrator,
    guess: Mapping[str, float],
    derivatives: Mapping[str, str] | None = None,
) -> Scores:
    """R² on other data, with only the starts fitted. Unmeasured states begin at `guess`."""
    series = Series.of(arranged(data, candidate.states), derivatives)
    if not series.seen.any():
        raise InputError(f"The data hold none of the states {', '.join(candidate.states)}.")
    context = Context(series.data, integrator)
    noise = noise_from_differences(series)
    path: Path = smooth(series, noise)
    hidden = [k for k in np.flatnonzero(~series.is_measured) if k not in series.derivatives]
    for rows in series.rows if hidden else ():
        start = path.rows[rows[0]].copy()
        start[hidden] = [guess[candidate.states[k]] for k in hidden]
        inputs = series.inputs_at(rows)
        simulated = simulate(
            candidate, integrator, start, series.times[rows], inputs, data.hold_inputs
        )
        path.rows[np.ix_(rows, hidden)] = simulated[:, hidden]
    with np.errstate(all="ignore"):
        fit = Shooting(series, noise, path, None, context).fit(candidate.frozen(), path.rows)
    if fit is None:
        return {
            state: None
            for state, seen in zip(candidate.states, series.is_measured, strict=True)
            if seen
        }
    return scores(series, simulations(series, fit, integrator))


def forecast(shooting: Shooting, fit: Fit) -> tuple[str, Scores] | None:
    """Refit without the last experiment, or the last quarter of the time, and predict that."""
    series, integrator = shooting.series, shooting.context.integrator
    whole = len(series.rows) > 2 and len(fit.values) == 1
    kept = np.zeros(len(series.times), dtype=bool)
    for rows in series.rows[: -1 if whole else None]:
        kept[rows if whole else rows[: round(len(rows) * (1 - HELD_OUT))]] = True
    if series.seen[kept].sum() < 2 * len(fit.solution) + 2:
        return None
    part = series.part(kept)
    path = replace(fit.path, rows=fit.path.rows[kept])
    refit = Shooting(part, shooting.noise, path, shooting.optimizer, shooting.context).fit(
        fit.candidate, path.rows, fit.values, fit.separate
    )
    if refit is None:
        return None
    if whole:
        last = replace(series.data, experiments=series.data.experiments[-1:])
        guess = dict(zip(fit.candidate.states, fit.path.rows[series.rows[-1][0]], strict=True))
        names = series.data.state_names
        derivatives = {names[rate]: names[of] for rate, of in series.derivatives.items()}
        return "the last experiment", predict(refit.candidate, last, integrator, guess, derivatives)
    predicted = np.full_like(series.measured, np.nan)
    for number, (rows, known) in enumerate(zip(series.rows, part.rows, strict=True)):
        ahead = rows[len(known) - 1 :]
        inputs = series.inputs_at(ahead)
        model = refit.candidate.with_values(refit.values[number % len(refit.values)])
        start = refit.path.rows[known[-1]]
        predicted[ahead] = simulate(
            model, integrator, start, series.times[ahead], inputs, series.data.hold_inputs
        )
    # A record that has settled barely varies at its end, so the whole record's variance counts.
    found: Scores = {}
    for k in np.flatnonzero(series.seen[~kept].any(0)):
        errors = (series.measured - predicted)[~kept & series.seen[:, k], k]
        score = 1 - np.mean(errors**2) / np.nanvar(series.measured[:, k])
        found[series.data.state_names[k]] = float(score) if np.isfinite(score) else None
    return "the last quarter of the time", found
