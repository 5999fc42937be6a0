from dataclasses import replace

import numpy as np
import pytest
import sympy

from dolq_engine import discover
from dolq_engine.model.model import Model
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.parts import Formula
from dolq_engine.model.reading import read_model
from dolq_engine.model.statements import lines
from dolq_engine.model.writing import listing
from dolq_engine.scoring.ties import Tie, tied


def found(**rates):
    """Each state has the coefficients of its shapes."""
    terms = [
        parse_terms(shape, state, rates)[0].with_values([value])
        for state, shapes in rates.items()
        for shape, value in shapes.items()
    ]
    return Model.of(tuple(rates), terms)


def written(model, amounts=True):
    """The statements and their constants, which must give the model's own rates."""
    text = listing(model, amounts=amounts, firm=model.constants)
    values = {new: sign * model.named[old] for old, (new, sign) in text.names.items()}
    values |= {text.names[old][0]: ratio.of(model.named) for old, ratio in text.ratios.items()}
    again, point = (
        read_model(lines(text.statements), states=model.states),
        {"x": 1.3, "y": 0.7, "z": 2},
    )
    rates = again.rates(point, [values[name] for name in again.constants])
    assert rates == pytest.approx(model.rates(point))
    return text.statements, values


def test_a_predator_has_a_yield_and_its_prey_a_capacity():
    model = found(x={"x": 2, "x**2": -0.1, "x*y": -0.5}, y={"x*y": 0.2, "y": -1})
    statements, values = written(model)
    assert statements == ["x -> Y1 y; k1*x*y", "x -> 2 x; k2*x*(1 - x/K1)", "y -> ; k3*y"]
    assert values == pytest.approx({"k2": 2, "K1": 20, "k1": 0.5, "Y1": 0.4, "k3": 1})
    assert listing(model).statements[0] == "x' = k1*x - k2*x*y - k3*x**2"  # nothing is firm


def test_a_start_that_is_not_fitted_is_written_at_the_first_time():
    model = found(x={"z": 2, "x": -0.1}, z={"z": -1}).with_starts({"x": 0.0})
    model = replace(model, starts={**model.starts, "z": Formula.of(sympy.S.Zero, ())})
    *rates, start = listing(model, first_times=[0.25, 0.25]).statements
    assert start == "z(0.25) = 0"
    again = read_model(lines([*rates, start]))
    assert (list(again.starts), again.origin) == (["z"], 0.25)
    assert listing(model, first_times=[0, 1]).statements == rates


def test_what_a_rate_does_not_depend_on_is_not_used_up_by_it():
    assert written(found(x={"y": -1}, y={"y": 2}))[0] == ["x' = -k1*y", "y' = k2*y"]


def test_a_difference_has_one_coefficient():
    model = tied(found(x={"x": -10, "y": 10}, y={"y": -1}), [Tie("k2", "k1", -1)])
    assert written(model, amounts=False)[0] == ["x' = k1*(y - x)", "y' = -k2*y"]


@pytest.mark.parametrize("seed", range(40))
def test_any_network_keeps_its_rates(seed):
    rng = np.random.default_rng(seed)
    shapes = ["x", "y", "x*y", "x**2", "x*y*z", "x*z"]
    rates = {x: {s: rng.normal() for s in rng.choice(shapes, 4, replace=False)} for x in "xyz"}
    assert min(written(found(**rates), amounts=seed % 4 > 0)[1].values()) > 0


def test_a_discovered_yield_has_its_own_interval(measure):
    data = measure(lambda t, a, b: [-0.5 * a, 0.2 * a - 0.1 * b], [2, 0.5], 20, 60, noise=0.002)
    result = discover(data)
    assert result.model == ["x0 -> Y1 x1; k1*x0", "x1 -> ; k2*x1"]
    low, high = result.constants["Y1"].interval
    assert 0.39 < low < 0.4 < high < 0.41
    assert result.predict({"x0": 1, "x1": 0}).x1[0] == pytest.approx(0.2, rel=0.01)
