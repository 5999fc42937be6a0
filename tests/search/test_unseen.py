"""States that nobody measured, delays, doses, and what a given model lacks."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint

from dolq_engine import discover
from dolq_engine.search import unseen


def noisy(values, share=0.01, seed=0):
    return values * (1 + share * np.random.default_rng(seed).normal(size=np.shape(values)))


def test_a_fading_enzyme_is_found_from_its_substrate_alone():
    t = np.linspace(0, 12, 80)
    runs = [odeint(lambda y, t: [-y[0] * y[1], -0.3 * y[1]], y, t) for y in ([5, 0.6], [2, 0.9])]
    tables = [pd.DataFrame({"t": t, "S": noisy(y[:, 0], seed=k)}) for k, y in enumerate(runs)]

    result = discover(tables, constants="shared")

    assert {(x.state, x.shape) for x in result.answer.terms} == {("S", "S*z"), ("z", "z")}
    assert result.predict({"S": 1, "z": 1})["z"][0] == pytest.approx(-0.3, rel=0.05)
    assert "z is a state that was not measured" in result.answer.summary


def test_nothing_unseen_is_invented_in_noise():
    t = np.arange(100.0)
    result = discover((t, np.random.default_rng(0).normal(size=(100, 1))))

    assert list(result.equations) == ["x0"]
    assert "lag" not in result.constants


def test_a_dose_enters_the_state_that_jumps():
    t = np.arange(0, 36, 0.5)
    dose = np.where(t % 12 == 0, 100.0, np.nan)
    since = np.subtract.outer(t, [0, 12, 24])
    level = (5 * np.exp(-0.2 * since) * (since > 0)).sum(1)
    table = pd.DataFrame({"t": t, "C": noisy(level), "dose": dose})

    result = discover(table, dose="dose")

    assert result.model == ["C' = -k1*C", "C += per_dose*dose"]
    assert [x.value for x in result.constants.values()] == pytest.approx([0.2, 0.05], rel=0.02)


def test_a_dose_enters_a_compartment_that_nobody_measured():
    t = np.arange(0, 24, 0.5)
    since = np.maximum(np.subtract.outer(t, [0, 12]), 0)
    level = (5 * (np.exp(-0.2 * since) - np.exp(-0.9 * since))).sum(1)
    table = pd.DataFrame({"t": t, "C": noisy(level), "dose": np.where(t % 12 == 0, 100.0, np.nan)})

    result = discover(table, dose="dose")

    assert any(line.startswith("z += ") for line in result.model)
    losses = [result.predict({"C": c, "z": 1 - c})[x][0] for c, x in ((1, "C"), (0, "z"))]
    assert losses == pytest.approx([-0.2, -0.9], rel=0.05)


def test_subjects_who_differ_are_no_sign_of_a_second_unmeasured_state(monkeypatch):
    rng, t, seeded = np.random.default_rng(0), np.linspace(0, 12, 12), unseen._seeded
    tables = []
    for subject, (size, loss) in enumerate(rng.lognormal([2, -1.5], 0.25, (4, 2))):
        level = size * (np.exp(-loss * t) - np.exp(-t)) + rng.normal(0, 0.05, 12)
        dose = np.where(t == 0, 1, np.nan)
        tables.append(pd.DataFrame({"id": subject, "t": t, "C": level, "dose": dose}))
    widened = []
    monkeypatch.setattr(
        unseen,
        "_seeded",
        lambda *given: widened.append(given[1].frame.unmeasured) or seeded(*given),
    )

    discover(pd.concat(tables), group="id", dose="dose", proposer="library", iterations=1)

    assert widened and not any(widened)


@pytest.fixture(scope="module")
def outbreak():
    def rates(y, t):
        return [-0.01 * y[0] * y[1], 0.01 * y[0] * y[1] - 0.2 * y[1]]

    t = np.linspace(0, 30, 60)
    return pd.DataFrame(noisy(odeint(rates, [99, 1], t)), columns=["S", "I"]).assign(t=t)


def test_the_susceptible_are_found_from_the_infected_alone(outbreak):
    result = discover(outbreak[["t", "I"]][::3])

    assert {line.split(";")[0] for line in result.model} == {"I + z -> 2 I", "I -> "}
    assert result.answer.experiments[0].start["z"] == pytest.approx(99, rel=0.1)


def test_the_process_that_a_model_lacks_is_named(outbreak):
    result = discover(outbreak, equations=["S + I -> 2 I; beta*S*I"])

    assert result.model == ["S + I -> 2 I; beta*S*I", "I -> ; k1*I"]
    [edit] = result.answer.edits
    assert (edit.action, edit.process) == ("add", "I -> ; 0.2*I")
    assert edit.nats > 100


def test_a_needless_process_is_named_and_kept(outbreak):
    model = ["S + I -> 2 I; beta*S*I", "I -> ; gamma*I", "S -> ; mu*S"]
    result = discover(outbreak, equations=model)

    assert result.model == model
    assert [(x.action, x.process) for x in result.answer.edits] == [("drop", "S -> ; S*mu")]
