"""For each role, a plugin from outside takes the place of the shipped one and does the work."""

from pathlib import Path

import pytest
import sympy
from dolq_plugins.hybrid import Hybrid

import dolq_engine

OUTSIDE = """
import numpy as np
from scipy.optimize import least_squares
from dolq_engine.api import Evaluator, Finding, Integrator, Optimizer, hookimpl

class Trusting(Optimizer):
    def minimize(self, problem, context):
        def residuals(values):
            return np.nan_to_num(problem.residuals(values), nan=1e6)
        return least_squares(residuals, problem.start, max_nfev=20).x

class Hasty(Integrator):
    '''Runge-Kutta steps on a clock that runs a quarter too fast.'''

    def advance(self, hops):
        def rates(t, x):
            point = dict(zip(hops.variables, [t, *x]))
            return np.array([rate + 0 * t for rate in hops.candidate.rates(point, hops.values.T)])
        t, x, h = hops.starts[:, 0], hops.starts[:, 1:].T, 1.25 * hops.spans / 4
        for _ in range(4):
            a = rates(t, x)
            b = rates(t + h / 2, x + h / 2 * a)
            c = rates(t + h / 2, x + h / 2 * b)
            t, x = t + h, x + h / 6 * (a + 2 * b + 2 * c + rates(t + h, x + h * c))
        return x.T

class NoLinear(Evaluator):
    def evaluate(self, candidate, context):
        [linear] = context.parse("x", "x")
        return [Finding(t, "remove", "no") for t in candidate.terms if t.id == linear.id]

@hookimpl
def dolq_optimizers():
    return {"trusting": Trusting}

@hookimpl
def dolq_integrators():
    return {"hasty": Hasty}

@hookimpl
def dolq_evaluators():
    return {"no-linear": NoLinear}
"""


def discover(**settings):
    Path("outside.py").write_text(OUTSIDE)
    plugins = ["outside.py", "few.py", "paid.py"]
    return dolq_engine.discover(
        "decay.csv", plugin=plugins, order=1, **{"proposer": "few"} | settings
    )


def slope(result):
    """The data decay at the rate 0.5."""
    return float(sympy.sympify(result.answer.equations["x"]) / sympy.Symbol("x"))


def test_proposer():
    result = discover(few={"terms": "tanh(x)"})
    assert [(term.origin, term.shape) for term in result.answer.terms] == [("few", "tanh(x)")]


def test_optimizer(monkeypatch):
    monkeypatch.setattr(Hybrid, "minimize", lambda *_: pytest.fail("the shipped one was used"))
    assert slope(discover(optimizer="trusting")) == pytest.approx(-0.5, rel=0.01)


def test_integrator():
    assert slope(discover(integrator="hasty", few={"terms": "x"})) == pytest.approx(-0.4, rel=0.01)


def test_evaluator():
    shapes = [
        [term.shape for term in discover(evaluator=chosen).answer.terms]
        for chosen in ([], ["no-linear"])
    ]
    assert shapes[0] == ["x"]
    assert "x" not in shapes[1]


def test_backend():
    result = discover(proposer="llm", backend="paid")
    assert [(term.origin, term.shape) for term in result.answer.terms] == [("llm", "x")]
    assert result.run.llm.calls == len(Path("bill.txt").read_text().splitlines()) > 0
