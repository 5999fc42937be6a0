"""Exports are run by other tools, and must give what `simulate` gives."""

import io
import runpy
import subprocess
import sys
from dataclasses import replace

import libsbml
import numpy as np
import pandas as pd
import pytest

from dolq_engine.errors import InputError
from dolq_engine.report.exports import export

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
        "\\begin{align}\n  x'' &= -0.1 \\, x' - 9.81 \\, \\sin\\left(x\\right)\n\\end{align}\n"
    )


def test_an_unknown_format_lists_the_choices(decay):
    with pytest.raises(InputError, match="python, latex, sbml"):
        export(decay, "matlab")


def test_code_in_place_of_a_name_is_refused(decay):
    answer = decay.answer.model_copy(update={"derivatives": {"x": r"\input{secret}"}})
    with pytest.raises(InputError, match="damaged"):
        export(replace(decay, answer=answer), "latex")
