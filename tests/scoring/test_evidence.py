"""Laplace's approximation against a sum over a grid, for models that have closed forms."""

import numpy as np
import pytest
from dolq_plugins.casadi import Casadi
from dolq_plugins.hybrid import Hybrid
from scipy.optimize import least_squares
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from dolq_engine.api import Context, Dataset, Experiment, Variable
from dolq_engine.inference.linearization import START_SPREAD
from dolq_engine.inference.objective import Fitter
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.scoring.adequacy import Calibration
from dolq_engine.scoring.evidence import LEVEL_SPREAD, SIZE_SPREAD, evidence
from dolq_engine.testing import candidate

T = np.linspace(0, 5, 41)
# The powers of x in the rate, and the solution from the start `a` with their coefficients.
SOLUTIONS = {
    (1,): lambda k, a: a * np.exp(k * T),
    (0, 1): lambda c, k, a: (a + c / k) * np.exp(k * T) - c / k,
    (2, 1): lambda q, k, a: 1 / ((1 / a + q / k) * np.exp(-k * T) - q / k),
}


def by_laplace(x, powers, guess):
    experiment = Experiment("", T, x[:, None], np.empty((len(T), 0)))
    context = Context(Dataset(Variable("t"), (Variable("x"),), (), (experiment,)), Casadi())
    smooth = Smooth(Record.of(context.data, context.timing))
    calibration = Calibration.of(smooth, "equal")
    fitter = Fitter(lambda p: Hybrid().minimize(p, context), Casadi().advance, context.rng)
    model = candidate({"x": " + ".join(f"{c}*x**{n}" for c, n in zip(guess, powers, strict=False))})
    with np.errstate(all="ignore"):
        fit = fitter.fit(model, smooth, calibration.weights, final=True)
        return evidence(fit, calibration).total


def by_summing(x, powers, guess):
    """The noise has the prior 1/σ, which leaves the sum of squares to the power of -n/2."""
    solution = SOLUTIONS[powers]
    best = least_squares(lambda p: solution(*p) - x, guess)
    root = np.linalg.cholesky(np.linalg.inv(best.jac.T @ best.jac) * 2 * best.cost / len(x))
    axes = [np.linspace(-7, 7, count) for count in (300, 15, 15)[: len(guess)]]
    grid = best.x + np.stack(np.meshgrid(*axes), -1).reshape(-1, len(guess)) @ root.T
    cell = np.linalg.det(root) * np.prod([axis[1] - axis[0] for axis in axes])
    squares = np.sum((solution(*grid.T[..., None]) - x) ** 2, axis=1)

    path, coefficients = solution(*best.x), grid[:, :-1]
    shapes = path[:, None] ** np.array(powers)
    sizes = np.abs(coefficients) * rms(shapes) / rms(shapes @ best.x[:-1])
    spread = SIZE_SPREAD**2 * np.eye(len(powers)) + LEVEL_SPREAD**2
    log_prior = multivariate_normal(cov=spread).logpdf(np.log(sizes))
    log_prior -= np.log(2 * np.abs(coefficients)).sum(1)  # from a log size to a signed value
    log_prior += norm(best.x[-1], START_SPREAD * rms(path)).logpdf(grid[:, -1])
    return -logsumexp(log_prior - len(x) / 2 * np.log(squares), b=cell)


def rms(values):
    return np.sqrt(np.mean(values**2, axis=0))


def excess(powers, extra, noise, seed):
    """By how many nats the approximation overcharges for a term beside the linear one."""
    x = SOLUTIONS[powers](extra, -0.6, 3) + np.random.default_rng(seed).normal(0, noise, len(T))
    laplace, summed = (
        method(x, powers, [extra or 1e-3, -0.6, 3]) - method(x, (1,), [-0.6, 3])
        for method in (by_laplace, by_summing)
    )
    return laplace - summed


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.003, 0.05])
@pytest.mark.parametrize(("powers", "extra"), [((0, 1), 0.02), ((0, 1), 0.2), ((2, 1), -0.1)])
def test_the_evidence_for_a_term_that_is_there(powers, extra, noise, seed):
    assert abs(excess(powers, extra, noise, seed)) < 0.5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.003, 0.05])
@pytest.mark.parametrize("powers", [(0, 1), (2, 1)])
def test_a_term_that_is_not_there_is_never_flattered(powers, noise, seed):
    """Near zero its posterior is far from normal, and the approximation errs on the harsh side."""
    assert -0.5 < excess(powers, 0, noise, seed) < 3


@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_the_evidence_for_a_term_is_the_same_in_any_unit(unit):
    x = SOLUTIONS[0, 1](0.1, -0.6, 3) + np.random.default_rng(0).normal(0, 0.03, len(T))
    gaps = [
        by_laplace(u * x, (0, 1), [0.1 * u, -0.6]) - by_laplace(u * x, (1,), [-0.6])
        for u in (1, unit)
    ]
    assert gaps[1] == pytest.approx(gaps[0], abs=0.01)
