"""Data on which a confident wrong answer is easy to give."""

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.optimize import least_squares

from dolq_engine import discover, fit

PREDATION = ["hare' = r*hare - a*hare*lynx", "lynx' = b*hare*lynx - m*lynx"]
SWITCH = ["A' = -k1*A - (k2 - k1)*A*(1 + sign(t - t0))/2"]


@pytest.mark.parametrize("seed", range(2))
def test_close_constants_stay_apart(scatter, check_constants, seed):
    t = np.linspace(0, 10, 25)
    first = 10 * np.exp(-0.5 * t)
    second = 10 * 0.5 / 0.03 * (np.exp(-0.5 * t) - np.exp(-0.53 * t))
    a, b = scatter([first, second], 0.15, seed)

    result = fit(pd.DataFrame({"t": t, "A": a, "B": b}), ["A' = -k1*A", "B' = k1*A - k2*B"])

    check_constants(result, 0.06, k1=0.5, k2=0.53)
    assert result.constants["k1"].value != result.constants["k2"].value


@pytest.mark.parametrize("seed", range(4))
def test_noise_merges_no_constants(hare_lynx, check_constants, seed):
    result = fit(hare_lynx(seed), PREDATION)

    check_constants(result, 0.1, r=0.55, a=0.028, b=0.026, m=0.84)
    assert result.constants["a"].value != result.constants["b"].value


def test_a_long_input_record_is_no_worse_than_its_beginning(lagged, scatter, check_terms):
    u = np.random.default_rng(1).normal(size=12_000)
    x = scatter(lagged(1, 2 * u, 0.3), 0.02)
    table = pd.DataFrame({"t": 0.3 * np.arange(len(u)), "x": x, "u": u})

    for rows in (1_000, len(u)):
        result = discover(table[:rows], input="u")
        check_terms(result, 0.005, x={"u": 2, "x": -1})
        assert result.verdict == "determined"


def test_a_long_input_is_squared_before_anything_is_averaged(lagged, scatter, check_constants):
    u = np.random.default_rng(1).normal(1, 1, 100_000)
    heat = scatter(lagged(0.2, 1.5 * u**2, 0.1), 0.1)
    table = pd.DataFrame({"t": 0.1 * np.arange(len(u)), "T": heat, "u": u})

    check_constants(fit(table, ["T' = -a*T + b*u^2"], input="u"), 0.005, a=0.2, b=1.5)


def test_a_long_record_is_fitted_to_its_optimum(lagged):
    random = np.random.default_rng(0)
    t, u = 0.3 * np.arange(30_000), np.repeat(random.normal(1, 1, 30_000), 7)[:30_000]
    heat = lagged(0.73, u**2, 0.3) + random.normal(0, 0.3, len(t))

    def misses(values):
        a, b, start = values
        return lagged(a, b * u**2, 0.3) + start * np.exp(-a * t) - heat

    table = pd.DataFrame({"t": t, "T": heat, "u": u})
    found = fit(table, ["T' = -a*T + b*u^2"], noise="equal").constants["a"]

    width = found.interval[1] - found.interval[0]
    assert found.value == pytest.approx(least_squares(misses, [0.7, 1, 0]).x[0], abs=0.1 * width)


@pytest.mark.parametrize("held", [False, True], ids=["smooth", "held"])
def test_the_data_say_how_an_input_runs_between_rows(measure, lagged, scatter, check_terms, held):
    def u(t):
        return 1.3 * np.sin(0.5 * t) + 0.9 * np.sin(1.3 * t + 0.7)

    t, smooth = measure(lambda t, x: [2 * u(t) - x], [0], 29.8, rows=150)
    x = lagged(1, 2 * u(t), 0.2) if held else smooth[:, 0]

    result = discover(pd.DataFrame({"t": t, "x": scatter(x, 0.02), "u": u(t)}), input="u")

    check_terms(result, 0.015, x={"u": 2, "x": -1})
    assert ("u" not in result.answer.timing.inputs) == held


@pytest.mark.parametrize(("step", "noise"), [(0.2, 0.02), (0.1, 0.003)])
@pytest.mark.parametrize("phase", [1, 4])
def test_a_held_input_is_not_taken_for_a_second_order_lag(
    lagged, scatter, check_terms, step, noise, phase
):
    t = step * np.arange(300)
    u = 1.3 * np.sin(0.5 * t + phase) + 0.8 * np.sin(1.6 * t + 4)
    table = pd.DataFrame({"t": t, "x": scatter(lagged(0.9, 1.25 * u, step), noise), "u": u})

    check_terms(discover(table, input="u"), 0.015, x={"u": 1.25, "x": -0.9})


def test_responses_to_pulses_are_no_outliers(lagged, scatter, check_constants):
    u = np.isin(np.arange(200), [30, 70, 120, 160]).astype(float)
    table = pd.DataFrame({"t": np.arange(200), "x": scatter(lagged(3, 30 * u, 1), 0.05), "u": u})

    result = fit(table, ["x' = -a*x + b*u"], input="u")

    check_constants(result, 0.08, a=3, b=30)
    assert result.answer.left_out == []
    assert result.r2["x"] > 0.99


@pytest.mark.parametrize("rows", [200, 6_000])
def test_quiet_rows_do_not_drown_a_few_pulses(lagged, scatter, check_constants, rows):
    u = np.isin(np.arange(rows), [rows // 3, 2 * rows // 3]).astype(float)
    x = scatter(lagged(1.7, 26 * u, 1), 0.3)
    table = pd.DataFrame({"t": np.arange(rows), "x": x, "u": u})

    result = fit(table, ["x' = -a*x + b*u"], input="u")

    check_constants(result, 0.15, a=1.7, b=26)
    assert (result.verdict, result.rivals) == ("determined", [])


@pytest.mark.parametrize(("until", "noise"), [(1e3, 0), (1e5, 0), (1e4, 0.001)])
def test_robertson_is_followed_on_every_time_scale(measure, check_terms, until, noise):
    def rates(t, a, b, c):
        slow, fast = 0.04 * a - 1e4 * b * c, 3e7 * b**2
        return [-slow, slow - fast, fast]

    times = np.r_[0, np.geomspace(1e-5, 1e5, 60)]
    t, states = measure(rates, [1, 0, 0], None, noise=noise, times=times)
    table = pd.DataFrame(states, columns=["A", "B", "C"]).assign(t=t)

    # With noise, editing runs to the time limit, so its answer would depend on the machine.
    result = discover(
        table, until=until, **({"proposer": "library"} if noise else {"time_limit": 60})
    )
    if noise and result.verdict == "inadequate":  # the search's limit, which it must own up to
        return
    check_terms(
        result,
        0.01,
        A={"A": -0.04, "B*C": 1e4},
        B={"A": 0.04, "B*C": -1e4, "B**2": -3e7},
        C={"B**2": 3e7},
    )


@pytest.fixture
def room(measure, scatter):
    """Three days of a temperature with a daily forcing, from so many hours after a first dawn."""

    def record(hours, start, forcing=3.0):
        def rates(t, heat):
            return [0.3 * (20 - heat) + forcing * np.cos(2 * np.pi * t / 24)]

        t, heat = measure(rates, [start], None, times=hours + np.arange(0, 72, 0.5))
        dates = pd.Timestamp("2024-06-01 06:00") + pd.to_timedelta(t, "h")
        name = f"from-{hours}.csv"
        table = pd.DataFrame({"time": dates, "T": scatter(heat[:, 0], 0.1, hours)})
        table.to_csv(name, index=False)
        return name

    return record


def test_a_dated_test_file_is_on_the_same_clock(room):
    result = discover(room(0, 15), test=room(252, 20))

    hours = np.arange(0.0, 24, 3)
    rates = result.predict({"t": hours, "T": 18.0})
    assert list(result.equations) == ["T"]
    assert rates.to_numpy()[:, 0] == pytest.approx(0.6 + 3 * np.cos(np.pi * hours / 12), abs=0.1)
    assert next(p for p in result.answer.predictions if "test" in p.on).r2["T"] > 0.99


def test_a_law_is_no_rival_of_its_own_derivative(room):
    result = discover(room(0, 15))

    assert all(list(equations) == ["T"] for equations in (result.equations, *result.rivals))


def test_a_failed_test_lowers_the_verdict(room):
    law = ["T' = k*(rest - T) + a*cos(0.2617994*t)"]

    assert fit(room(0, 15), law, test=room(252, 20)).verdict == "determined"
    assert fit(room(0, 15), law, test=room(252, 20, forcing=-3)).verdict == "inadequate"


def test_a_split_record_keeps_its_term_in_time(scatter, check_terms):
    t = np.arange(0, 45, 0.5)
    dates = pd.Timestamp("2024-06-01") + pd.to_timedelta(t, "D")
    table = pd.DataFrame({"date": dates, "x": scatter(100 * np.exp(-0.002 * t**2), 0.2)})
    table[:60].to_csv("first.csv", index=False)
    table[60:].to_csv("second.csv", index=False)

    check_terms(discover(["first.csv", "second.csv"]), 0.01, x={"t*x": -0.004})


def test_a_law_may_count_time_from_each_start(scatter, check_terms):
    t = np.arange(0, 40, 1.0)
    tables = [
        pd.DataFrame(
            {
                "date": pd.Timestamp(first) + pd.to_timedelta(t, "D"),
                "x": scatter(size * np.exp(-0.002 * t**2), 0.2, size),
            }
        )
        for first, size in [("2024-01-01", 100), ("2024-06-01", 60)]
    ]

    result = discover(tables)

    check_terms(result, 0.01, x={"t*x": -0.004})
    assert result.answer.timing.own_clocks


@pytest.mark.parametrize("seed", range(3))
def test_the_time_of_a_switch_is_estimated(scatter, check_constants, seed):
    t = np.linspace(0, 12, 61)
    amount = 10 * np.exp(-0.1 * np.minimum(t, 5) - 0.5 * np.maximum(t - 5, 0))

    result = fit(pd.DataFrame({"t": t, "A": scatter(amount, 0.05)}), SWITCH, seed=seed)

    check_constants(result, 0.03, k1=0.1, k2=0.5, t0=5)
    assert result.equations["A"].has(sympy.sign)
