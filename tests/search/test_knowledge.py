"""Each kind of knowledge changes the answer that the same data give without it."""

import numpy as np
import pytest

from dolq_engine import InputError, discover


@pytest.fixture(scope="module")
def decay(measure):
    return measure(lambda t, x: [-0.5 * x - 0.3], [5], 4, rows=60, noise=0.005)


@pytest.fixture(scope="module")
def chain(measure):
    """Recovery drains `x1` a little faster than it fills `x2`."""
    return measure(lambda t, a, b, c: [-a, a - 0.42 * b, 0.4 * b], [1, 0.1, 0.1], 6, noise=0.003)


def test_without_knowledge(decay, chain, terms):
    assert terms(discover(decay))["x0"] == pytest.approx({"x0": -0.5, "1": -0.3}, rel=0.02)
    assert terms(discover(chain))["x2"] == pytest.approx({"x1": 0.4}, rel=0.01)


def test_a_known_equation(chain, terms):
    found = terms(discover(chain, knowledge={"equations": {"x0": "-0.99*x0"}}))
    assert found["x0"] == {"x0": -0.99}


def test_a_known_term(decay, terms):
    assert "x0**3" in terms(discover(decay, knowledge={"terms": {"x0": ["x0**3"]}}))["x0"]


def test_a_fixed_constant(decay, terms):
    known = {"terms": {"x0": ["-k*x0"]}, "constants": {"k": 0.55}}
    assert terms(discover(decay, knowledge=known))["x0"]["x0"] == 0.55


def test_a_bounded_constant(decay, terms):
    known = {"equations": {"x0": "-k*x0 + c"}, "constants": {"k": [0.6, 1]}}
    assert terms(discover(decay, knowledge=known))["x0"]["x0"] == pytest.approx(0.6)


def test_a_forbidden_term(decay, terms):
    assert "x0" not in terms(discover(decay, knowledge={"forbidden_terms": ["x0"]}))["x0"]


def test_a_forbidden_variable(chain, terms):
    found = terms(discover(chain, knowledge={"forbidden_variables": {"x2": ["x1"]}}, iterations=1))
    assert found["x2"]
    assert not any("x1" in shape for shape in found["x2"])


def test_a_sign(decay, terms):
    found = terms(discover(decay, knowledge={"coefficients": {"x0": {"1": "+"}}}))
    assert found["x0"].get("1", 0) >= 0


def test_a_positive_state(decay):
    result = discover(decay, knowledge={"positive": ["x0"]})
    assert (
        float(
            result.equations["x0"].subs(dict.fromkeys(result.equations["x0"].free_symbols, 1e-14))
        )
        > -1e-4
    )


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 1, 1.05)])
def test_a_conserved_sum(chain, weights):
    text = " + ".join(f"{weight}*x{k}" for k, weight in enumerate(weights))
    result = discover(chain, knowledge={"conserved": [text]}, iterations=1)
    total = sum(
        weight * rate for weight, rate in zip(weights, result.equations.values(), strict=True)
    )
    assert float(total.subs(dict.fromkeys(total.free_symbols, 0.37))) == pytest.approx(0, abs=1e-12)
    assert min(result.answer.r2.values()) > 0.99


def test_a_suggested_term(measure, terms):
    data = measure(lambda t, x: [2 - np.arctan(x**2)], [0], 6)
    found = discover(data, knowledge={"suggested": ["atan(x0**2)"]})
    assert terms(found)["x0"] == pytest.approx({"1": 2, "atan(x0**2)": -1}, rel=1e-5)


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"terms": {"x0": ["x0"]}, "forbidden_terms": ["x0"]}, "contradicts"),
        ({"equations": {"x0": "-2*x0"}, "coefficients": {"x0": {"x0": "+"}}}, "contradicts"),
        ({"equations": {"x0": "-k*x0"}, "terms": {"x0": ["1"]}}, "both"),
        ({"equations": {"x0": "-k*x0 - 1"}, "positive": ["x0"]}, "below zero"),
        ({"positive": ["x9"]}, "Unknown state"),
        ({"forbidden_variables": ["y"]}, "Unknown variable"),
        ({"forbidden_terms": ["x0*y"]}, "Unknown variable"),
        ({"constants": {"k": 1}}, "Unknown constant"),
        ({"conserved": ["x0**2"]}, "must add up"),
    ],
)
def test_contradictions_and_misspellings_are_errors(decay, knowledge, message):
    with pytest.raises(InputError, match=message):
        discover(decay, knowledge=knowledge)
