"""A fit for dynamics so noisy that no one trajectory follows the data: from row to row."""

from dataclasses import dataclass, replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.accounts import Accounts
from dolq_engine.inference.noise import independent_share
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.inference.parameters import Parameters
from dolq_engine.inference.scatter import Scatter
from dolq_engine.inference.steps import Tangent
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.inference.weak import WeakForm

MOST_STEPS = 12
# The constants have settled when a step is shorter than this many standard errors.
SETTLED = 0.05
# Noise explains the misses if this share of them counts as independent. A wrong law leaves less.
WHITE = 0.4
# It must also leave the model this share of each column's variance to predict.
PREDICTED = 0.3


@dataclass(frozen=True, eq=False)
class Drifting:
    """`fit` is the trajectory with the constants found."""

    fit: Fit
    plain: Uncertainty
    scatter: Scatter


def drifting(fit: Fit, fitter: Fitter, anew: bool = True) -> Drifting | None:
    """None unless noise in the dynamics accounts for what the model misses.

    Unless begun `anew`, it starts from the fit's constants.
    """
    measured, values = fit.tangent.task.measured, fit.values
    # A trajectory that missed the data says little of the constants, or even of their signs.
    model = fit.model.with_constants(lambda c: replace(c, log=False))
    if anew and np.isfinite(measured).all() and len(values) == 1:
        blank = model.with_constants(lambda c: c if c.fixed else c.at(np.nan))
        start = next(iter(WeakForm(fit.smooth, blank).starts(blank, fitter.minimize)), model)
        values = np.where(np.isnan(start.values), values, start.values)
    parameters = Parameters(model, len(fit.record.rows), values)
    task = replace(fit.tangent.task, model=model, parameters=parameters)
    vector, path = parameters.start, np.where(np.isfinite(measured), measured, fit.path)
    scales = np.ones(len(model.states))
    try:
        for _ in range(MOST_STEPS):
            tangent, values = Tangent(task, vector, path, 1, 0), parameters.values(vector)
            residuals, own = tangent.problem.residuals(vector), model.with_values(values.mean(0))
            linear = Fit(own, vector, values, path, residuals, True, fit.smooth, tangent)
            plain, accounts = Uncertainty(linear, len(residuals)), Accounts(linear, True, fit)
            accounts.drift_scales = scales
            odds = {x: odds for x, odds in accounts.all().items() if x.source == "dynamics"}
            if not odds or (found := Scatter.of(accounts, plain, odds)) is None:
                return None
            scatter = found
            best, errors = scatter.best, _standardized(scatter)
            own_scales = _drift_scales(linear, errors)
            move = np.linalg.lstsq(scatter.roots[best].T, scatter.steps[best], rcond=None)[0]
            change = np.linalg.norm(move) / scatter.scales[best] + np.ptp(np.log(own_scales))
            if change < SETTLED:
                break
            scales = scales * own_scales
            vector = vector + scatter.steps[best] @ plain.moves
            vector = np.clip(vector, parameters.lower, parameters.upper)
            slack = 1 / max(scatter.tried[best].white, 1e-2) - 1
            path = Tangent(task, vector, path, 1, slack).moved(vector)
    except np.linalg.LinAlgError:
        return None
    record, r2 = fit.record, scatter.r2_ahead()
    white = all(independent_share(errors[x]) > WHITE for x in record.columns.values())
    if change > 1 or not white or min(x or 0 for x in r2.values()) < PREDICTED:
        return None
    trajectory = fitter.held().fit(own, fit.smooth, fit.weights, path, values)
    return Drifting(trajectory, plain, scatter) if trajectory else None


def _standardized(scatter: Scatter) -> Array:
    deviations = np.sqrt(scatter.filtered.variances[scatter.best]) * scatter.scales[scatter.best]
    return np.asarray(scatter.innovations / deviations)


def _drift_scales(fit: Fit, errors: Array) -> Array:
    """By what factor each state's drift should grow, for all columns to be predicted alike."""
    own = {name: np.mean(errors[rows] ** 2) for name, rows in fit.record.columns.items()}
    usual = np.mean(list(own.values()))
    return np.array([own.get(state, usual) / usual for state in fit.model.states])
