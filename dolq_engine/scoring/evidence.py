"""Minus the log of a fit's evidence, in nats, by Laplace's approximation.

The size of a term is its root mean square along the trajectory. The logarithms of an equation's
sizes are normal about a common level, and that level is normal about the size of the whole rate.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array, triangle_of
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.rates import RateProblem
from dolq_engine.scoring.adequacy import Calibration
from dolq_engine.scoring.ties import Tie, accept_ties, made_ties, possible_ties

# The standard deviations of a term's log size about its equation's level, and of that level.
SIZE_SPREAD, LEVEL_SPREAD = 1.2, 2.0
# Any other constant's prior spans this many times the change that would remake its term.
INNER_SPREAD = 3.0
# The chance that a term drains a positive state even at zero, given that it acts there at all.
LEAK = 0.25
# A fit that has not settled on a trajectory is better than its model deserves.
UNSETTLED = 8.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """`misfit` is paid for the errors, and `constants` for the values of constants and starts.

    Each of the `ties` takes some of that back.
    """

    misfit: float
    constants: float
    ties: dict[Tie, float]

    @property
    def refund(self) -> float:
        return sum(self.ties.values())

    @property
    def total(self) -> float:
        return self.misfit + self.constants - self.refund


def evidence(fit: Fit, calibration: Calibration, positive: Collection[str] = ()) -> Evidence:
    """`positive` names the states that never go below zero."""
    record, parameters, smoother = fit.record, fit.parameters, fit.tangent.smoother
    # Each column's noise has a scale of its own, so one that fits well cannot hide another.
    pooled = fit.misfit + calibration.floor
    logs = np.log(pooled if calibration.pooled else fit.misfits + calibration.floors)
    weight = calibration.effective / len(record.value)
    precision = weight / pooled
    starts = max(smoother.volume + smoother.starts * math.log(precision) / 2, 0)
    misfit = float(np.sum(calibration.counts * logs)) / 2 + UNSETTLED * (not fit.converged)

    slopes = fit.jacobian / parameters.chain(fit.vector) * math.sqrt(precision)
    values = parameters.natural(fit.vector)
    # A value within its own error of zero is judged at the size of that error.
    errors = np.nan_to_num(1 / np.linalg.norm(slopes, axis=0), posinf=0)
    errors = errors.clip(max=1e3 * np.abs(values))
    scales = np.hypot(values, errors)
    root, cost = _constants_prior(fit, values, scales, positive)
    triangle = triangle_of(np.vstack([np.nan_to_num(slopes @ root), np.eye(root.shape[1])]))
    cost += starts + float(np.log(np.abs(triangle.diagonal())).sum())
    cost += made_ties(fit.model)
    options = possible_ties(fit.model) if len(fit.values) == 1 else {}
    if not options:
        return Evidence(misfit, cost, {})
    posterior = root @ np.linalg.inv(triangle)
    names = [list(fit.model.constants)[k] for k in parameters.constant]
    widths = np.linalg.norm(root, axis=1)
    untied, ties = accept_ties(options, names, values, posterior @ posterior.T, widths)
    return Evidence(misfit, cost + untied, ties)


def size_cost(sizes: Array, rate: Array | float) -> Array:
    """The cost of the terms' sizes (last axis) in an equation whose rate has the size `rate`."""
    logs, count = np.log(sizes + 1e-300) - np.log(rate + 1e-300), sizes.shape[-1]
    level = logs.sum(-1) / max(count, 1)
    apart = ((logs - level[..., None]) ** 2).sum(-1) / SIZE_SPREAD**2
    return np.asarray((apart + count * level**2 / (SIZE_SPREAD**2 + count * LEVEL_SPREAD**2)) / 2)


def sign_costs(leaks: Array, losses: Array) -> Array:
    """Either sign is as likely, except for a term that `leaks`: it could drive a state negative."""
    return np.asarray(-np.log(np.where(leaks, np.where(losses, LEAK, 1 - LEAK), 0.5)))


def _constants_prior(
    fit: Fit, values: Array, scales: Array, positive: Collection[str]
) -> tuple[Array, float]:
    """A root of the parameters' prior covariance, and what their signs and sizes cost."""
    model, parameters = fit.model, fit.parameters
    problem = RateProblem(model, parameters, fit.points, np.zeros(0))
    rates = np.nan_to_num(problem.rates(fit.vector), posinf=0, neginf=0)
    sizes, states = _rms(rates), np.array(problem.states, dtype=object)
    widths = INNER_SPREAD * scales
    levels, cost = np.zeros((len(values), len(model.states))), 0.0
    led: dict[str, list[tuple[float, bool, bool, bool]]] = {}
    seen: set[int] = set()
    for flow, constant, is_lead, slope in problem.slopes(fit.vector):
        own, (process, state) = parameters.constant == constant, problem.flows[flow]
        if constant in seen or not own.any():
            continue
        seen.add(constant)
        if is_lead:
            widths[own] = SIZE_SPREAD * scales[own]
            levels[own, model.states.index(state)] = LEVEL_SPREAD * np.copysign(scales, values)[own]
            leaks = state in positive and not process.law.shape.vanishes_with(state)
            size = float(_rms(np.nan_to_num(slope, posinf=0, neginf=0)) * scales[own].mean())
            led.setdefault(state, []).append(
                (size, leaks, rates[flow].sum() < 0, parameters.log[own][0])
            )
        elif not parameters.log[own][0] and 0 < (change := _rms(slope)) < np.inf:
            widths[own] = INNER_SPREAD * sizes[flow] / change
    for state, terms in led.items():
        own_sizes, leaking, losses, signless = map(np.array, zip(*terms, strict=True))
        cost += float(size_cost(own_sizes, _rms(rates[states == state].sum(0))))
        cost += float(sign_costs(leaking, losses) @ ~signless)
    return np.hstack([np.diag(widths), levels]), cost


def _rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=-1)))
