"""The prior is a probability, and naming a term is the only way to move it."""

import math
from itertools import combinations, product

import pytest

from dolq_engine.api import Term
from dolq_engine.model.parsing import parse_terms
from dolq_engine.scoring.forms import form
from dolq_engine.scoring.grammar import counts, echo, probability
from dolq_engine.scoring.prior import ECHOES, Names, Prior

LN2 = math.log(2)
# Every shape that these forms can take with two variables.
POOLS = [
    ["1", "x", "y", "x*y"],
    ["x", "y", "x**2*y", "x*y**2", "sin(a*t + b)"],
    ["x/(k + x)", "y/(k + y)", "x/(k + y)", "y/(k + x)"],
]
NAMED = {
    "nothing": [],
    "one shape": [({"x": "x*y"}, False, False)],
    "shapes": [({"x": "x*y + x/(k + y) + sin(a*t + b)"}, False, False), ({"y": "1"}, True, False)],
    "one mechanism": [({"x": "x + x*y", "y": "x*y"}, False, True)],
    "mechanisms": [
        ({"x": "x + x*y", "y": "x*y + y"}, False, True),
        ({"x": "x/(k + y)", "y": "y/(k + y)"}, False, True),
        ({"x": "x*y", "y": "1"}, True, True),
    ],
}


def shape(text, variables="txyz"):
    [term] = parse_terms(text, "", tuple(variables))
    return term.shape


def terms(equations, variables="txyz"):
    return [t for x, text in equations.items() for t in parse_terms(text, x, tuple(variables))]


def prior(named=(), states="xy"):
    names = Names()
    for equations, hindsight, whole in named:
        names.add(terms(equations), hindsight, whole)
    return Prior({state: {state} for state in states}, len(states), names)


def models(pool):
    placed = [Term.of(shape(text), state) for text in pool for state in "xy"]
    return [model for size in range(len(placed) + 1) for model in combinations(placed, size)]


def grammar_mass(pool):
    """The chance that a model has no form but those of the pool."""
    inside = sum(probability(own, 2) for own in {form(shape(text)) for text in pool})
    return math.exp(-(counts().shapes[0] + 2 * counts().shapes[1]) * (1 - inside))


def test_the_forms_of_the_grammar_sum_to_at_most_one():
    unary = "v v**2 v**3 1/v sqrt(v) v**a sin(v) cos(v) exp(a*v) 1/(a+v) v/(a+v) abs(v) log(v)"
    factors = [shape(text.replace("v", v)) for text in unary.split() for v in "xyz"]
    factors += map(shape, ["1", "sin(a*t + b)", "x/(a*x + y)", "x**a/(b**a + x**a)"])
    forms = {form(a * b * c) for a, b in combinations(factors, 2) for c in factors[::2]}
    forms |= {form(a * b) for a, b in product(factors, repeat=2)}
    assert len(forms) > 1000
    assert 0.8 < sum(probability(own, 3) for own in forms) <= 1
    for stems in (form(shape(text)).stems for text in ("sin(x)", "sin(x)/(a + y)", "1/x")):
        assert 0.2 < sum(echo(own, 3, stems) for own in forms) <= 1


@pytest.mark.parametrize("pool", POOLS, ids=" ".join)
def test_the_models_of_some_forms_hold_exactly_those_forms_mass(pool):
    """Less what a special form gives up to the echoes of it, which lie outside the pool."""
    total = prior().total
    mass = sum(math.exp(-total(x)) for x in models(pool)) / grammar_mass(pool)
    if any(form(shape(text)).stems for text in pool):
        assert math.exp(-ECHOES) < mass <= 1
    else:
        assert mass == pytest.approx(1)


@pytest.mark.parametrize("named", NAMED)
@pytest.mark.parametrize("pool", POOLS, ids=" ".join)
def test_names_add_no_mass(pool, named):
    """So the sum over all forms is at most one: mechanisms have half, and the grammar the rest."""
    total, mechanisms = prior(NAMED[named]).total, 0.5 * ("mechanism" in named)
    most = mechanisms + (1 - mechanisms) * grammar_mass(pool)
    assert sum(math.exp(-total(model)) for model in models(pool)) <= most * (1 + 1e-9)


@pytest.mark.parametrize("names", ["yxz", "zxy", "Bqa", ("prey", "N2", "θ")], ids=str)
@pytest.mark.parametrize(
    "rate",
    [
        "{0}*{1}**2 + {2}",
        "{0}*{1}/(1 + k1*{0} + k2*{1})",
        "{0}*{1}/(k1*{0} + {1}) + {0}*{2}/({0} + k1*{2})",
        "{0}**k1/((k2**k1 + {0}**k1)*(k3**k1 + {1}**k1))",
        "sin({0} - {1}) + sin({2} - {0})",
        "{0}*sqrt({0}**2 + {1}**2) + abs({0} - {2})",
        "{0}*log({0}/{1})*exp(k1*{2})",
        "{0}*{1}/({0} + {1} + {2})",
    ],
)
def test_what_the_variables_are_called_does_not_matter(rate, names):
    def cost(names):
        model = terms({names[0]: rate.format(*names), names[1]: names[2]}, ("t", *names))
        return prior(states=names).total(model)

    assert cost(names) == pytest.approx(cost("xyz"))


@pytest.mark.parametrize("named", NAMED)
def test_no_name_makes_a_cost_negative(named):
    with_names, without = prior(NAMED[named] * 50), prior()
    for text in {text for pool in POOLS for text in pool}:
        assert min(without.cost(shape(text)), 0) <= with_names.cost(shape(text))
        assert with_names.cost(shape(text)) <= without.cost(shape(text))
    assert min(with_names.total(model) for pool in POOLS for model in models(pool)) > 0


def test_a_named_junk_term_still_makes_a_model_less_likely():
    junk, model = {"x": "tanh(a*x*y)"}, terms({"x": "x", "y": "x*y"})
    total = prior([(junk, False, False)]).total
    assert total(model + terms(junk)) > total(model)


@pytest.mark.parametrize(("whole", "least", "most"), [(False, LN2, LN2), (True, 0, 2 * LN2)])
def test_junk_costs_other_models_only_its_share_of_the_mixture(whole, least, most):
    junk = prior([({"x": f"tanh(a*x*y**{n})"}, False, whole) for n in range(1, 20)])
    for model in models(POOLS[0])[1:]:
        assert least - 1e-9 < junk.total(model) - prior().total(model) < most + 1e-9


def test_a_named_mechanism_is_cheap_however_intricate_and_less_so_in_hindsight():
    law = {"x": "x*y/(1 + a*x + b*y**3)", "y": "x*y/(1 + a*x + b*y**3) + exp(a*x*y)"}
    early, late = (prior([(law, seen, True)]).total(terms(law)) for seen in (False, True))
    whole = 0.8**3 * math.exp(-0.5)  # it keeps three terms, and lacks none
    assert [early, late] == pytest.approx(
        [-math.log(x / 2 * whole) for x in (0.75, 0.25)], abs=0.01
    )
    assert prior().total(terms(law)) > 30


def test_a_mechanism_that_is_wrong_in_one_term_still_helps_the_right_one():
    right = {"x": "x + x**2 + x*y", "y": "x*y + y + x**2*y"}
    near = right | {"y": "x*y + tanh(a*y) + x**2*y"}
    loose, whole = (prior([(near, False, x)]).total(terms(right)) for x in (False, True))
    assert whole < loose - 2
