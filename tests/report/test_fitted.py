"""Results of real fits, with processes, observables, starts, doses and delays."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.signal import lfilter

from dolq_engine import InputError, Result, discover, fit
from dolq_engine.report import page
from dolq_engine.report.traces import traces

FITS = ["drug", "bolus", "subjects", "furnace"]


def r_squared(result, column):
    """By hand, from `simulate` and from the residuals that are drawn."""
    place = result.data.state_names.index(column)
    measured = np.concatenate([e.states[:, place] for e in result.data.experiments])
    tables = [result.simulate(experiment=e.name) for e in result.data.experiments]
    return 1 - np.mean((measured - pd.concat(tables)[column].to_numpy()) ** 2) / measured.var()


@pytest.mark.parametrize("name", FITS)
def test_simulate_is_the_simulation_behind_r2(request, name):
    result = request.getfixturevalue(name)
    [(column, r2)] = result.r2.items()
    assert r2 > 0.98
    assert r_squared(result, column) == pytest.approx(r2, abs=1e-9)


def test_one_simulation_on_a_long_record_with_a_white_input():
    rng = np.random.default_rng(0)
    u, keep = rng.standard_normal(10_000), np.exp(-0.1)
    x = lfilter([0, 2 * (1 - keep)], [1, -keep], u) + 0.03 * rng.standard_normal(10_000)
    frame = pd.DataFrame({"t": 0.1 * np.arange(10_000), "x": x, "u": u})
    result = fit(frame, ["x' = b*u - a*x"])
    assert result.r2["x"] > 0.99
    assert r_squared(result, "x") == pytest.approx(result.r2["x"], abs=1e-9)
    [trace] = traces(result)
    assert 1 - np.mean(trace.residuals["x"] ** 2) / x.var() > 0.99


@pytest.mark.parametrize("name", FITS)
def test_a_saved_fit_is_shown_and_simulated_as_before(request, name, tmp_path):
    result = request.getfixturevalue(name)
    result.save(tmp_path / "run")
    loaded = Result.load(tmp_path / "run")
    assert loaded.simulate().equals(result.simulate())
    assert page.render(loaded) == page.render(result)
    assert repr(loaded).splitlines()[: len(result.model)] == result.model
    assert loaded._repr_latex_() == result._repr_latex_()
    assert "<svg" in loaded.plot()._repr_svg_()


def test_the_statements_and_constants(drug):
    assert drug.model[:3] == ["G -> A; ka*G", "A -> ; ke*A", "C := A/V"]
    low, high = drug.constants["CL"].interval
    assert low < drug.constants["CL"].value < high
    assert drug.constants["CL"].value == pytest.approx(2.4, rel=0.02)
    assert drug.equations["G"] == -1.5 * sympy.Symbol("G")
    assert drug.predict({"G": 2, "A": 0}).iloc[0].to_dict() == {"G": -3, "A": 3}
    assert list(drug.simulate()) == ["t", "G", "A", "C"]


def test_the_statements_of_a_search_can_be_fitted(measure):
    data = measure(lambda t, a, b: [-0.5 * a, 0.5 * a - 0.2 * b], [2, 0.5], 10, 60, noise=0.002)
    found = discover(data)
    again = fit(data, found.model)
    values = [{name: x.value for name, x in r.constants.items()} for r in (found, again)]
    assert values[1] == pytest.approx(values[0], rel=1e-3)
    for column, r2 in found.r2.items():
        assert r_squared(found, column) == pytest.approx(r2, abs=1e-9)


def test_a_repeated_time_has_both_sides_of_a_dose(drug):
    assert np.diff(drug.simulate(times=[6, 6, 6]).G).tolist() == pytest.approx([80, 0])


def test_doses_can_be_resized_or_moved(bolus):
    k, volume = (bolus.constants[name].value for name in ("k", "V"))
    resized = bolus.simulate(times=[0, 5], inputs={"dose": 2})
    assert resized.C[1] == pytest.approx(2 / volume * (np.exp(-5 * k) + np.exp(-k)))
    moved = bolus.simulate(times=[0, 2, 5], inputs={"dose": [np.nan, 6, np.nan]})
    assert moved.C.tolist() == pytest.approx([0, 0, 6 / volume * np.exp(-3 * k)])
    with pytest.raises(InputError, match="the dose dose"):
        bolus.simulate(times=[0, 2], inputs={"dose": [1, 2, 3]})


def test_a_start_follows_what_its_formula_uses(subjects, bolus, decay, restate):
    doubled = subjects.simulate(inputs={"dose": 20}, experiment="who=b")
    assert doubled.x.tolist() == pytest.approx(2 * subjects.simulate(experiment="who=b").x)
    assert subjects.simulate({"x": 1}, inputs={"dose": 20}).x[0] == 1
    dosed = restate(bolus, ["C' = -C", "C += dose", "C(0) = dose/2"], {"C": 5})
    assert dosed.simulate(inputs={"dose": 3}).C[0] == 1.5
    shared = restate(decay, ["x -> y; x", "y(0) = 10 - x"], {"x": 2, "y": 8})
    assert shared.simulate({"x": 3}).y[0] == 7


def test_a_step_in_an_interpolated_input_is_a_repeated_time(make_result):
    result = make_result({"x": "u"}, [[0]], range(4), {"u": np.arange(4.0)}, hold=False)
    table = result.simulate(times=[0, 1, 1, 2], inputs={"u": [0, 0, 8, 8]})
    assert table.x.tolist() == pytest.approx([0, 0, 0, 8])
    assert table.u.tolist() == [0, 0, 8, 8]


def test_a_delayed_input(furnace):
    a, b, lag = (furnace.constants[name].value for name in ("a", "b", "lag"))
    assert lag == pytest.approx(1.3, rel=0.01)
    t, x, u = sympy.Symbol("t"), sympy.Symbol("x"), sympy.Function("u")
    assert furnace.equations["x"] == b * u(t - lag) - a * x
    assert furnace.predict({"x": 0, "u": 1}).x[0] == b
    assert furnace.predict({"x": 0, "u": 1, "u(t - lag)": 2}).x[0] == 2 * b
    table = furnace.simulate({"x": 0}, [0, 1, 2, 9], {"u": [0, 1, 1, 1]})
    assert table.x.tolist() == pytest.approx([0, 0, 0, b / a * (1 - np.exp(-a * (8 - lag)))])


def test_a_delayed_state(decay, restate):
    result = restate(decay, ["x' = -x(t - lag)"], {"x": 1}, {"lag": 1.0})
    assert result.simulate(times=[0, 1, 2]).x.tolist() == pytest.approx([1, 0, -0.5], abs=1e-8)
    assert "failed" not in page.render(result)


def test_other_data_are_scored_through_observables_doses_and_delays(drug, furnace):
    times, dose = np.arange(13.0), np.where(np.arange(13) == 3, 200, np.nan)
    other = drug.simulate(times=times, inputs={"dose": dose}).assign(dose=dose)
    assert drug.score(other[["t", "C", "dose"]]) == {"C": pytest.approx(1)}
    assert drug.score(other.assign(dose=dose / 4)[["t", "C", "dose"]])["C"] < 0.5
    other = furnace.simulate({"x": 5}, times, {"u": 1.0 * (times % 6 > 2)})
    assert furnace.score(other) == {"x": pytest.approx(1)}


def test_each_experiment_may_have_its_own_clock(make_result):
    result = make_result({"x": "t"}, [[0]], 100 + np.arange(3.0))
    timing = result.answer.timing.model_copy(update={"own_clocks": True})
    result = replace(result, answer=result.answer.model_copy(update={"timing": timing}))
    assert result.simulate().to_dict("list") == {"t": [0, 1, 2], "x": pytest.approx([0, 0.5, 2])}


def test_a_constant_without_a_value_is_named(drug):
    with pytest.raises(InputError, match="damaged: it has no value for 'ka'"):
        replace(drug, answer=drug.answer.model_copy(update={"constants": {}})).simulate()
