"""Limits hold, a result always comes, and the optimizer is in charge of the constants."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dolq_engine import discover, fit

PREDATION = ["hare' = r*hare - a*hare*lynx", "lynx' = b*hare*lynx - m*lynx"]
TANGLE = ["x' = a*u - b*x + c*z^3", "u' = d*z - e*x*u", "z' = f*w - g*z*x", "w' = h*x - j*w^3"]
IDLE = """
from dolq_engine.api import Optimizer, hookimpl

class Idle(Optimizer):
    '''Do nothing.'''

    def minimize(self, problem, context):
        return problem.start

@hookimpl
def dolq_optimizers():
    return {"idle": Idle}
"""


@pytest.fixture
def forgotten(measure, scatter):
    """An input that is taken for a state. The models that come closest are stiff."""

    def u(t):
        return 1.3 * np.sin(0.5 * t) + 0.9 * np.sin(1.3 * t + 0.7)

    t, x = measure(lambda t, x: [2 * u(t) - x], [0], 59.5)
    table = pd.DataFrame({"t": t, "x": scatter(x[:, 0], 0.02), "u": u(t)})
    table.to_csv("forgotten.csv", index=False)
    return "forgotten.csv"


@pytest.mark.parametrize("limit", [0.001, 1])
@pytest.mark.parametrize("command", ["run", "fit"])
def test_the_time_limit_holds_and_leaves_a_result(cli, forgotten, command, limit):
    began = time.monotonic()
    outcome = cli(f"{command} {forgotten} --time-limit {limit} --json", TANGLE * (command == "fit"))

    assert outcome.json["stopped"] == "time"
    assert {"x", "u"} <= set(outcome.json["equations"])
    assert outcome.json["verdict"] != "determined"
    assert time.monotonic() - began < 20


def test_a_search_that_is_cut_short_is_not_called_a_fit(cli, forgotten):
    outcome = cli(f"run {forgotten} --time-limit 0.5")

    assert "time limit" in outcome.out
    assert "fit stopped" not in outcome.out


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_stiff_run_with_its_best_model(forgotten):
    command = [sys.executable, "-m", "dolq_engine", "run", forgotten, "--out", "kept"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            while not Path("kept/run.json").exists() and process.poll() is None:
                time.sleep(0.05)
            time.sleep(2)
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=20)
        finally:
            process.kill()

    assert process.returncode == 0, err
    assert json.loads(Path("kept/result.json").read_bytes())["stopped"] == "interrupted"


@pytest.fixture(scope="module")
def many_periods(measure, scatter):
    t, states = measure(lambda t, x, y: [y, (1 - x**2) * y - x], [0.5, 0], 2997, rows=9000)
    return pd.DataFrame(scatter(states, 0.02), columns=["x", "y"]).assign(t=t)


def test_hundreds_of_periods_are_searched(many_periods, check_terms):
    result = discover(many_periods, time_limit=60)

    check_terms(result, 0.01, x={"y": 1}, y={"y": 1, "x**2*y": -1, "x": -1})


def test_hundreds_of_periods_are_fitted(many_periods, check_constants):
    result = fit(many_periods, ["x' = y", "y' = mu*(1 - x^2)*y - x"])

    check_constants(result, 0.002, mu=1)
    assert min(result.r2.values()) > 0.99


def test_a_lag_that_the_data_leave_open_is_said_to_be(lagged, scatter):
    """The sensor has no lag at all, so its rate has no upper limit."""
    power = np.where(np.arange(120) >= 20, 80.0, 0)
    heat = scatter(lagged(0.01, 0.005 * power, 5), 0.1)
    table = pd.DataFrame({"t": 5 * np.arange(120), "T": heat, "Q": power})

    result = fit(table, ["H' = b*Q - a*H", "T' = c*(H - T)"])

    assert result.r2["T"] > 0.999
    assert result.verdict == "ambiguous"
    assert "open" in result.answer.summary
    slow, fast = sorted((result.constants[name] for name in "ac"), key=lambda rate: rate.value)
    assert (slow.value, fast.interval) == (pytest.approx(0.01, rel=0.02), None)


def test_hundreds_of_experiments_are_searched(scatter, check_terms):
    t, starts = np.linspace(0, 5, 12), np.random.default_rng(1).uniform(1, 10, 500)
    x = scatter(np.outer(starts, np.exp(-0.5 * t)), 0.02)
    table = pd.DataFrame({"run": np.repeat(range(500), 12), "t": np.tile(t, 500), "x": x.ravel()})

    check_terms(discover(table, group="run", time_limit=60), 0.005, x={"x": -0.5})


@pytest.fixture
def optimize(hare_lynx):
    """Solve one noisy problem with an optimizer: the shipped one, the docs' or the idle one."""
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8")
    source = re.search(r"^# roles\.py\n.*?(?=^```)", page, re.DOTALL | re.MULTILINE)[0]
    Path("roles.py").write_text(source, encoding="utf-8")
    Path("idle.py").write_text(IDLE, encoding="utf-8")

    def solve(command, optimizer):
        settings = {"optimizer": optimizer, "plugin": ["roles.py", "idle.py"]}
        table = hare_lynx(rows=50)
        if command == "fit":
            return fit(table, PREDATION, **settings)
        return discover(table, iterations=1, **settings)

    return solve


@pytest.mark.parametrize("command", ["fit", "run"])
def test_an_optimizer_that_does_nothing_scores_clearly_worse(optimize, command):
    gap = 10 if command == "fit" else 2.3  # screening hands a search good starting values
    assert optimize(command, "idle").answer.score > optimize(command, "hybrid").answer.score + gap


@pytest.mark.parametrize(
    ("command", "optimizer"), [("fit", "trust-region"), ("fit", "stepwise"), ("run", "stepwise")]
)
def test_the_scipy_optimizers_of_the_docs_reach_the_same_constants(optimize, command, optimizer):
    theirs, ours = (optimize(command, name) for name in (optimizer, "hybrid"))

    assert theirs.model == ours.model
    for name, constant in ours.constants.items():
        assert theirs.constants[name].value == pytest.approx(constant.value, rel=1e-3)
