import numpy as np
import pandas as pd
import pytest
from pytest import approx

from dolq_engine import discover

PREDATION = {"x0": {"x0": 1.1, "x0*x1": -0.4}, "x1": {"x0*x1": 0.1, "x1": -0.5}}


def close(expected, rel):
    return {state: approx(terms, rel=rel) for state, terms in expected.items()}


@pytest.mark.parametrize(("rows", "noise"), [(120, 0), (120, 0.03), (25, 0.01), (20_000, 0.1)])
def test_predator_and_prey(predation, terms, rows, noise):
    result = discover(predation(rows=rows, noise=noise))
    assert terms(result) == close(PREDATION, 0.05 if noise else 1e-6)


def test_uneven_steps_gaps_and_outliers(predation, terms):
    rng = np.random.default_rng(0)
    times, states = predation(times=np.sort(rng.uniform(0, 20, 150)), noise=0.01)
    states[rng.random(states.shape) < 0.1] = np.nan
    states[[40, 90], 0] = 45
    with pytest.warns(UserWarning, match="outlier.*line 41, 91"):
        assert terms(discover((times, states))) == close(PREDATION, 0.03)


@pytest.mark.parametrize(
    ("stretch", "shift", "units"), [(1e3, 0, (1e-4, 1e5)), (1, 1900, (3, 1e-3))]
)
def test_units_and_the_origin_of_time_do_not_matter(predation, terms, stretch, shift, units):
    times, states = predation(noise=0.01)
    plain, scaled = discover((times, states)), discover((times * stretch + shift, states * units))
    assert terms(scaled)["x0"].keys() == PREDATION["x0"].keys()
    assert terms(scaled)["x1"]["x1"] == approx(terms(plain)["x1"]["x1"] / stretch, rel=1e-3)


def test_inner_constants_are_found_and_shared(measure):
    def reactor(t, food, cells):
        uptake = food * cells / (2.5 + food)
        return [1.2 - 0.2 * food - 1.5 * uptake, 0.7 * uptake - 0.2 * cells]

    answer = discover(measure(reactor, [8, 0.1], 30)).answer
    halves = [term.constants[1].value for term in answer.terms if term.shape == "x0*x1/(_a + x0)"]
    assert len(answer.terms) == 5
    assert halves[0] == halves[1] == approx(2.5, rel=1e-5)


def test_a_stiff_system(measure, terms):
    times = np.append(0, np.geomspace(1e-5, 5, 120))
    data = measure(lambda t, x, y: [-900 * x + 200 * y, 900 * x - 201 * y], [1, 0], 5, times=times)
    expected = {"x0": {"x0": -900, "x1": 200}, "x1": {"x0": 900, "x1": -201}}
    assert terms(discover(data)) == close(expected, 1e-5)


def test_smooth_solver_error_adds_no_term(predation, terms):
    times, states = predation(rows=600)
    wobble = 3e-5 * np.sin(np.outer(times, [1.3, 2.1])) * times[:, None] / 20
    assert terms(discover((times, states * (1 + wobble)))) == close(PREDATION, 1e-3)


def test_forcing_in_calendar_time(measure):
    times, states = measure(lambda t, x: [-0.7 * x + 2 * np.sin(3.1 * t)], [4], 12)
    result = discover((times + 1900, states))
    wave = next(term for term in result.answer.terms if "sin" in term.shape)
    assert len(result.answer.terms) == 2
    assert 3.1 in [approx(abs(constant.value), rel=1e-5) for constant in wave.constants]


def test_second_order_is_tried_unasked(measure, terms):
    times, states = measure(lambda t, x, v: [v, -2.3 * x - 0.2 * v], [1, 0], 20, noise=0.01)
    result = discover((times, states[:, :1]))
    assert result.answer.derivatives == {"x0_dot": "x0"}
    assert terms(result)["x0_dot"] == approx({"x0": -2.3, "x0_dot": -0.2}, rel=0.02)


def test_an_input_is_held_between_rows(terms):
    times = np.arange(120.0)
    heater, level = np.repeat([0, 3, 1, 4, 0, 2], 20), [5.0]
    for power in heater[:-1]:
        level.append(4 * power + (level[-1] - 4 * power) * np.exp(-0.125))
    result = discover(pd.DataFrame({"t": times, "T": level, "Q": heater}), input="Q")
    assert terms(result) == close({"T": {"Q": 0.5, "T": -0.125}}, 1e-6)


def test_experiments_share_constants_unless_they_differ(predation, terms):
    same = discover([predation(noise=0.01), predation(start=(3, 1), noise=0.01, seed=1)])
    assert terms(same) == close(PREDATION, 0.01)
    assert [experiment.equations for experiment in same.answer.experiments] == [None, None]

    apart = discover([predation(noise=0.01), predation(growth=1.4, noise=0.01, seed=1)])
    growths = [float(e.equations["x0"].split("*")[0]) for e in apart.answer.experiments]
    assert terms(apart)["x0"].keys() == PREDATION["x0"].keys()
    assert growths == approx([1.1, 1.4], rel=0.02)


def test_the_same_seed_gives_the_same_answer(predation):
    data = predation(noise=0.05)
    assert discover(data, seed=3).answer == discover(data, seed=3).answer


TIMES = np.linspace(0, 5, 60)


@pytest.mark.parametrize(
    "other", [np.full(60, 2.0), np.zeros(60), np.where(TIMES < 0.1, 1 + TIMES, np.nan)]
)
def test_a_state_that_says_nothing_spoils_no_other(terms, other):
    table = pd.DataFrame({"t": TIMES, "x": 3 * np.exp(-TIMES), "y": other})
    assert terms(discover(table, state=["x", "y"], order=1)) == close(
        {"x": {"x": -1}, "y": {}}, 1e-6
    )


def test_a_state_may_be_missing_from_a_whole_experiment(predation, terms):
    times, states = predation(start=(6, 2), noise=0.01, seed=1)
    states[:, 1] = np.nan
    assert terms(discover([predation(noise=0.01), (times, states)])) == close(PREDATION, 0.02)


@pytest.mark.parametrize("origin", [0, 1900, 1.7e9])
def test_a_drift_in_time_has_the_same_terms_from_any_origin(measure, origin):
    times, states = measure(lambda t, x, y: [y, -4 * x - 0.3 * t * x], [1, 0], 12)
    result = discover((times + origin, states))
    assert len(result.answer.terms) == 3
    assert result.simulate().to_numpy()[-1, -2:] == approx(states[-1], rel=1e-3)


def test_a_forcing_that_the_free_oscillation_drowns(measure, terms):
    data = measure(lambda t, x, y: [y, -4 * x - 0.1 * y + 0.5 * np.sin(1.3 * t)], [2, 0], 12)
    sizes = sorted(map(abs, terms(discover(data))["x1"].values()))
    assert sizes == approx([0.1, 0.5, 4], rel=1e-5)
