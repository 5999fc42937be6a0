"""A -> B at a first-order rate, under two conditions: all that is asserted has a closed form."""

import multiprocessing
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import laplace, norm

from dolq_engine import Result, discover, fit
from dolq_engine.errors import InputError
from dolq_engine.petab import multistart
from dolq_engine.run import descents

TIMES = np.tile(np.linspace(0.5, 6, 12), 2)
STARTS = np.repeat([2.0, 5.0], 12)
INDEX = """format_version: 1
parameter_file: parameters.tsv
problems:
- {sbml_files: [model.xml], condition_files: [conditions.tsv],
   observable_files: [observables.tsv], measurement_files: [measurements.tsv]}
"""


def made(k, scale):
    return scale * STARTS * (1 - np.exp(-k * TIMES))


VALUES = made(0.7, 3) + np.random.default_rng(0).normal(0, 0.1, len(TIMES))


@pytest.fixture
def problem(sbml):
    def write(reactions=(("A", "B", "k*A"),), starts=(), **changes):
        sbml({"A": 1, "B": 0}, {"k": 1, "back": 0.5}, reactions, starts=starts)
        tables = {
            "parameters": {
                "parameterId": ["k", "scale", "sigma"],
                "parameterScale": ["log10", "lin", "log"],
                "lowerBound": 1e-3,
                "upperBound": 100,
                "nominalValue": None,
                "estimate": 1,
            },
            "conditions": {"conditionId": ["low", "high"], "A": [2, 5]},
            "observables": {
                "observableId": ["seen"],
                "observableFormula": "observableParameter1_seen*B",
                "noiseFormula": "noiseParameter1_seen",
            },
            "measurements": {
                "observableId": "seen",
                "simulationConditionId": np.repeat(["low", "high"], 12),
                "time": TIMES,
                "measurement": VALUES,
                "observableParameters": "scale",
                "noiseParameters": "sigma",
            },
        }
        for name, table in tables.items():
            table = pd.DataFrame(table | changes.get(name, {}))
            table.to_csv(f"{name}.tsv", sep="\t", index=False)
        Path("problem.yaml").write_text(INDEX)
        return "problem.yaml"

    return write


def optimum(loss):
    best = minimize(lambda x: loss(*x), [0.7, 3, 0.1], method="Nelder-Mead", tol=1e-10)
    return dict(zip(("k", "scale", "sigma"), best.x, strict=True)), best.fun


def values(result):
    return {name: result.constants[name].value for name in ("k", "scale", "sigma")}


def test_the_optimum_and_its_intervals_are_those_of_the_closed_form(problem):
    result = fit(problem())

    best, loss = optimum(lambda k, scale, sigma: -norm.logpdf(VALUES, made(k, scale), sigma).sum())
    k, scale, sigma = best.values()
    slopes = np.column_stack([scale * STARTS * TIMES * np.exp(-k * TIMES), made(k, 1)]) / sigma
    error = np.linalg.inv(slopes.T @ slopes)[0, 0] ** 0.5
    assert values(result) == pytest.approx(best, rel=1e-3)
    assert result.answer.log_likelihood == pytest.approx(-loss, abs=1e-3)
    assert np.ptp(result.constants["k"].interval) == pytest.approx(2 * 1.96 * error, rel=0.02)
    assert result.verdict == "determined"


def test_a_log_scale_laplace_noise_and_a_prior_count(problem):
    noise = {"observableTransformation": "log", "noiseDistribution": "laplace"}
    prior = {
        "objectivePriorType": ["normal", None, None],
        "objectivePriorParameters": ["0.6;0.01", None, None],
    }
    result = fit(problem(observables=noise, parameters=prior))

    def loss(k, scale, sigma):
        seen = laplace.logpdf(np.log(VALUES), np.log(made(k, scale)), sigma) - np.log(VALUES)
        return -seen.sum() - norm.logpdf(k, 0.6, 0.01)

    assert loss(**values(result)) == pytest.approx(optimum(loss)[1], abs=0.05)


def test_a_state_goes_on_from_its_equilibrium_unless_the_condition_sets_it(problem):
    conditions = {"conditionId": ["low", "high", "rest"], "A": [2, 5, 6]}
    reactions = [("A", "B", "k*A"), ("B", "A", "back*B")]
    before = {"preequilibrationConditionId": "rest"}
    result = fit(problem(reactions, conditions=conditions, measurements=before))

    k = result.constants["k"].value
    starts = [experiment.start for experiment in result.answer.experiments]
    assert starts == [pytest.approx({"A": a, "B": 6 * k / (k + 0.5)}, rel=1e-4) for a in (2, 5)]


def test_a_start_may_follow_one_that_a_condition_sets(problem):
    result = fit(problem(starts={"B": "A/100"}))

    assert [x.start["B"] for x in result.answer.experiments] == pytest.approx([0.02, 0.05])


def test_the_folder_needs_none_of_the_files(outcome_of, problem):
    def cli(words):
        return outcome_of(words.split())

    fitted = cli(f"fit {problem()} --out kept --json").json
    for file in Path().glob("*.*"):
        file.unlink()

    table = Result.load("kept").simulate(times=TIMES[:12], experiment="high")
    k, scale = (fitted["constants"][name]["value"] for name in ("k", "scale"))
    assert table["seen"].to_numpy() == pytest.approx(made(k, scale)[12:], rel=1e-6)
    assert cli("replay kept --json").json["constants"] == fitted["constants"]
    assert "scale" in cli("export kept --to csv").out


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"observables": {"observableFormula": "__import__('os').getcwd()"}}, "observableFormula"),
        ({"observables": {"observableFormula": "observableParameter1_seen*C"}}, "uses C"),
        ({"observables": {"noiseDistribution": "cauchy"}}, "cauchy"),
        ({"conditions": {"heat": [1, 2]}}, "heat"),
        ({"parameters": {"lowerBound": 0}}, "k cannot lie"),
        ({"measurements": {"time": -TIMES}}, "before the start"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(problem, changes, named):
    with pytest.raises(InputError, match=named):
        fit(problem(**changes))


def test_settings_that_the_files_settle_are_refused(problem):
    with pytest.raises(InputError, match="takes no noise"):
        fit(problem(), noise="log")
    with pytest.raises(InputError, match="takes no test"):
        fit(problem(), test="other.csv")
    with pytest.raises(InputError, match="Give it to fit"):
        discover(problem())


@pytest.fixture
def own_steps(monkeypatch):
    """Workers come as early as they may. This lists the descents that this process works on."""
    steps, calls = multistart._steps, []
    monkeypatch.setattr(descents, "WARM_UP", 0)
    monkeypatch.setattr(descents, "cores", lambda: 2)
    monkeypatch.setattr(multistart, "_steps", lambda *given: calls.append(1) or steps(*given))
    return calls


def test_workers_give_the_answer_of_one_core(problem, own_steps):
    shared, few = fit(problem()).answer, len(own_steps)

    assert not multiprocessing.active_children()
    assert fit(problem(), jobs=1).answer == shared
    assert few < len(own_steps) - few


def no_room(count):
    Path("tried").touch()
    raise OSError("Too many open files")


@pytest.mark.parametrize(
    ("name", "failure"),
    [("_descend", lambda *_: (Path("tried").touch(), os._exit(1))), ("processes", no_room)],
)
@pytest.mark.usefixtures("own_steps")
def test_workers_that_fail_cost_no_descent(problem, monkeypatch, name, failure):
    monkeypatch.setattr(descents, name, failure)

    assert fit(problem()).answer == fit(problem(), jobs=1).answer
    assert Path("tried").exists()


@pytest.mark.usefixtures("own_steps")
def test_the_time_limit_holds_while_workers_are_busy(problem, monkeypatch):
    monkeypatch.setattr(descents, "_descend", lambda *_: time.sleep(3600))

    result = fit(problem(), time_limit=3)

    assert result.answer.stopped == "time"
    assert result.constants["k"].value == pytest.approx(0.7, rel=0.2)
    assert not multiprocessing.active_children()
