"""The one score: a fit's negative log evidence, in nats. Lower is better."""

from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array, Indices, triangle_of
from dolq_engine.discovery.prior import INNER_SPREAD, SIZE_SPREAD, Prior, size_cost
from dolq_engine.discovery.ties import Tie, accept_ties, possible_ties
from dolq_engine.fitting.shooting import Fit

# A fit that has not settled on a trajectory is better than its model deserves.
UNSETTLED = 8.0


@dataclass(frozen=True, eq=False)
class Score:
    """`misfit` is paid for the errors, `structure` for the shapes and `constants` for their values.

    `ties` are worth `refund`. `widths` are the standard deviations of the free parameters' priors,
    and `slopes` the derivatives of the standardised residuals by each, in units of its width.
    """

    misfit: float
    structure: float
    constants: float
    refund: float
    ties: list[Tie]
    slopes: Array
    widths: Array

    @property
    def total(self) -> float:
        return self.misfit + self.structure + self.constants - self.refund


def posterior(slopes: Array, widths: Array) -> tuple[Array, float]:
    """The parameters' covariance, and the nats by which the data have narrowed their priors."""
    triangle = triangle_of(np.vstack([slopes, np.eye(len(widths))]))
    root = widths[:, None] * np.linalg.inv(triangle)
    return root @ root.T, float(np.log(np.abs(triangle.diagonal())).sum())


def score(fit: Fit, prior: Prior, effective: float, counts: Indices, floor: float) -> Score:
    """Laplace's approximation. Of the states' `counts` of values, `effective` are independent."""
    candidate, parameters = fit.candidate, fit.problem.parameters
    level, count = fit.misfit + floor, counts.sum()
    derivatives = fit.problem.derivatives(fit.solution)
    firsts = [at.start for at in candidate.slots]
    parts = derivatives[firsts] * candidate.values[firsts, None]
    sizes = _size(parts)
    constants = 0.0
    structure = prior.structure(candidate.terms)
    for state in candidate.states:
        own = [k for k, term in enumerate(candidate.terms) if term.state == state]
        constants += float(size_cost(sizes[own], _size(parts[own].sum(0))))
        leaks = prior.leaks(state, [candidate.terms[k].shape for k in own])
        structure += float(leaks @ (parts[own].sum(1) < 0))
    term_sizes = np.repeat(sizes, [len(term.constants) for term in candidate.terms])
    spreads = np.where(parameters.is_coefficient, SIZE_SPREAD, INNER_SPREAD)
    slot_widths = np.nan_to_num(spreads * term_sizes / _size(derivatives), posinf=0)
    widths = np.zeros(len(fit.solution))
    rows, slots = np.nonzero(parameters.free)
    widths[parameters.index[rows, slots]] = (slot_widths / np.abs(parameters.factor))[slots]
    jacobian = np.nan_to_num(fit.problem.jacobian(fit.solution))
    slopes = jacobian * widths * np.sqrt(effective / count / level)
    covariance, narrowing = posterior(slopes, widths)
    constants += narrowing
    ties, refund = _ties(fit, slot_widths, covariance)
    # Each state's noise has a scale of its own, so a state that fits well cannot hide another.
    levels = fit.misfits[counts > 0] / counts[counts > 0] + floor
    misfit = counts[counts > 0] @ np.log(levels) / 2 * effective / count + fit.linearization.volume
    misfit += UNSETTLED * (not fit.converged)
    return Score(float(misfit), structure, constants, refund, ties, slopes, widths)


def _ties(fit: Fit, widths: Array, covariance: Array) -> tuple[list[Tie], float]:
    parameters, values = fit.problem.parameters, fit.candidate.values
    if len(parameters.index) > 1:
        return [], 0.0
    free = parameters.free[0]
    ties = [
        t
        for t in possible_ties(fit.candidate)
        if free[t.slot] and (t.other is None or free[t.other])
    ]
    slots = np.zeros((len(ties), len(values)))
    for row, tie in zip(slots, ties, strict=True):
        row[tie.slot] = 1
        if tie.other is not None:
            row[tie.other] = -tie.value
    gaps = slots @ values - [tie.value * (tie.other is None) for tie in ties]
    moves = (parameters.index[0, :, None] == np.arange(len(covariance))) * parameters.factor[
        :, None
    ]
    return accept_ties(ties, slots @ moves, gaps, widths[[tie.slot for tie in ties]], covariance)


def _size(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=-1)))
