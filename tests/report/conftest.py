"""Results put together from known equations, with data that SciPy simulates."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.model.reading import parse_system
from dolq_engine.plugin.roles.events import RoundFinished
from dolq_engine.results.answer import (
    Alternative,
    Answer,
    Estimate,
    ExperimentFit,
    Noise,
    Opinion,
    Prediction,
    TermReport,
)
from dolq_engine.run.result import LLMUse, Result, RunInfo


def build(equations, starts, times, inputs=None, hold=True, hidden=(), noise=0.0, **fields):
    """`starts` has a state for each experiment; `inputs` are given at `times`."""
    inputs = inputs or {}
    times = np.asarray(times, dtype=float)
    candidate = parse_system(equations, list(inputs))
    measured = [state for state in equations if state not in hidden]
    rng = np.random.default_rng(0)
    experiments, fits = [], []
    for number, start in enumerate(starts, start=1):
        states = _solve(candidate, start, times, inputs, hold)
        states = states[:, [state in measured for state in equations]]
        drive = np.column_stack([times, *inputs.values()])[:, 1:]
        states = states + noise * rng.standard_normal(states.shape)
        experiments.append(Experiment(f"run {number}", times, states, drive))
        start = dict(zip(equations, start, strict=True))
        fits.append(
            ExperimentFit(name=f"run {number}", start=start, r2=dict.fromkeys(measured, 0.99))
        )
    data = Dataset(
        Variable("t", "time", "s"),
        tuple(Variable(state, state) for state in measured),
        tuple(Variable(name, name) for name in inputs),
        tuple(experiments),
        name="trial.csv",
        hold_inputs=hold,
    )
    rival = {state: f"{rate} + 0.001*{state}**3" for state, rate in equations.items()}
    size = len(candidate.terms)
    larger = Alternative(equations=rival, size=size + 1, score=-98.5, error=0.0009)
    answer = {
        "equations": equations,
        "r2": dict.fromkeys(measured, 0.99),
        "verdict": "determined",
        "summary": "The data single out these equations.",
        "score": -100.0,
        "terms": [_report(term) for term in candidate.terms],
        "rivals": [larger],
        "frontier": [Alternative(equations=equations, size=size, score=-100, error=0.001), larger],
        "experiments": fits,
        "noise": {state: Noise(additive=noise, proportional=0) for state in measured},
        "predictions": [Prediction(on="the last fifth", r2=dict.fromkeys(measured, 0.98))],
        "rounds": 2,
    }
    rounds = [
        RoundFinished(
            round=n,
            seconds=n,
            score=-50.0 * n,
            equations=equations,
            errors=dict.fromkeys(measured, 0.03**n),
            terms_in_pool=100 * n,
            tokens=600 * n,
        )
        for n in (1, 2)
    ]
    llm = LLMUse(calls=4, input_tokens=1000, output_tokens=200, models=["scripted"])
    run = RunInfo(command="dolq-engine run trial.csv", llm=llm, rounds=rounds, settings={"seed": 0})
    return Result(Answer(**answer | fields), data, run)


def _solve(candidate, start, times, inputs, hold):
    def rates(t, state, row):
        levels = {name: u[row] if hold else np.interp(t, times, u) for name, u in inputs.items()}
        return candidate.rates(
            {"t": t, **dict(zip(candidate.states, state, strict=True)), **levels}
        )

    options = {"method": "DOP853", "rtol": 1e-11, "atol": 1e-20}
    if not inputs:
        return solve_ivp(rates, times[[0, -1]], start, t_eval=times, args=(0,), **options).y.T
    states = [start]
    for row in range(len(times) - 1):
        span = times[row : row + 2]
        states.append(solve_ivp(rates, span, states[-1], args=(row,), **options).y[:, -1])
    return np.array(states)


def _report(term):
    names = ["coefficient", "_a", "_b", "_c", "_d"]
    return TermReport(
        id=term.id,
        state=term.state,
        shape=str(term.shape),
        text=str(term.written()),
        constants=[
            Estimate(name=name, value=c.value, interval=(c.value - 0.01, c.value + 0.01))
            for name, c in zip(names, term.constants, strict=False)
        ],
        origin="library",
        reason="a simple term",
        support=0.97,
        impact=120.0,
        vote="keep",
        opinions=[Opinion(evaluator="scientist", vote="keep", reason="It matches the mechanism.")],
    )


@pytest.fixture(scope="session")
def make_result():
    return build


@pytest.fixture(scope="session")
def decay():
    """x = 2 exp(-t/2)"""
    return build({"x": "-0.5*x"}, [[2.0]], np.linspace(0, 5, 26))


@pytest.fixture(scope="session")
def heater():
    """A step of 1 in `u` at t = 2, so that x = 3 (1 - exp(2 - t)) from then on."""
    times = np.linspace(0, 8, 33)
    return build({"x": "3*u - x"}, [[0.0]], times, {"u": 1.0 * (times >= 2)})


@pytest.fixture(scope="session")
def pendulum():
    equations = {"x": "x_dot", "x_dot": "-0.1*x_dot - 9.81*sin(x)"}
    times = np.linspace(0, 10, 200)
    return build(equations, [[1.0, 0.0]], times, hidden=["x_dot"], derivatives={"x_dot": "x"})
