"""Simulations against closed forms and SciPy's own solvers."""

from math import factorial

import numpy as np
import pytest
from dolq_plugins.casadi import Casadi
from dolq_plugins.scipy import Scipy
from scipy import signal
from scipy.integrate import solve_ivp

from dolq_engine.model.reading import read_model
from dolq_engine.simulation.course import Course
from dolq_engine.simulation.signals import Signal
from dolq_engine.simulation.trajectory import simulate

# On these, LSODA runs out of steps at a simulation's tolerance.
default_only = pytest.mark.parametrize("run", [Casadi()], ids=["casadi"], indirect=True)


@pytest.fixture(params=[Casadi(), Scipy()], ids=["casadi", "scipy"])
def run(request):
    def run(text, start, times, u=None, doses=None, origin=None):
        model, times = read_model(text.split("\n"), ["u"], ["dose"]), np.array(times, float)
        when, amounts = np.array(list((doses or {}).items()), float).reshape(-1, 2).T
        course = Course({"u": u} if u else {}, when, {"dose": amounts})
        origin = times[0] if origin is None else origin
        return simulate(model, request.param.advance, course, origin, np.array(start), times)

    return run


def test_a_chain_and_what_is_measured_of_it(run):
    t = np.linspace(0, 10, 37)
    found = run("A -> B; 0.7*A\nB -> ; 0.2*B\nseen := (A + B)/2", [3, 0], t)
    a, b = 3 * np.exp(-0.7 * t), 3 * 0.7 / 0.5 * (np.exp(-0.2 * t) - np.exp(-0.7 * t))
    assert found["B"] == pytest.approx(b, rel=1e-8)
    assert found["seen"] == pytest.approx((a + b) / 2, rel=1e-8)


def test_the_start_may_precede_the_first_time(run):
    assert run("x' = -x", [1], [2, 3], origin=-1)["x"] == pytest.approx(np.exp([-3, -4]), rel=1e-8)


def test_a_measurement_is_taken_before_the_dose_of_its_row(run):
    doses, t = {0: 10, 2: 4, 3.3: 6, 8: 1, 20: 9}, np.arange(9.0)
    exact = sum(dose / 2 * np.exp(-0.4 * (t - at)) * (t > at) for at, dose in doses.items())
    found = run("C -> ; 0.4*C\nC += dose/2", [0], t, doses=doses)
    assert found["C"] == pytest.approx(exact, rel=1e-8)


def test_a_repeated_time_shows_both_sides_of_a_dose(run):
    found = run("x' = 1\nx -= dose*x", [0], [0, 2, 2, 4, 4], doses={2: 0.5, 4: 1})
    assert found["x"] == pytest.approx([0, 2, 1, 3, 0])


@pytest.mark.parametrize(("kind", "expected"), [("held", [1, 3, 7, 11]), ("linear", [1, 4, 7, 8])])
def test_inputs_are_held_or_interpolated(run, kind, expected):
    u = Signal.of(np.array([0, 1, 3.0]), np.array([2, 4, 0.0]), kind)
    assert run("x' = u", [1], [0, 1, 2, 3], u)["x"] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["linear", "smooth"])
def test_two_inputs_at_one_time_are_a_step(run, kind):
    u = Signal.of(np.array([0, 1, 1, 3.0]), np.array([0, 2, 5, 5.0]), kind)
    assert run("x' = u", [0], [0, 1, 3], u)["x"] == pytest.approx([0, 1, 11])


def test_a_smooth_input_follows_a_cubic_exactly(run):
    knots, t = np.array([0, 0.5, 1.2, 2, 3]), np.linspace(0, 3, 11)
    found = run("x' = u**2", [0], t, Signal.of(knots, knots**3, "smooth"))
    assert found["x"] == pytest.approx(t**7 / 7, rel=1e-7)


def test_a_delayed_input_has_its_first_value_before_the_record(run):
    u, t = Signal.of(np.array([0, 2.0]), np.array([1, 3.0]), "held"), np.linspace(0, 8, 17)
    exact = 1 - np.exp(-t) + 2 * (1 - np.exp(3.3 - t)) * (t > 3.3)
    assert run("x' = u(t - 1.3) - x", [0], t, u)["x"] == pytest.approx(exact, rel=1e-8)


def delayed_decay(t, lag):
    """Of x' = -x(t - lag), with x = 1 until t = 0, by the method of steps."""
    parts = (np.maximum(t - (k - 1) * lag, 0) ** k * (-1) ** k / factorial(k) for k in range(20))
    return sum(parts)


@pytest.mark.parametrize("lag", [0.3, 1, 1.7])
def test_a_delayed_state(run, lag):
    t = np.linspace(0, 5, 24)
    assert run(f"x' = -x(t - {lag})", [1], t)["x"] == pytest.approx(delayed_decay(t, lag), abs=1e-6)


def test_a_dose_reaches_a_delayed_state_one_lag_later(run):
    t = np.linspace(0, 4, 17)
    found = run("x' = 0\ny' = x(t - 1.1)\nx += dose", [0, 0], t, doses={0.6: 2})
    assert found["y"] == pytest.approx(2 * np.maximum(t - 1.7, 0), abs=1e-8)


@default_only
def test_robertsons_stiff_reactions_over_nine_decades(run):
    def rates(t, state):
        a, b, c = state
        return [1e4 * b * c - 0.04 * a, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2]

    t = np.append(0, np.geomspace(1e-4, 1e5, 28))
    exact = solve_ivp(rates, t[[0, -1]], [1, 0, 0], "Radau", t, rtol=1e-9, atol=1e-18).y
    text = "A -> B; 0.04*A\n2 B -> B + C; 3e7*B**2\nB + C -> A + C; 1e4*B*C"
    found = run(text, [1, 0, 0], t)
    assert np.array([found[x] for x in "ABC"]) == pytest.approx(exact, rel=1e-6, abs=1e-15)


@default_only
def test_a_relaxation_oscillator_through_three_jumps(run):
    def rates(t, state):
        x, v = state
        return [v, 1000 * (1 - x**2) * v - x]

    t = np.linspace(0, 3000, 7)
    exact = solve_ivp(rates, (0, 3000), [2, 0], "LSODA", t, rtol=1e-11, atol=1e-13).y[0]
    assert run("x'' = 1000*(1 - x**2)*x' - x", [2, 0], t)["x"] == pytest.approx(exact, rel=1e-6)


@default_only
def test_three_hundred_periods_keep_their_phase(run):
    t = np.linspace(0, 600 * np.pi, 5000)
    assert run("x'' = -x", [1, 0], t)["x"] == pytest.approx(np.cos(t), abs=1e-6)


@pytest.mark.parametrize("rate", [0.5, 0], ids=["forgets its start", "never forgets"])
def test_a_long_record_whose_input_changes_at_every_row(run, rate):
    t, drive = np.arange(1200) / 10, np.random.default_rng(0).normal(size=1200)
    kept, gain = np.exp(-rate / 10), -np.expm1(-rate / 10) / rate if rate else 0.1
    exact = signal.lfilter([0, gain], [1, -kept], drive, zi=[2])[0]
    found = run(f"x' = u - {rate}*x", [2], t, Signal.of(t, drive, "held"))
    assert found["x"] == pytest.approx(exact, abs=1e-7)


def test_a_simulation_is_missing_from_where_it_fails(run):
    t = np.linspace(0, 2, 200)
    path = run("x' = x**2", [1], t)["x"]
    assert path[t < 0.99] == pytest.approx(1 / (1 - t[t < 0.99]), rel=1e-7)
    assert np.isnan(path[t > 1]).all()


@default_only
def test_a_step_whose_error_overflows_is_not_taken(run):
    def rates(t, x):
        return [x[1], (1 - x[0] ** 2) * x[1] - x[0]]

    t = np.linspace(0, 1500, 2000)
    found = run("x' = y\ny' = (1 - x^2)*y - x", [2, 0], t)
    true = solve_ivp(rates, t[[0, -1]], [2, 0], "DOP853", t, rtol=1e-9, atol=1e-9).y[0]
    assert found["x"] == pytest.approx(true, abs=1e-3)
