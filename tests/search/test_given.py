import numpy as np
import pandas as pd
import pytest

from dolq_engine import DolqError, InputError, discover, fit


def constants(result):
    named = (c for term in result.answer.terms for c in term.constants)
    return {c.name: c.value for c in named if c.name != "coefficient"}


@pytest.mark.parametrize(("people", "day"), [(1e3, 1), (1e7, 86_400)])
def test_an_epidemic_with_only_the_infected_counted(measure, people, day):
    def sir(t, s, i):
        return [-1.5 * s * i, 1.5 * s * i - 0.4 * i]

    times, states = measure(sir, [0.99, 0.01], 15, rows=40, noise=0.01)
    table = pd.DataFrame({"t": times * day, "I": states[:, 1] * people})
    result = fit(table, {"S": "-beta*S*I", "I": "beta*S*I - gamma*I"})
    expected = {"beta": 1.5 / people / day, "gamma": 0.4 / day}
    assert constants(result) == pytest.approx(expected, rel=0.03)
    assert result.answer.experiments[0].start["S"] == pytest.approx(0.99 * people, rel=0.03)


def test_constants_inside_functions_need_no_guess(measure):
    data = measure(lambda t, x: [-300 * x / (450 + x)], [2000], 12, noise=0.005)
    result = fit(data, {"x0": "-Vmax*x0/(Km + x0)"})
    assert constants(result) == pytest.approx({"Vmax": 300, "Km": 450}, rel=0.02)


def test_only_the_named_constants_differ_between_experiments(predation):
    equations = {"x0": "a*x0 - b*x0*x1", "x1": "c*x0*x1 - d*x1"}
    data = [predation(noise=0.01), predation(growth=1.4, noise=0.01)]
    first, second = fit(data, equations, knowledge={"separate": ["a"]}).answer.experiments
    assert first.equations["x1"] == second.equations["x1"]
    assert float(second.equations["x0"].split("*")[0]) == pytest.approx(1.4, rel=0.01)


def test_scores_compare_between_fitted_and_discovered_models(predation):
    data = predation(noise=0.02)
    right = fit(data, {"x0": "a*x0 - b*x0*x1", "x1": "c*x0*x1 - d*x1"}).answer
    wrong = fit(data, {"x0": "a - b*x1", "x1": "c*x0 - d"}).answer
    found = discover(data).answer
    assert found.score - 25 < right.score <= found.score < wrong.score - 100


@pytest.mark.parametrize(
    ("equations", "message"),
    [({"y": "-k*y"}, "--state NAME=COLUMN"), (["x0 := a*exp(k*t)"], "has no state")],
)
def test_equations_that_do_not_match_the_data(equations, message):
    times = np.linspace(1, 2, 10)
    with pytest.raises(InputError, match=message):
        fit((times, np.column_stack([np.exp(times), np.cos(times)])), equations)


def test_a_column_that_a_statement_names_is_an_input():
    times = np.linspace(0, 6, 60)
    table = np.column_stack([np.exp(-0.7 * np.sin(times)), np.cos(times)])
    assert fit((times, table), {"x0": "-k*x0*x1"}).constants["k"].value == pytest.approx(0.7, 1e-3)


def test_equations_that_cannot_be_integrated():
    times = np.linspace(0, 5, 30)
    with pytest.raises(DolqError, match="could be integrated"):
        fit((times, 3 * np.exp(-times)), {"x0": "1000*x0**3"})


def test_a_needless_constant_has_an_interval_and_a_confounded_one_has_none(measure):
    data = measure(lambda t, x: [-0.5 * x], [4], 6, noise=0.01)
    terms = fit(data, {"x0": "-a*b*x0 + c"}).answer.terms
    intervals = {c.name: c.interval for term in terms for c in term.constants}
    assert intervals["c"][0] <= 0 < intervals["c"][1]
    assert intervals["a"] is intervals["b"] is None


def test_constants_inside_a_function_of_time_need_no_guess(measure):
    data = measure(lambda t, x: [np.exp(-0.4 * t) - 1.5 * x], [2], 8, noise=0.01)
    found = fit(data, ["x0' = exp(-a*t) - y", "y := b*x0", "x0(0) = c"]).constants
    assert [found[name].value for name in "abc"] == pytest.approx([0.4, 1.5, 2], 0.03)
