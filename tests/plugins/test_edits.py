from dataclasses import replace

import numpy as np
import pytest
import sympy
from dolq_plugins.edits import Edits
from dolq_plugins.edits.formulas import evaluate
from dolq_plugins.edits.translation import read, written
from pytest import approx
from scipy.integrate import solve_ivp

from dolq_engine import discover
from dolq_engine.model.parsing import parse_terms
from dolq_engine.testing import candidate, sample_context


def compiled(equations):
    return sympy.lambdify(sympy.symbols(f"t x:{len(equations)}"), sympy.sympify(list(equations)))


def experiments(equations, starts, end, noise):
    rates, rng, times = compiled(equations), np.random.default_rng(0), np.linspace(0, end, 50)
    for start in starts:
        path = solve_ivp(
            lambda t, x: rates(t, *x), (0, end), start, "DOP853", times, rtol=1e-11, atol=1e-12
        )
        yield times, path.y.T * (1 + noise * rng.standard_normal(path.y.T.shape))


@pytest.mark.parametrize(
    ("equations", "starts", "end", "noise"),
    [
        (["-0.8*x0 + 3/(0.7 + x0)**2"], [[0.1], [5]], 4, 0),
        (["-1.5*x0/(0.8 + x0 + 2*x1)", "-0.3*x1"], [[6, 3], [2, 5], [9, 0.5]], 12, 0.002),
        (["x1", "-2*x0 - 0.9*x1/(0.6 + x0**2)"], [[3, 0], [-1, 4]], 8, 0),
    ],
    ids=["shifted power", "competing substrates", "damping that fades with distance"],
)
def test_it_finds_a_law_that_is_in_no_table(equations, starts, end, noise):
    result = discover(list(experiments(equations, starts, end, noise)), constants="shared")
    found = result.answer.equations.values()
    far = [0, *np.geomspace([0.05, 20], [30, 0.1], 9).T[: len(equations)]]
    assert np.array(compiled(found)(*far)) == approx(np.array(compiled(equations)(*far)), rel=0.05)


def test_it_leaves_an_adequate_and_simple_model_alone():
    context = sample_context(candidate({"x": "v", "v": "-2*x - 0.3*v + 0.5*force"}, ["force"]))
    context = replace(context, regression=lambda *_: pytest.fail("it searched"))
    assert not Edits().propose(replace(context.feedback, adequate=True), context)


def test_it_stops_when_told():
    def check():
        raise TimeoutError

    context = replace(sample_context(candidate({"x": "v", "v": "-x"})), check=check)
    with pytest.raises(TimeoutError):
        Edits().propose(context.feedback, context)


@pytest.mark.parametrize(
    "text",
    ["v/(2.5 + x + 0.3*v**2)", "exp(-0.4*t)*x", "max(0, x - 0.2)", "abs(v)**1.3", "log(3.0 + x)"],
)
def test_a_term_survives_translation(text):
    context = sample_context()
    regression, (term,) = context.regression("v", False), context.parse(text)
    (product,) = law = read([term])
    (back,) = written(law, np.ones(1), regression)
    own = np.prod([evaluate(factor, regression.points) for factor in product], axis=0)
    assert back.shape == term.shape
    assert back.shape.evaluate(regression.points, back.inner) == approx(own)
    assert term.shape.evaluate(regression.points, term.inner) == approx(own, abs=1e-4)


@pytest.mark.parametrize("inner", [(0.0, 3.0), (2.0, 0.0)])
def test_a_weight_that_was_fitted_to_zero_is_read(inner):
    [term] = parse_terms("1/(1 + a*x + b*y)", "x", ["x", "y"])
    rng = np.random.default_rng(0)
    points = {"x": rng.uniform(1, 2, 9), "y": rng.uniform(1, 2, 9)}
    [[factor]] = read([term.with_values([1.0, *inner])])
    ratios = evaluate(factor, points) / term.shape.evaluate(points, inner)
    assert ratios == approx(ratios[0], rel=1e-4)
