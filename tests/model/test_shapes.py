import numpy as np
import pytest
import sympy

from dolq_engine.model.model import Model
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.reading import parse_system
from dolq_engine.model.seeding import draw_constants

NAMES = ("t", "x", "y")
FORMS = ["1", "x", "y**2", "1/x", "sqrt(x)", "sin(y)", "exp(-x)", "x/(k + x)", "exp(a*y)", "x**n"]


def shape(text):
    return parse_terms(text, "x", NAMES)[0].shape


@pytest.mark.parametrize("seed", range(30))
def test_a_product_of_shapes_is_the_product_of_their_values(seed):
    rng = np.random.default_rng(seed)
    first, second = (shape(text) for text in rng.choice(FORMS, 2))
    point, product = {"x": rng.uniform(1, 2), "y": rng.uniform(1, 2)}, first * second
    assert product == second * first
    values = [s.evaluate(point, [0.7] * s.size) for s in (first, second, product)]
    assert values[2] == pytest.approx(values[0] * values[1])


@pytest.mark.parametrize("seed", range(20))
def test_written_equations_mean_the_same_to_sympy_and_to_us(seed):
    rng = np.random.default_rng(seed)
    terms = [parse_terms(text, "x", NAMES)[0] for text in rng.choice(FORMS, 3, replace=False)]
    terms = [term.with_values(rng.normal(0, 2, len(term.constants))) for term in terms]
    candidate = Model.of(("x", "y"), terms)
    point = {"x": np.float64(1.3), "y": np.float64(0.4)}
    expected = candidate.rates(point)[0]
    written = candidate.equations()
    assert float(sympy.sympify(written["x"]).subs(point)) == pytest.approx(expected, rel=1e-12)
    assert parse_system(written).rates(point)[0] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "text",
    ["x/(k + x)", "x**n/(k**n + x**n)", "1/(1 + exp(a*x + b))", "exp(a/x)", "1/(1 + k*x**2)"],
)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_seeds_give_the_same_curves_in_any_unit(text, unit):
    form, x = shape(text), np.linspace(1, 9, 30)
    uniform = np.random.default_rng(0).random((12, form.size))
    curves = []
    for points in ({"x": x}, {"x": x * unit}):
        values = form.evaluate(points, list(draw_constants(form, points, uniform).T[..., None]))
        curves.append(values / values[:, :1])
    assert curves[1] == pytest.approx(curves[0], rel=1e-6)
    assert np.median(np.ptp(curves[0], axis=1)) > 0.2
