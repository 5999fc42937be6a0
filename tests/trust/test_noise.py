"""Intervals and forecasts under the noise that real experiments have, against closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.signal import lfilter

from dolq_engine import Result, fit
from dolq_engine.errors import InputError

DECAY = ["x' = -k*x"]


def reach(constant):
    return np.ptp(constant.interval) / 2


def test_known_sds_give_the_interval_and_likelihood_of_weighted_least_squares(scatter):
    t, sd = np.arange(20.0), np.linspace(0.2, 2, 20)
    x = scatter(1 + 3 * t, sd / 2)
    design = np.column_stack([t, t**0]) / sd[:, None]
    best = np.linalg.lstsq(design, x / sd, rcond=None)[0]

    result = fit(pd.DataFrame({"t": t, "x": x, "x_sd": sd}), ["x' = v"])

    assert result.constants["v"].value == pytest.approx(best[0], rel=1e-5)
    error = np.linalg.inv(design.T @ design)[0, 0] ** 0.5
    assert reach(result.constants["v"]) == pytest.approx(1.96 * error, rel=1e-2)
    expected = stats.norm.logpdf(x, best[0] * t + best[1], sd).sum()
    assert result.answer.log_likelihood == pytest.approx(expected, abs=1e-3)

    strict = fit(pd.DataFrame({"t": t, "x": scatter(1 + 3 * t, 0.5)}), ["x' = v"], sd="x=0.1")
    assert strict.verdict == "ambiguous"
    assert "times their standard deviations" in strict.answer.summary


def test_censored_values_count_as_in_tobits_likelihood(scatter):
    t = np.linspace(0, 10, 30)
    x = scatter(10 * np.exp(-0.3 * t), 0.4)
    below = x < 1.5

    def cost(p):
        mean = p[0] * np.exp(-p[1] * t)
        seen, unseen = stats.norm.logpdf(x, mean, p[2]), stats.norm.logcdf(1.5, mean, p[2])
        return -np.where(below, unseen, seen).sum()

    best = optimize.minimize(cost, [10, 0.3, 0.4], method="Nelder-Mead")
    table = pd.DataFrame({"t": t, "x": np.where(below, "<1.5", x.astype(str))})

    result = fit(table, DECAY, noise="equal")

    assert result.constants["k"].value == pytest.approx(best.x[1], rel=2e-3)
    assert result.answer.log_likelihood == pytest.approx(-best.fun, abs=0.02)


def test_correlated_errors_widen_the_interval_as_generalised_least_squares_does(scatter):
    t = np.arange(200.0)
    errors = lfilter([0.8], [1, -0.6], scatter(0 * t, 1, seed=3))
    design, covariance = np.column_stack([t, t**0]), 0.6 ** np.abs(t - t[:, None])
    error = np.linalg.inv(design.T @ np.linalg.solve(covariance, design))[0, 0] ** 0.5

    result = fit(pd.DataFrame({"t": t, "x": t / 2 + errors}), ["x' = v"])

    assert result.answer.errors.source == "correlated"
    assert result.answer.errors.correlation == pytest.approx(0.6, abs=0.15)
    assert reach(result.constants["v"]) == pytest.approx(1.96 * error, rel=0.3)


def test_survivors_have_the_error_of_counted_deaths_and_a_binomial_forecast():
    lives, t = np.random.default_rng(1).exponential(5, 2000), np.arange(0, 10.1, 0.5)
    alive = (lives > t[:, None]).sum(1)

    result = fit(pd.DataFrame({"t": t, "x": alive}), [*DECAY, "half := log(2)/k"])

    k, half = result.constants["k"], result.constants["half"]
    assert result.answer.errors.source == "dynamics"
    assert reach(k) == pytest.approx(1.96 * 0.2 / (2000 - alive[-1]) ** 0.5, rel=0.3)
    assert half.interval == pytest.approx(np.log(2) / np.array(k.interval[::-1]), rel=1e-3)
    [_, later] = result.forecast([10, 13]).itertuples()
    expected = stats.binom.interval(0.95, alive[-1], np.exp(-3 * k.value))
    assert (later.x_low, later.x_high) == pytest.approx(expected, abs=7)


def test_a_running_total_is_as_uncertain_as_its_count():
    t = np.arange(25.0)
    total = np.random.default_rng(0).poisson(40, 25).cumsum()

    result = fit(pd.DataFrame({"t": t, "x": total}), ["x' = v"])

    assert reach(result.constants["v"]) == pytest.approx(1.96 * (40 / 24) ** 0.5, rel=0.25)


def test_dynamics_too_noisy_for_a_trajectory_are_fitted_from_row_to_row(scatter):
    t = np.arange(120.0)
    x = lfilter([1], [1, -0.8], scatter(0 * t, 1, seed=2)) + 10
    line = stats.linregress(x[:-1], x[1:])

    result = fit(pd.DataFrame({"t": t, "x": x}), ["x' = k*(level - x)"])

    assert result.verdict == "ambiguous"
    assert result.constants["k"].value == pytest.approx(-np.log(line.slope), rel=0.2)
    assert result.answer.predictions[-1].r2["x"] == pytest.approx(line.rvalue**2, abs=0.02)
    [step] = result.forecast([120]).itertuples()
    assert step.x == pytest.approx(line.intercept + line.slope * x[-1], abs=0.3)
    assert step.x_measured_high - step.x_measured_low == pytest.approx(2 * 1.96, rel=0.2)


def test_large_relative_errors_are_found_to_be_log_normal(scatter):
    t = np.linspace(0, 10, 60)
    logs = scatter(5 - 0.7 * t, 0.7)

    result = fit(pd.DataFrame({"t": t, "x": np.exp(logs)}), DECAY)

    assert result.answer.noise["x"].log
    assert result.constants["k"].value == pytest.approx(-np.polyfit(t, logs, 1)[0], rel=1e-3)


def test_counts_are_fitted_as_by_poisson_regression():
    t = np.arange(30.0)
    x = np.random.default_rng(0).poisson(60 * np.exp(-0.12 * t))
    best = optimize.minimize(
        lambda p: -stats.poisson.logpmf(x, np.exp(p[0] - p[1] * t)).sum(), [4, 0.1]
    )

    result = fit(pd.DataFrame({"t": t, "x": x}), DECAY, noise="counts")

    assert result.constants["k"].value == pytest.approx(best.x[1], rel=3e-3)


def test_a_population_has_the_interval_of_its_subjects_and_names_a_covariate(scatter, cli):
    rng, t = np.random.default_rng(0), np.linspace(0, 8, 12)
    weights, heights = rng.uniform(40, 120, (2, 12))
    rates = 0.5 * (weights / 70) ** 0.75 * np.exp(rng.normal(0, 0.05, 12))
    rows = [
        (n, weights[n], heights[n], time, 2 + 8 * np.exp(-rates[n] * time))
        for n in range(12)
        for time in t
    ]
    table = pd.DataFrame(rows, columns=["subject", "Wt", "Ht", "t", "x"])
    table.assign(x=scatter(table.x, 0.02)).to_csv("subjects.csv", index=False)

    shown = cli("fit subjects.csv --out P", ["x' = -k*(x - base)", "half := log(2)/k"])

    result, logs = Result.load("P"), np.log(rates)
    k = result.constants["k"]
    interval = stats.t.interval(0.95, 11, logs.mean(), stats.sem(logs))
    assert k.interval == pytest.approx(np.exp(interval), rel=0.01)
    assert k.spread == pytest.approx(logs.std(ddof=1), rel=0.03)
    assert result.constants["half"].spread == pytest.approx(k.spread, rel=1e-3)
    assert [x.constants["k"] for x in result.answer.experiments] == pytest.approx(rates, rel=0.02)
    assert list(k.covariates) == ["Wt"]
    assert k.covariates["Wt"].value == pytest.approx(np.polyfit(np.log(weights), logs, 1)[0], 0.03)
    assert "spread" not in json.loads(result.to_json())["constants"]["base"]
    assert "as Wt to the power" in shown.out
    [later] = result.forecast([9], experiment="subject=3").itertuples()
    assert later.x == pytest.approx(2 + 8 * np.exp(-9 * rates[3]), abs=0.03)


def test_a_model_that_lacks_a_plain_term_is_not_determined(scatter):
    t = np.linspace(0, 6, 16)
    table = pd.DataFrame({"t": t, "x": scatter(0.5 + 9.5 * np.exp(-0.8 * t), 0.04)})

    result = fit(table, DECAY)

    assert result.verdict == "ambiguous"
    assert "A term 1 in x' would fit better" in result.answer.summary
    assert fit(table, ["x' = s - k*x"]).verdict == "determined"


def test_a_forecast_of_a_line_has_the_bands_of_regression(scatter, cli):
    t = np.arange(150.0)
    x = scatter(0.3 * t - 20, 1)
    pd.DataFrame({"t": t, "x": x}).to_csv("line.csv", index=False)
    cli("fit line.csv --out L", ["x' = v"])

    assert cli("forecast L --until 200 --points 3 --out f.csv --plot f.svg").code == 0

    last = pd.read_csv("f.csv").iloc[-1]
    leverage = 1 / 150 + (200 - t.mean()) ** 2 / np.sum((t - t.mean()) ** 2)
    assert last.x == pytest.approx(np.polyval(np.polyfit(t, x, 1), 200), abs=0.1)
    assert last.x_high - last.x_low == pytest.approx(3.92 * leverage**0.5, rel=0.3)
    assert last.x_measured_high - last.x_measured_low == pytest.approx(4, rel=0.15)
    assert "after the last measurement" in cli("forecast L --until 100").err
    with pytest.raises(InputError, match="begins at the last measurement"):
        Result.load("L").forecast([100, 200])


def test_intervals_on_noise_free_data_hold_the_truth(measure):
    t, x = measure(lambda t, x: [0.7 * x * (1 - x / 30)], [1], 12, rows=150)

    result = fit(pd.DataFrame({"t": t, "x": x[:, 0]}), ["x' = r*x*(1 - x/K)"])

    for name, true in {"r": 0.7, "K": 30}.items():
        low, high = result.constants[name].interval
        assert true * (1 - 1e-4) < low < true < high < true * (1 + 1e-4)


def test_a_forecast_believes_known_deviations(scatter):
    t = np.linspace(0, 6, 30)
    table = pd.DataFrame({"t": t, "x": scatter(10 * np.exp(-0.1 * t), 0.02), "x_sd": 0.5})

    [step] = fit(table, DECAY).forecast([7]).itertuples()

    assert step.x_measured_high - step.x_measured_low == pytest.approx(2 * 1.96 * 0.54, rel=0.15)


def test_no_noise_is_chosen_under_which_a_sound_model_fails():
    """Influenza in a boarding school: British Medical Journal, 4 March 1978."""
    in_bed = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
    table = pd.DataFrame({"t": range(14), "I": in_bed})

    result = fit(table, ["S + I -> 2 I; beta*S*I", "I -> ; g*I"])

    assert result.verdict == "ambiguous"
    low, high = result.constants["g"].interval or (0, np.inf)
    assert low < 0.46 < high
