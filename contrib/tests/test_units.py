from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dolq_units import Units, dimension

from dolq_engine import InputError, discover
from dolq_engine.api import Evaluator, Variable
from dolq_engine.testing import EvaluatorContract, candidate, sample_context


class TestContract(EvaluatorContract):
    component = Units()


def admits(text, context=None, **options):
    context = context or sample_context()
    (term,) = context.parse(text, "v")
    return Units(**options).admits(term, context)


@pytest.mark.parametrize(
    "text",
    ["x*v", "sin(a*x)", "x/(k + x)", "sin(v*t/x)", "x**n", "log(x)", "v*abs(v)", "1/(x + v*t)"],
)
def test_sound_terms_are_admitted(text):
    assert admits(text)


@pytest.mark.parametrize(
    "text",
    ["sin(x)", "exp(-t)", "x/(1 + x**2)", "1/(x + v)", "max(x, v)", "sin(a*x)*cos(a*v)", "x**v"],
)
def test_unsound_terms_are_not(text):
    assert not admits(text)


def test_coefficients_can_be_held_to_given_units():
    allowed = ["1/s^2", "1/kg"]
    verdicts = {text: admits(text, coefficients=allowed) for text in ("x", "force", "v**2/x", "v")}
    assert verdicts == {"x": True, "force": True, "v**2/x": True, "v": False}


def test_a_removal_gives_its_reason():
    model = candidate({"x": "v", "v": "-x - 0.1*sin(x)"})
    (finding,) = Units().evaluate(model, sample_context())
    assert (str(finding.term), finding.vote) == ("sin(x)", "remove")
    assert "unit" in finding.reason


def test_an_unknown_unit_may_be_any_and_is_announced_once():
    notices, context = [], sample_context()
    states = (Variable("x", unit="widgets"), context.data.states[1])
    context = replace(context, data=replace(context.data, states=states), emit=notices.append)
    assert admits("sin(x)", context)
    assert not admits("sin(v)", context)
    assert len(notices) == 1


@pytest.mark.parametrize(
    ("unit", "same"),
    [
        ("°C", "K"),
        ("mg/dL", "kg/m**3"),
        ("m/s²", "km/h^2"),
        ("rad", "1"),
        ("%", "1"),
        ("1/min", "Hz"),
    ],
)
def test_units_are_read_as_people_write_them(unit, same):
    assert dimension(unit) is not None
    assert dimension(unit) == dimension(same)


@pytest.mark.parametrize("unit", ["", "m**9**9**9", "(9*m)**(9*9*9*9*9*9*9*9*9)", "m/(", "m**9⁹⁹"])
def test_arithmetic_and_nonsense_are_no_units(unit):
    assert dimension(unit) is None


def test_a_bad_option_is_refused(make):
    with pytest.raises(InputError, match="no unit"):
        make(Evaluator, "units", coefficients=["wibble"])


def test_installed_it_changes_an_answer():
    """The data come from x' = -x**2, whose coefficient has the unit 1/(m*s)."""
    times = np.linspace(0, 4, 40)
    table = pd.DataFrame({"t (s)": times, "x (m)": 2 / (1 + 2 * times)})
    free = discover(table, iterations=1)
    held = discover(table, iterations=1, evaluator="units", units={"coefficients": ["1/s", "m/s"]})
    assert [term.shape for term in free.answer.terms] == ["x**2"]
    assert "x**2" not in [term.shape for term in held.answer.terms]
