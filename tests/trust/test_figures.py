"""Every figure can fail, and whatever is done to the data is listed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dolq_engine import discover, fit


def r2(measured, simulated):
    return 1 - np.mean((measured - simulated) ** 2) / np.var(measured)


def test_a_useless_forecast_fails_the_held_out_figure(scatter):
    """A decay to a floor of 0.3, fitted as a decay to nothing."""
    t = np.linspace(0, 10, 80)
    table = pd.DataFrame({"t": t, "x": scatter(0.3 + 10 * np.exp(-0.6 * t), 0.005)})

    wrong, right = (fit(table, [law], noise="equal") for law in ("x' = -k*x", "x' = c - k*x"))

    assert wrong.r2["x"] > 0.98
    assert wrong.answer.predictions[0].r2["x"] < 0
    assert right.answer.predictions[0].r2["x"] > 0.9


def test_r2_is_that_of_simulate_on_a_long_white_input(lagged, scatter):
    u = np.random.default_rng(1).normal(size=10_000)
    x = scatter(lagged(1, 2 * u, 0.3), 0.06)

    result = discover(pd.DataFrame({"t": 0.3 * np.arange(len(u)), "x": x, "u": u}), input="u")

    assert result.r2["x"] == pytest.approx(r2(x, result.simulate()["x"].to_numpy()), abs=1e-6)
    assert result.r2["x"] == pytest.approx(r2(x, lagged(1, 2 * u, 0.3)), abs=1e-3)


def test_the_best_score_wins_across_orders(lagged, scatter):
    """A furnace with a dead time, which second order mimics better than first."""
    gas = lagged(0.25, np.random.default_rng(1).normal(size=153), 1)
    level = scatter(53 + lagged(0.45, -1.4 * gas[:-3], 1), 0.15)
    table = pd.DataFrame({"t": np.arange(150), "y": level, "u": gas[3:]})
    rounds = []

    result = discover(table, input="u", iterations=2, observe=rounds.append)

    best = min(event.score for event in rounds if hasattr(event, "score"))
    assert result.answer.score < best + 1
    assert all(other.score > result.answer.score - 1 for other in result.answer.frontier)


@pytest.mark.parametrize("command", ["run", "fit"])
def test_an_outlier_is_left_out_and_listed_by_line(cli, scatter, command):
    t = np.linspace(0, 8, 80)
    x = scatter(10 * np.exp(-0.5 * t), 0.03)
    x[35] += 4
    pd.DataFrame({"t": t, "x": x}).to_csv("wild.csv", index=False)

    cli(f"{command} wild.csv --out kept", ["x' = -k*x"] * (command == "fit"))

    stored = json.loads(Path("kept/result.json").read_text(encoding="utf-8"))
    (left,) = stored["left_out"]
    assert (left["line"], left["column"], left["value"]) == (37, "x", pytest.approx(x[35]))
    (change,) = stored["changes"]
    assert change["lines"] == "37"
    assert [c["value"] for c in stored["constants"].values()] in [
        [pytest.approx(sign * 0.5, rel=0.01)] for sign in (1, -1)
    ]
    for text in (cli("show kept").out, Path("kept/report.html").read_text(encoding="utf-8")):
        assert "line 37" in text


def test_a_spike_that_the_model_explains_is_kept(scatter, check_constants):
    """One row stands far above its neighbours, and no input accounts for it."""
    t = np.linspace(0, 10, 101)
    table = pd.DataFrame({"t": t, "x": scatter(1 + 8 * np.exp(-(((t - 4) / 0.05) ** 2)), 0.05)})

    result = fit(table, ["x' = -800*height*(t - 4)*exp(-400*(t - 4)^2)"])

    assert result.answer.left_out == []
    check_constants(result, 0.03, height=8)


def test_the_fast_phases_of_a_relaxation_oscillator_are_kept(measure, scatter, check_constants):
    t, states = measure(lambda t, x, y: [y, 5 * (1 - x**2) * y - x], [2, 0], 35, rows=140)
    table = pd.DataFrame(scatter(states, 0.02), columns=["x", "y"]).assign(t=t)

    result = fit(table, ["x' = y", "y' = mu*(1 - x^2)*y - x"])

    assert result.answer.left_out == []
    check_constants(result, 0.01, mu=5)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_advice_on_a_switched_input_would_settle_the_matter(lagged, scatter, noise):
    """With u only ever 0 or 1, nothing but a value in between tells u from its square."""
    u = (np.arange(600) % 200 >= 80).astype(float)
    x = scatter(lagged(0.05, 0.05 * u, 1), noise)

    result = discover(pd.DataFrame({"t": np.arange(600), "x": x, "u": u}))

    full = result.predict({"x": 0.0, "u": 1.0}).to_numpy()
    assert full == pytest.approx(0.05, rel=0.02)
    advice = result.answer.next_experiment
    assert result.verdict == "ambiguous" or advice is None
    assert advice is None or 0 < advice["u"] < 1


def test_advice_names_no_negative_concentration(measure):
    t, states = measure(lambda t, c: [-2 * c / (4 + c)], [3], 12, rows=25, noise=0.04)

    result = discover(pd.DataFrame({"t": t, "C": states[:, 0]}))

    assert result.rivals
    assert result.answer.next_experiment["C"] > 0


def test_a_forecast_from_many_experiments_heeds_the_few_that_were_treated():
    rng, t = np.random.default_rng(0), np.linspace(0, 3, 8)
    doses = [0.0] * 101 + [2.0] * 4
    tables = (
        pd.DataFrame(
            {
                "run": run,
                "t": t,
                "u": u,
                "x": 3 * np.exp(-(0.5 + 0.1 * u) * t) + rng.normal(0, 0.01, 8),
            }
        )
        for run, u in enumerate(doses)
    )

    result = fit(
        pd.concat(tables), ["x' = -k*x - b*u*x"], group="run", input="u", constants="shared"
    )

    assert result.answer.predictions[0].r2["x"] > 0.999


def test_a_short_test_record_that_falls_to_zero_is_predicted():
    t, rng = np.arange(8.0), np.random.default_rng(0)
    data = pd.DataFrame({"t": t / 2, "x": 3 * np.exp(-0.55 * t) + rng.normal(0, 0.01, 8)})
    other = pd.DataFrame({"t": t, "x": [1.36, 0.45, 0.15, 0.05, -0.01, 0.001, -0.002, 0.001]})

    assert fit(data, ["x' = -k*x"]).score(other)["x"] > 0.99
