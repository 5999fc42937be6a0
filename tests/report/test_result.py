import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy

from dolq_engine.data.dataset import Variable
from dolq_engine.errors import InputError
from dolq_engine.run.result import Result, RunInfo


def test_equations_and_rivals_are_sympy(decay):
    x = sympy.Symbol("x")
    assert decay.equations == {"x": -0.5 * x}
    assert decay.rivals == [{"x": -0.5 * x + 0.001 * x**3}]


def test_by_default_the_experiment_is_simulated(decay):
    table = decay.simulate()
    assert list(table) == ["t", "x"]
    np.testing.assert_allclose(table.x, 2 * np.exp(-table.t / 2), rtol=1e-8)


def test_a_new_start_is_at_the_first_time_and_the_fitted_one_at_its_own(decay):
    assert decay.simulate({"x": 5}, [2, 4]).x.tolist() == pytest.approx([5, 5 / np.e])
    assert decay.simulate(times=[2, 4]).x.tolist() == pytest.approx([2 / np.e, 2 / np.e**2])


def test_a_velocity_is_named_as_it_is_printed(pendulum):
    assert pendulum.simulate({"x'": 0.5}).x_dot[0] == 0.5


def test_a_recorded_input_acts_between_the_times_asked_for(heater):
    assert heater.simulate(times=[0, 5]).x.tolist() == pytest.approx([0, 3 - 3 * np.exp(-3)])


def test_new_inputs(heater):
    held = heater.simulate(times=[0, 1], inputs={"u": 2})
    pulse = heater.simulate(times=[0, 1, 3], inputs={"u": [1, 0, 0]})
    assert held.x[1] == pytest.approx(6 - 6 / np.e)
    assert pulse.x[2] == pytest.approx((3 - 3 / np.e) * np.exp(-2))


def test_setting_an_input_that_has_no_effect_is_announced(make_result):
    result = make_result({"x": "-x"}, [[1]], range(3), {"u": [1, 1, 1]})
    with pytest.warns(RuntimeWarning, match="do not use u"):
        result.simulate(inputs={"u": 2})


def test_an_interpolated_input(make_result):
    result = make_result({"x": "u"}, [[0]], [0, 1, 2, 3], {"u": np.array([0, 0, 2, 2])}, hold=False)
    assert result.simulate(times=[0, 1.5, 4]).x.tolist() == pytest.approx([0, 0.25, 5])


def test_an_experiment_may_have_equations_of_its_own(make_result, restate):
    result = make_result({"x": "-x"}, [[1], [3]], range(4))
    first, second = result.answer.experiments
    result = restate(result, ["x' = -k*x"], {}, {"k": 1.0})
    fits = [first, second.model_copy(update={"equations": {"x": "-2*x"}, "constants": {"k": 2}})]
    result = replace(result, answer=result.answer.model_copy(update={"experiments": fits}))
    assert result.simulate(experiment="run 2").x[1] == pytest.approx(3 * np.exp(-2))
    assert result.predict({"x": 1}, "run 2").x[0] == -2


def test_a_blow_up_is_announced_and_left_empty(make_result):
    result = make_result({"x": "x**2"}, [[0.1]], range(4))
    with pytest.warns(RuntimeWarning, match="fails before t = 2"):
        table = result.simulate({"x": 1}, [0, 0.5, 2, 3])
    assert table.x.tolist() == pytest.approx([1, 2, np.nan, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": {"y": 1}}, "Unknown state 'y'.*Choices: x"),
        ({"start": {"x": np.nan}}, "the start of x: give a finite number"),
        ({"start": [1.0]}, "give values by name"),
        ({"times": [0, 2, 1]}, "rising"),
        ({"times": [-1, 2]}, "fitted start is at t = 0"),
        ({"inputs": {"v": 1}}, "Unknown input 'v'"),
        ({"inputs": {"u": [1, 2]}}, "or 33 of them"),
        ({"experiment": "run 2"}, "Choices: run 1"),
    ],
)
def test_bad_arguments_are_explained(heater, arguments, message):
    with pytest.raises(InputError, match=message):
        heater.simulate(**arguments)


def test_rates_are_predicted_from_a_table_with_the_users_columns(heater):
    result = replace(heater, data=replace(heater.data, states=(Variable("x", "Temp (°C)"),)))
    rates = result.predict(pd.DataFrame({"Temp (°C)": [0, 1], "u": 2, "note": "a"}, index=[7, 8]))
    assert rates.x.to_dict() == {7: 6, 8: 5}
    with pytest.raises(InputError, match="use u"):
        result.predict({"x": 1})


def test_other_data_are_scored_from_their_own_start(decay, tmp_path):
    times = np.linspace(1, 7, 30)
    right, wrong = 9 * np.exp(-times / 2), 9 * np.exp(-times / 8)
    pd.DataFrame({"time": times, "x": right}).to_csv(tmp_path / "other.csv", index=False)
    assert decay.score(tmp_path / "other.csv") == {"x": pytest.approx(1)}
    assert decay.score((times, right)) == {"x": pytest.approx(1)}
    assert decay.score(pd.DataFrame({"time": times, "x": wrong}))["x"] < 0


def test_scoring_finds_an_unmeasured_start(pendulum):
    table = pendulum.simulate({"x": -0.5, "x_dot": 2})
    assert pendulum.score(table[["t", "x"]]) == {"x": pytest.approx(1)}


def test_json_has_the_contract_at_the_top(decay):
    body = json.loads(decay.to_json())
    assert (body["format"], body["verdict"]) == (2, "determined")
    assert (body["equations"], body["r2"]) == ({"x": "-0.5*x"}, {"x": 0.99})
    assert body["rivals"][0]["equations"] == {"x": "-0.5*x + 0.001*x**3"}
    assert {"calls": 4, "input_tokens": 1000, "output_tokens": 200}.items() <= body["llm"].items()
    assert body["names"] == {"time": "t", "x": "x"}


def test_a_saved_result_loads_and_is_never_overwritten(heater, decay, tmp_path):
    heater.save(tmp_path / "run")
    with pytest.raises(InputError, match="already holds a run"):
        decay.save(tmp_path / "run")
    loaded = Result.load(tmp_path / "run")
    assert (loaded.answer, loaded.run) == (heater.answer, heater.run)
    assert loaded.simulate().equals(heater.simulate())
    assert (tmp_path / "run" / "report.html").is_file()


def test_a_stored_run_uses_its_integrator_but_no_plugin_file(decay, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    mine = replace(decay, run=RunInfo(settings={"integrator": "mine", "plugin": [str(plugin)]}))
    mine.save(tmp_path / "run")
    assert Result.load(tmp_path / "run").simulate().equals(decay.simulate())
    assert not (tmp_path / "ran").exists()
    scipy = replace(decay, run=RunInfo(settings={"integrator": "scipy"}))
    assert type(scipy.integrator).__module__ == "dolq_plugins.scipy"


def test_a_plot_is_a_matplotlib_figure_with_a_panel_for_each_variable(heater, tmp_path):
    assert [axes.get_ylabel() for axes in heater.plot().axes] == ["x", "u", "x"]
    figure = heater.plot(heater.simulate({"x": 1}))
    assert [axes.get_ylabel() for axes in figure.axes] == ["x", "u"]
    figure.axes[0].set_ylabel("restyled")
    for ending, sign in {"png": b"\x89PNG", "PDF": b"%PDF", "svg": b"restyled"}.items():
        figure.save(tmp_path / f"plot.{ending}")
        assert sign in (tmp_path / f"plot.{ending}").read_bytes()
    with pytest.raises(InputError, match=r"end in \.png, \.pdf or \.svg"):
        figure.save(tmp_path / "plot.bmp")


def test_a_notebook_typesets_it(decay):
    assert r"x' &= -0.5 \, x" in decay._repr_latex_()
    assert repr(decay) == "x' = -0.5*x\n(determined)"
