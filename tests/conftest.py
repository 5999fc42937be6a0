import json
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from dolq_engine.cli.main import invoke
from dolq_engine.report.charts import Chart


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session", autouse=True)
def charts_drawn_once():
    """Many runs end in the same charts, which are most of what a small run costs."""
    drawn, draw = {}, Chart.svg

    def svg(chart):
        key = pickle.dumps(chart)
        return drawn.get(key) or drawn.setdefault(key, draw(chart))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Chart, "svg", svg)
        yield


@pytest.fixture
def outcome_of(capsys):
    """Run a command line, given as a list, in this process."""
    return lambda arguments: Outcome(invoke(arguments), *capsys.readouterr())


@pytest.fixture(scope="session")
def measure():
    """Times and states of `rates(t, *states)` by SciPy's own solver, with proportional noise."""

    def measure(rates, start, end, rows=120, noise=0.0, seed=0, times=None):
        times = np.linspace(0, end, rows) if times is None else times
        solved = solve_ivp(
            lambda t, x: rates(t, *x), times[[0, -1]], start, "LSODA", times, rtol=1e-11, atol=1e-13
        )
        scatter = noise * np.random.default_rng(seed).standard_normal(solved.y.T.shape)
        return times, solved.y.T * (1 + scatter)

    return measure
