"""The CasADi plugin on hops that explicit steps cannot finish."""

import time
from dataclasses import replace

import casadi
import numpy as np
import pytest
from dolq_plugins.casadi import Casadi
from dolq_plugins.casadi.steps import rosenbrock
from scipy.integrate import solve_ivp

from dolq_engine.api import Hops
from dolq_engine.testing import candidate


def hops(equations, start, spans, tolerance=1e-8):
    model, count = candidate(equations), len(spans)
    starts, values = np.tile([0.0, *start], (count, 1)), np.tile(model.values, (count, 1))
    slopes, floors = np.empty((count, 0)), np.full(len(start), 1e-6)
    variables = ("t", *equations)
    return Hops(model, variables, starts, np.array(spans), slopes, values, tolerance, floors)


@pytest.mark.parametrize("rate", [1e4, 1e6, 1e9])
@pytest.mark.parametrize("tolerance", [1e-5, 1e-9])
def test_a_fast_state_follows_a_slow_forcing(rate, tolerance):
    """Prothero and Robinson's problem, whose solution is cos(t) after a brief transient."""
    spans = [0.1, 1, 4.0]
    problem = hops({"x": f"{rate}*(cos(t) - x) - sin(t)"}, [3], spans, tolerance)
    assert Casadi().advance(problem)[:, 0] == pytest.approx(np.cos(spans), rel=30 * tolerance)


def test_a_relaxation_oscillator_through_its_jump():
    def rates(t, state):
        x, v = state
        return [v, 1000 * (1 - x**2) * v - x]

    spans = [10, 500, 1000.0]
    exact = solve_ivp(rates, (0, 1000), [2, 0], "LSODA", spans, rtol=1e-11, atol=1e-13).y.T
    problem = hops({"x": "v", "v": "1000*(1 - x**2)*v - x"}, [2, 0], spans, 1e-6)
    assert Casadi().advance(problem) == pytest.approx(exact, rel=1e-5)


def test_stiff_and_gentle_hops_share_a_call():
    rates = np.geomspace(0.5, 5e9, 40)
    problem = hops({"x": "y - x", "y": "-y"}, [0, 1], np.ones(40))
    problem = replace(problem, values=np.column_stack([-rates, rates, -np.ones(40)]))
    exact = rates / (rates - 1) * (np.exp(-1) - np.exp(-rates))
    assert Casadi().advance(problem)[:, 0] == pytest.approx(exact, rel=1e-6)


def test_an_implicit_step_has_order_four():
    """From t = 1, on x' = -t*x**2, whose solution is 2/(1 + t**2)."""
    x, t, h = (casadi.SX.sym(name) for name in "xth")
    end = rosenbrock(lambda x, t: -t * x**2, x, t, h, casadi.SX(1))[0]
    step = casadi.Function("step", [x, t, h], [end])
    coarse, fine = (float(step(1, 1, h)) - 2 / (1 + (1 + h) ** 2) for h in (0.02, 0.01))
    assert np.log2(coarse / fine) == pytest.approx(5, abs=0.2)


def test_it_is_the_implicit_steps_that_get_there():
    problem = hops({"x": "1e6*(cos(t) - x)"}, [3], [1.0])
    assert np.isfinite(Casadi().advance(problem)).all()
    assert np.isnan(Casadi(stiff_steps=1).advance(problem)).all()


def test_nothing_is_integrated_after_the_deadline():
    problem = hops({"x": "1e6*(cos(t) - x)"}, [3], [1.0])
    assert np.isnan(Casadi().advance(replace(problem, deadline=time.monotonic() - 1))).all()
