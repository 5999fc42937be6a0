"""What an optimizer is given: residuals against closed forms, and their Jacobian."""

from dataclasses import replace
from math import factorial

import numpy as np
import pytest
from dolq_plugins.casadi import Casadi

from dolq_engine.api import Dataset, Experiment, Objective, Variable
from dolq_engine.inference.noise import Noise, Weights
from dolq_engine.inference.objective import EFFORT, Fitter
from dolq_engine.inference.parameters import Parameters
from dolq_engine.inference.rates import RateProblem
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.model.reading import read_model
from dolq_engine.simulation.course import Timing

T = np.linspace(0, 6, 25)
SIGMA = 1e-3
STEP, DOSES = 1.0 * (T >= 1), np.where((T == 1) | (T == 3), 2.0, np.nan)


def delayed_decay(k, lag):
    return sum(np.maximum(T - (n - 1) * lag, 0) ** n * (-k) ** n / factorial(n) for n in range(9))


# The statements, the true constants, and x at the times T as a function of those.
CASES = {
    "linear": ("x' = c - k*x", {"c": 0.3, "k": 0.6}, lambda c, k: c / k + 2 * np.exp(-k * T)),
    "power": (
        "x' = -k*x**n",
        {"k": 0.6, "n": 1.5},
        lambda k, n: (1 + (n - 1) * k * T) ** (1 / (1 - n)),
    ),
    "second order": ("x'' = -k*x", {"k": 1.4}, lambda k: 2 * np.cos(np.sqrt(k) * T)),
    "observed": (
        "A -> B; k*A\nx := B/V + 1\nA(0) = 3\nB(0) = 0",
        {"k": 0.6, "V": 2.0},
        lambda k, V: 3 * (1 - np.exp(-k * T)) / V + 1,
    ),
    "start": ("x' = -k*x\nx(0) = c", {"k": 0.6, "c": 2.0}, lambda k, c: c * np.exp(-k * T)),
    "doses": (
        "x -> ; k*x\nx += dose/V\nx(0) = 1",
        {"k": 0.6, "V": 1.5},
        lambda k, V: np.exp(-k * T) + sum(2 / V * np.exp(k * (at - T)) * (at < T) for at in (1, 3)),
    ),
    "delayed input": (
        "x' = k*u(t - lag)\nx(0) = 1",
        {"k": 0.6, "lag": 1.1},
        lambda k, lag: 1 + k * np.maximum(T - 1 - lag, 0),
    ),
    "switch": (
        "x' = k*sign(t - at)\nx(0) = 3",
        {"k": 0.6, "at": 2.1},
        lambda k, at: 3 + k * (np.abs(T - at) - at),
    ),
    "delayed state": ("x' = -k*x(t - lag)\nx(0) = 1", {"k": 0.6, "lag": 1.1}, delayed_decay),
}
# The past of a state is a spline through the rows, and the derivative by it is interpolated.
# Across a switch, the integrator's error shows in the differences.
ROUGH = {"delayed state": 0.02, "switch": 0.01}


def fit(name, minimize, log=False):
    text, truth, solution = CASES[name]
    model = read_model(text.split("\n"), ["u"], ["dose"])
    model = model.with_values((model.named | truth).values())
    model = model.with_constants(lambda c: replace(c, log=log and not c.fixed))
    x = solution(**truth) + SIGMA * np.random.default_rng(0).standard_normal(len(T))
    doses = DOSES[:, None] if model.jumps else np.full((len(T), 1), np.nan)
    experiment = Experiment("", T, x[:, None], STEP[:, None], doses)
    data = Dataset(
        Variable("t"), (Variable("x"),), (Variable("u"),), (experiment,), doses=(Variable("dose"),)
    )
    smooth = Smooth(Record.of(data, Timing(), model.origin))
    weights = Weights.of(Noise(np.array([SIGMA]), np.zeros(1)), smooth.record, x)
    fitter = Fitter(minimize, Casadi().advance, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        return fitter.fit(model, smooth, weights)


def objective(name, log=False):
    given = []
    fit(name, lambda problem: given.append(problem) or problem.start, log)
    [problem] = given
    assert isinstance(problem, Objective)
    return problem


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("log", [False, True], ids=["plain", "log scale"])
@pytest.mark.parametrize("name", CASES)
def test_the_jacobian_is_the_derivative_of_the_residuals(name, log):
    problem = objective(name, log)
    at, step = problem.start, 1e-3
    moves = step * np.eye(len(at))
    expected = np.column_stack(
        [(problem.residuals(at + x) - problem.residuals(at - x)) / (2 * step) for x in moves]
    )
    errors = np.linalg.norm(problem.jacobian(at) - expected, axis=0)
    assert (errors / np.linalg.norm(expected, axis=0)).max() < ROUGH.get(name, 3e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [name for name in CASES if "x(0)" in CASES[name][0]] + ["observed"]
)
def test_the_residuals_are_the_errors_of_the_trajectory_over_the_noise(name):
    (_, truth, solution), problem = CASES[name], objective(name)
    other = {key: 1.2 * value for key, value in truth.items()}
    expected = solution(**other) - solution(**truth)
    change = problem.residuals(1.2 * problem.start) - problem.residuals(problem.start)
    assert change * SIGMA == pytest.approx(expected, abs=1e-3 if name == "delayed state" else 5e-5)


def test_an_optimizer_that_does_nothing_gets_no_help():
    found = fit("linear", lambda problem: 1.2 * problem.start)
    assert found.model.named == pytest.approx({"c": 0.36, "k": 0.72})
    assert found.misfit > 100


def test_an_optimizer_that_never_stops_is_stopped_and_its_best_values_count():
    def endless(problem):
        for number in range(EFFORT["rank"] + 1):
            problem.step(problem.start * (1 + number / 1000))
        pytest.fail("its effort was not bounded")

    assert fit("linear", endless).model.named == pytest.approx({"c": 0.3, "k": 0.6}, rel=0.01)


def test_parallel_processes_have_the_impact_of_their_sum():
    points = {"a": np.linspace(1, 2, 9)}
    model = read_model(["a -> ; k*a", "a -> ; q*a"]).with_values([1.0, 2.0])
    problem = RateProblem(model, Parameters(model), points, points["a"], lambda _, flows: flows)
    problem.aim(0.1 * points["a"])
    assert list(problem.impacts(problem.start, 0).values()) == [pytest.approx(31**2)]
