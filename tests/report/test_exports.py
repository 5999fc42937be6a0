"""Exports are run by other tools, and must give what `simulate` gives."""

import csv
import io
import re
import runpy
import subprocess
import sys
from dataclasses import replace

import libsbml
import numpy as np
import pandas as pd
import pytest

from dolq_engine.errors import InputError
from dolq_engine.report.exports import export, latex
from dolq_engine.results.answer import Slope, Value
from dolq_engine.simulation.course import Timing

TIMES = np.linspace(0, 10, 41)
PULSES = {"u": 1.0 * (np.arange(41) % 7 == 3), "dose": np.full(41, 2.5)}
EVERY_FUNCTION = (
    "0.1*(sin(x) + cos(t) + tan(0.1*x) + atan(x) + tanh(x) + log(1 + x**2) + sqrt(2 + sin(x))"
    " + exp(-x**2) + min(x, 1.5) + max(x, 0.5) + sign(x + 9) + sinh(0.1*x)/cosh(x)) - abs(x)**1.3"
)
CASES = {
    "glider": ({"v": "-0.2*v**2 - sin(theta)", "theta": "v - cos(theta)/v"}, [[2, 0.1]], TIMES),
    "years": ({"x": "sin(0.7*(t - 1903.25)) - 0.3*x"}, [[1]], 1900 + TIMES),
    "held": ({"x": "dose*u - x/2"}, [[0]], 5 + TIMES, PULSES),
    "interpolated": ({"x": "dose*u - x/2"}, [[0]], 5 + TIMES, PULSES, False),
    "functions": ({"x": EVERY_FUNCTION}, [[2]], TIMES),
    "sizes": ({"a": "-2.5e8*a**2", "b": "30000000000*a - 0.1*b"}, [[1e-9, 50]], TIMES),
    "names": (
        {"time": "-θ*time", "θ": "np - θ", "np": "-rates", "rates": "np", "NaN": "-NaN"},
        [[1, 1, 1, 0, 1]],
        TIMES,
    ),
}


@pytest.fixture(scope="module", params=CASES)
def result(request, make_result):
    return make_result(*CASES[request.param])


def assert_reproduces(states, result):
    expected = result.simulate()[list(result.equations)].to_numpy()
    assert (np.abs(states - expected) / np.abs(expected).max(axis=0)).max() < 1e-6


def script(result, folder):
    path = folder / "model.py"
    path.write_text(export(result, "python"), encoding="utf-8")
    return path


def test_the_script_reproduces_simulate(result, tmp_path):
    assert_reproduces(runpy.run_path(script(result, tmp_path))["simulate"](), result)


def test_the_script_stands_alone_and_prints_csv(heater, tmp_path):
    path = script(heater, tmp_path)
    assert "dolq_engine" not in path.read_text()
    printed = subprocess.run([sys.executable, path], capture_output=True, text=True, check=True)
    assert_reproduces(pd.read_csv(io.StringIO(printed.stdout))[["x"]].to_numpy(), heater)


def test_the_script_takes_a_new_start_and_input(heater, tmp_path):
    simulate = runpy.run_path(script(heater, tmp_path))["simulate"]
    assert simulate({"x": 1}, [4, 5], [[0, 2]]).ravel() == pytest.approx([1, 6 - 5 / np.e])


def test_the_sbml_is_valid(result):
    document = libsbml.readSBMLFromString(export(result, "sbml"))
    document.checkConsistency()
    errors = [document.getError(number) for number in range(document.getNumErrors())]
    assert [error.getMessage() for error in errors if error.isError() or error.isFatal()] == []
    assert document.getModel().getNumSpecies() == len(result.equations)


def test_the_sbml_reproduces_simulate_in_roadrunner(result):
    runner = pytest.importorskip("roadrunner").RoadRunner(export(result, "sbml"))
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-10, 1e-14
    species = runner.model.getFloatingSpeciesIds()
    assert_reproduces(np.array(runner.simulate(0, 10, 41, species)), result)


def test_latex(pendulum):
    assert export(pendulum, "latex").endswith(
        "\\begin{align}\n  x'' &= -0.1 \\, x' - 9.81 \\, \\sin{\\left(x \\right)}\n\\end{align}\n"
    )


def test_an_unknown_format_lists_the_choices(decay):
    with pytest.raises(InputError, match="python, latex, sbml, csv"):
        export(decay, "matlab")


def test_code_in_place_of_a_name_is_refused(decay):
    answer = decay.answer.model_copy(update={"derivatives": {"x": r"\input{secret}"}})
    with pytest.raises(InputError, match="damaged"):
        export(replace(decay, answer=answer), "latex")


OUTBREAK = [
    "infection: S + I -> 2 I; beta*S*I/(1 + lambda*u(t - lag) + R)",
    "I -> 2 f R; gamma*I",
    "S' = 0.1 - 0.05*S",
    "W' = R - W",
    "seen := (I + R)*u(t - 2*lag)",
    "ratio := beta/gamma",
    "S(3) = N - I",
    "R(3) = 0.2*u",
]


@pytest.fixture(
    params=["drug", "bolus", "subjects", "furnace", "held", "linear", "smooth", "twice"]
)
def mechanism(request, make_result, restate):
    """Real fits, and statements that use the rest of the language."""
    if request.param == "twice":  # two doses at one time, whose jumps depend on the state
        result = request.getfixturevalue("bolus")
        [rows] = result.data.experiments
        doses = np.where(np.arange(12)[:, None] == 4, -3.0, rows.doses)
        result = replace(
            result, data=replace(result.data, experiments=(replace(rows, doses=doses),))
        )
        model = ["C -> D; C", "C += dose/(1 + C**2)", "C += exp(-dose)", "D -= 0.1*dose*C"]
        return restate(result, model, {"C": 1, "D": 0})
    if request.param not in ("held", "linear", "smooth"):
        return request.getfixturevalue(request.param)
    base = make_result({"S": "-S"}, [[1]], 5 + TIMES, {"u": 1.5 + np.sin(TIMES)})
    constants = {"beta": 0.9, "gamma": 0.3, "f": 0.4, "lambda_": 0.2, "lag": 0.6, "N": 5.0}
    start = {"S": 4.0, "I": 1.0, "R": 0.3, "W": 0.0}
    return restate(base, OUTBREAK, start, constants, timing=Timing(inputs={"u": request.param}))


def assert_simulates(run, result):
    """`run` takes times and gives states and observables. Its times avoid doses and steps."""
    scenario = result.scenario()
    times = np.linspace(scenario.origin, scenario.experiment.times[-1] + 0.0123, 30)
    expected = result.simulate(times=times)[[*scenario.start, *scenario.observables]].to_numpy()
    assert (np.abs(run(times) - expected)[1:] / np.abs(expected).max(axis=0)).max() < 1e-6


def test_the_script_of_a_mechanism_reproduces_simulate(mechanism, tmp_path):
    module = runpy.run_path(script(mechanism, tmp_path))
    assert_simulates(lambda times: module["simulate"](times=times), mechanism)
    expected = mechanism.simulate(times=module["TIMES"])[[*module["START"], *module["OBSERVABLES"]]]
    np.testing.assert_allclose(module["simulate"](), expected, rtol=1e-6, atol=1e-8)


def test_the_sbml_of_a_mechanism_is_valid_and_reproduces_simulate(mechanism):
    test_the_sbml_is_valid(mechanism)
    runner = pytest.importorskip("roadrunner").RoadRunner(export(mechanism, "sbml"))
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-10, 1e-14
    names = [*mechanism.equations, *mechanism.scenario().observables]
    assert_simulates(
        lambda times: np.array(runner.simulate(0, times[-1] - times[0], len(times), names)),
        mechanism,
    )


@pytest.mark.parametrize("mechanism", ["held"], indirect=True)
def test_the_sbml_has_real_reactions(mechanism):
    document = libsbml.readSBMLFromString(export(mechanism, "sbml"))
    model = document.getModel()
    infection = model.getReaction(0)
    sides = (infection.getListOfReactants(), infection.getListOfProducts())
    assert [{x.getSpecies(): x.getStoichiometry() for x in side} for side in sides] == [
        {"S": 1, "I": 1},
        {"I": 2},
    ]
    assert [x.getSpecies() for x in infection.getListOfModifiers()] == ["R"]
    assert infection.getName() == "infection"
    assert "beta" in libsbml.formulaToL3String(infection.getKineticLaw().getMath())
    assert model.getParameter("beta").getValue() == 0.9
    assert model.getAssignmentRule("seen") and model.getAssignmentRule("ratio")
    assert model.getRateRule("W") and model.getInitialAssignment("S")


def test_the_script_takes_other_doses_and_constants(bolus, subjects, tmp_path):
    module = runpy.run_path(script(bolus, tmp_path))
    module["CONSTANTS"].update(k=1.0, V=2.0)
    assert module["simulate"](times=[3], doses=[[2, 6]]).ravel() == pytest.approx([3 / np.e])
    simulate = runpy.run_path(script(subjects, tmp_path))["simulate"]
    assert simulate(inputs=[[0, 8]]) == pytest.approx(2 * simulate())


@pytest.mark.parametrize("format", ["python", "sbml"])
def test_a_delayed_state_is_refused_by_name(decay, restate, format):
    result = restate(decay, ["x' = -x(t - lag)"], {"x": 1}, {"lag": 1.0})
    with pytest.raises(InputError, match=r"cannot hold the delayed state x\(t - lag\)"):
        export(result, format)
    assert r"x\left(t - \mathrm{lag}\right)" in export(result, "latex")


def test_the_latex_of_a_fit_has_every_statement_and_constant(drug):
    text = export(drug, "latex")
    assert text.partition(r"\end{align}")[0].count("&") == len(drug.model)
    assert r"$\mathrm{ka}$ & $1.5$ & fixed \\" in text
    assert r"$\mathrm{CL}$ & $2." in text


def test_the_latex_derives_an_experiments_constants_from_its_own(subjects):
    constants = subjects.answer.constants | {"tau": Value(value=2.2)}
    model = [*subjects.model, "tau := 1/k"]
    fits = [
        x.model_copy(update={"name": f"α_{n}"}) for n, x in enumerate(subjects.answer.experiments)
    ]
    changes = {"model": model, "constants": constants, "experiments": fits}
    text = export(replace(subjects, answer=subjects.answer.model_copy(update=changes)), "latex")
    own = dict(re.findall(r"^  \$(\S+)\$ &.*& (\S*) \\\\$", text, re.MULTILINE))
    assert r"& $\alpha$\_0 \\" in text
    assert float(own[r"\tau"].strip("$")) == pytest.approx(1 / 0.3, rel=0.01)
    assert own["V"] == ""
    assert "% Start, at t = 0: x = " in text


def test_the_latex_of_a_population_has_its_covariates(subjects):
    slope = Slope(value=-0.75, interval=(-0.9, -0.6), power=True)
    constants = subjects.constants | {"k": Value(value=0.4, spread=0.2, covariates={"W_t": slope})}
    answer = subjects.answer.model_copy(update={"constants": constants})
    text = export(replace(subjects, answer=answer), "latex")
    assert r"$k$: as W\_t to the power $-$0.75 ($-$0.9 to $-$0.6)." in text
    assert r"about 20\%." in text


def test_the_csv_is_the_table_of_constants_and_runs_no_formula(drug, subjects):
    table = pd.read_csv(
        io.StringIO(export(drug, "csv")),
        converters=dict.fromkeys(["value", "low", "high"], lambda x: float(x or "nan")),
    )
    assert dict(zip(table.name, table.value, strict=True)) == {
        name: constant.value for name, constant in drug.constants.items()
    }
    assert table.status.tolist() == ["fixed", "fitted", "fitted", "fitted"]
    assert (table.low[3], table.high[3], table.kind[3]) == (
        *drug.constants["CL"].interval,
        "derived",
    )
    fits = [x.model_copy(update={"name": " =1+1;@a"}) for x in subjects.answer.experiments]
    named = replace(subjects, answer=subjects.answer.model_copy(update={"experiments": fits}))
    *_, last = csv.DictReader(io.StringIO(export(named, "csv")))
    assert (last["name"], last["experiment"]) == ("k", "' =1+1;'@a")
    assert float(last["value"]) == pytest.approx(0.6, rel=0.01)


def test_latex_sets_a_negative_exponent_and_any_greek_letter_of_a_unit():
    assert latex._text("m^-2") == "m$^{-2}$"
    assert latex._text("".join(map(chr, range(0x3B1, 0x3CA)))).isascii()
