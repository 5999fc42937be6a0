import numpy as np
import pytest
from dolq_plugins.bfgs import Bfgs
from dolq_plugins.casadi import Casadi
from dolq_plugins.hybrid import Hybrid
from dolq_plugins.scipy import Scipy
from scipy.optimize import least_squares

from dolq_engine.api import Candidate, Context
from dolq_engine.inference.noise import Noise, Weights
from dolq_engine.inference.objective import Fitter
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.simulation.course import Timing


def shoot(data, equations, sigma, optimizer=Hybrid, integrator=Casadi):
    smooth, size = Smooth(Record.of(data, Timing())), len(data.states)
    weights = Weights.of(
        Noise(np.full(size, sigma), np.zeros(size)), smooth.record, smooth.expected
    )
    context = Context(data, integrator())
    terms = [term for state, text in equations.items() for term in context.parse(text, state)]
    fitter = Fitter(
        lambda problem: optimizer().minimize(problem, context), integrator().advance, context.rng
    )
    with np.errstate(all="ignore"):
        return fitter.fit(Candidate.of(data.state_names, terms), smooth, weights)


@pytest.mark.parametrize("plugins", [(Hybrid, Casadi), (Bfgs, Casadi), (Hybrid, Scipy)])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_the_fit_is_the_least_squares_trajectory(measure, dataset, plugins, missing):
    def trajectory(p):
        rates = lambda t, x, y: [p[0] * x + p[1] * x * y, p[2] * x * y + p[3] * y]  # noqa: E731
        return measure(rates, p[4:], 12, rows=60)

    rng, truth = np.random.default_rng(1), [1.0, -0.5, 0.3, -0.8, 4.0, 1.0]
    times, states = trajectory(truth)
    states = states + 0.1 * rng.standard_normal(states.shape)
    states[rng.random(states.shape) < missing] = np.nan
    seen = np.isfinite(states)
    expected = least_squares(lambda p: (trajectory(p)[1] - states)[seen], truth, diff_step=1e-6)

    start = {"x": "0.8*x - 0.4*x*y", "y": "0.4*x*y - y"}
    fit = shoot(dataset(times, states), start, 0.1, *plugins)

    assert fit.converged
    assert fit.model.values == pytest.approx(expected.x[:4], rel=2e-3)
    assert fit.misfit * seen.sum() * 0.1**2 == pytest.approx(2 * expected.cost, rel=2e-3)


def test_chaos_is_fitted_far_beyond_its_horizon(measure, dataset):
    def lorenz(t, x, y, z):
        return [10 * (y - x), 28 * x - y - x * z, x * y - 2.5 * z]

    times, states = measure(lorenz, [2, 8, 12], 25, rows=500)
    states += 0.05 * np.random.default_rng(0).standard_normal(states.shape)
    start = {"x": "9*y - 9*x", "y": "25*x - y - x*z", "z": "x*y - 3*z"}

    fit = shoot(dataset(times, states), start, 0.05)

    assert fit.model.values == pytest.approx([-10, 10, 28, -1, -1, 1, -2.5], rel=0.02)


def test_a_model_that_blows_up_gives_no_fit(measure, dataset):
    data = dataset(*measure(lambda t, x: [-0.1 * x], [5], 20, rows=50))
    assert shoot(data, {"x": "40*x**3"}, 0.1) is None
