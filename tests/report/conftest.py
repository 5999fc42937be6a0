"""Results put together from known equations, with data that SciPy simulates, and fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from dolq_engine import fit
from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.model.reading import parse_system, read_model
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
    Value,
)
from dolq_engine.run.result import LLMUse, Result, RunInfo
from dolq_engine.simulation.course import Timing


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
        "model": [f"{state}' = {rate}" for state, rate in equations.items()],
        "constants": {},
        "log_likelihood": 104.5,
        "timing": Timing(inputs={} if hold else dict.fromkeys(inputs, "linear")),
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


def scatter(size, share):
    return share * np.random.default_rng(1).standard_normal(size)


def oral(times, doses, ka=1.5, ke=0.3):
    """The amount in the blood after `doses`, by time, to the gut."""
    since = np.maximum(np.asarray(times)[:, None] - list(doses), 0)
    return ka / (ka - ke) * (np.exp(-ke * since) - np.exp(-ka * since)) @ list(doses.values())


@pytest.fixture(scope="session")
def drug():
    """Processes, an observable and doses, with two replicates at each time and log noise."""
    times, doses = np.repeat(np.arange(0.5, 12.1, 0.5), 2), {1.0: 50.0, 6.0: 80.0}
    level = oral(times, {0.0: 100.0} | doses) / 8 * np.exp(scatter(len(times), 0.02))
    dose = [doses.get(time, np.nan) if row % 2 else np.nan for row, time in enumerate(times)]
    model = ["G -> A; ka*G", "A -> ; ke*A", "C := A/V", "G += dose", "G(0) = 100", "A(0) = 0"]
    frame = pd.DataFrame({"t": times, "C": level, "dose": dose})
    knowledge = {"constants": {"ka": 1.5}}
    return fit(frame, [*model, "CL := ke*V"], noise="log", knowledge=knowledge)


@pytest.fixture(scope="session")
def bolus():
    """The measured state jumps, and is measured on both sides of the second dose."""
    times = np.array([0, 1, 2, 3, 4, 4, 4, 5, 6, 7, 8, 9.0])
    level = 5 * np.exp(-0.2 * times) * (times > 0)
    level[6:] += 2.5 * np.exp(-0.2 * (times[6:] - 4))
    dose = np.where(np.arange(12) == 0, 10, np.where(np.arange(12) == 5, 5, np.nan))
    frame = pd.DataFrame({"t": times, "C": level * (1 + scatter(12, 0.003)), "dose": dose})
    return fit(frame, ["C' = -k*C", "C += dose/V", "C(0) = 0"])


@pytest.fixture(scope="session")
def subjects():
    """Each has a rate of its own, and starts from its dose."""
    times = np.linspace(0, 6, 13)
    frames = [
        pd.DataFrame({"who": who, "t": times, "x": dose / 2 * np.exp(-k * times), "dose": dose})
        for who, dose, k in (("a", 4.0, 0.3), ("b", 10.0, 0.6))
    ]
    frame = pd.concat(frames, ignore_index=True)
    frame["x"] += scatter(len(frame), 0.003)
    knowledge = {"separate": ["k"]}
    return fit(frame, ["x' = -k*x", "x(0) = dose/V"], group="who", knowledge=knowledge)


@pytest.fixture(scope="session")
def furnace():
    """A step in `u` at t = 2 takes effect 1.3 later."""
    times = np.linspace(0, 10, 41)
    level = 3 * (1 - np.exp(np.minimum(3.3 - times, 0))) + scatter(41, 0.003)
    frame = pd.DataFrame({"t": times, "x": level, "u": 1.0 * (times >= 2)})
    return fit(frame, ["x' = b*u(t - lag) - a*x"])


@pytest.fixture(scope="session")
def restate():
    """Gives a result other statements, as if they had been fitted, with these `constants`."""

    def restate(result, model, start, constants=(), **fields):
        values = dict(constants)
        read = read_model(model, result.data.input_names, result.data.dose_names)
        fits = [x.model_copy(update={"start": start}) for x in result.answer.experiments]
        known = read.with_values((read.named | values)[name] for name in read.constants)
        changes = {
            "model": model,
            "equations": known.equations(),
            "constants": {name: Value(value=value) for name, value in values.items()},
            "experiments": fits,
            "terms": [],
            "rivals": [],
            "frontier": [],
        }
        run = RunInfo(settings={"equations": model})
        return Result(result.answer.model_copy(update=changes | fields), result.data, run)

    return restate
