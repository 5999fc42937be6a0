import numpy as np
import pytest
from dolq_plugins.bfgs import Bfgs
from dolq_plugins.casadi import Casadi
from dolq_plugins.hybrid import Hybrid
from dolq_plugins.scipy import Scipy
from scipy.optimize import least_squares

from dolq_engine.api import Candidate, Context
from dolq_engine.fitting.noise import Noise
from dolq_engine.fitting.series import Series
from dolq_engine.fitting.shooting import Shooting
from dolq_engine.fitting.simulation import simulate
from dolq_engine.fitting.smoothing import smooth
from dolq_engine.model.reading import parse_system, parse_terms


def shoot(data, equations, sigma, optimizer=Hybrid, integrator=Casadi):
    series, size = Series.of(data), len(data.states)
    noise = Noise(np.full(size, sigma), np.zeros(size))
    path = smooth(series, noise)
    terms = [t for s, text in equations.items() for t in parse_terms(text, s, data.variables)]
    shooting = Shooting(series, noise, path, optimizer(), Context(data, integrator()))
    return shooting.fit(Candidate.of(data.state_names, terms), path.rows)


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
    assert fit.candidate.values == pytest.approx(expected.x[:4], rel=2e-3)
    assert fit.misfit * seen.sum() * 0.1**2 == pytest.approx(2 * expected.cost, rel=2e-3)


def test_chaos_is_fitted_far_beyond_its_horizon(measure, dataset):
    def lorenz(t, x, y, z):
        return [10 * (y - x), 28 * x - y - x * z, x * y - 2.5 * z]

    times, states = measure(lorenz, [2, 8, 12], 25, rows=500)
    states += 0.05 * np.random.default_rng(0).standard_normal(states.shape)
    start = {"x": "9*y - 9*x", "y": "25*x - y - x*z", "z": "x*y - 3*z"}

    fit = shoot(dataset(times, states), start, 0.05)

    assert fit.candidate.values == pytest.approx([-10, 10, 28, -1, -1, 1, -2.5], rel=0.02)


def test_a_model_that_blows_up_gives_no_fit(measure, dataset):
    data = dataset(*measure(lambda t, x: [-0.1 * x], [5], 20, rows=50))
    assert shoot(data, {"x": "40*x**3"}, 0.1) is None


@pytest.mark.parametrize("integrator", [Casadi(), Scipy()])
@pytest.mark.parametrize("hold", [True, False])
def test_inputs_are_held_or_interpolated(integrator, hold):
    times, drive = np.array([0, 1, 3.0]), np.array([2, 4, 0.0])
    path = simulate(parse_system({"x": "u"}, ["u"]), integrator, [1.0], times, {"u": drive}, hold)
    assert path[:, 0] == pytest.approx([1, 3, 11] if hold else [1, 4, 8])


def test_a_simulation_is_missing_from_where_it_fails():
    times = np.linspace(0, 2, 200)
    path = simulate(parse_system({"x": "x**2"}), Casadi(), [1.0], times)[:, 0]
    assert path[times < 0.99] == pytest.approx(1 / (1 - times[times < 0.99]), rel=1e-7)
    assert np.isnan(path[times > 1]).all()
