"""What real models have: processes, measured sums, known starts, doses, lags and decades."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from dolq_engine import InputError, discover, fit


def noisy(values, share, seed=0):
    return values * np.exp(np.random.default_rng(seed).normal(0, share, np.shape(values)))


def metabolite():
    t = np.repeat([0, 1, 3, 7, 14, 21, 35, 50, 75, 100, 120.0], 2)
    parent = 100 * np.exp(-0.1 * t)
    made = 0.5 * 0.1 / (0.1 - 0.005) * (100 * np.exp(-0.005 * t) - parent)
    errors = np.random.default_rng(0).normal(0, 0.7, (2, len(t)))
    table = pd.DataFrame({"t": t, "P": parent + errors[0], "M": made + errors[1]})
    model = ["P -> M; f*k*P", "P -> ; (1 - f)*k*P", "M -> ; km*M", "M(0) = 0"]
    return table, model, {}, {"k": 0.1, "f": 0.5, "km": 0.005}


def second_order_process():
    t = np.linspace(0, 10, 30)
    single = 4 / (1 + 2 * 0.15 * 4 * t)
    table = pd.DataFrame({"t": t, "A": noisy(single, 0.02), "D": noisy(2 - single / 2, 0.02, 1)})
    return table, ["2 A -> D; k*A^2"], {}, {"k": 0.15}


def measured_sum():
    """Infectious and other virus after a protease inhibitor, from a steady state."""
    t = np.r_[np.linspace(0, 1.5, 13), 2:8]
    rates = np.array([[-0.5, 0.5, 0], [0, -3, 0], [3, 0, -3]])
    load = [1e5 * (expm(rates * time) @ [1, 1, 0])[1:].sum() for time in t]
    model = ["I' = d*(Vi - I)", "Vi' = -c*Vi", "Vni' = c*(I - Vni)", "V := Vi + Vni"]
    model += ["I(0) = V0", "Vi(0) = V0", "Vni(0) = 0"]
    table = pd.DataFrame({"t": t, "V": noisy(load, 0.01)})
    return table, model, {"noise": "log"}, {"c": 3, "d": 0.5, "V0": 1e5}


def dose_as_a_start():
    """The first sample comes after the dose. The volume is known, so the rates cannot swap."""
    t = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24])
    level = 320 / 30 * 1.5 / (1.5 - 0.08) * (np.exp(-0.08 * t) - np.exp(-1.5 * t))
    table = pd.DataFrame({"t": t, "C": noisy(level, 0.02), "dose": 320})
    model = ["G' = -ka*G", "C' = ka*G/30 - ke*C", "G(0) = dose", "C(0) = 0"]
    return table, model, {}, {"ka": 1.5, "ke": 0.08}


def boluses():
    """A sample in a dose's row is taken before it, and some doses have no sample."""
    t = np.arange(0, 49, 1.5)
    doses = {0: 100, 12: 100, 24: 50, 36: 150}
    level = sum(dose / 8 * np.exp(-0.2 * (t - at)) * (t > at) for at, dose in doses.items())
    table = pd.DataFrame({"t": t, "C": noisy(level, 0.03), "dose": pd.Series(t).map(doses)})
    table.loc[table.t.isin([0, 24]), "C"] = np.nan
    return table, ["C -> ; k*C", "C += dose/V", "C(0) = 0"], {}, {"k": 0.2, "V": 8}


def dead_time():
    t, steps = np.arange(0, 600, 5.0), {50: 40, 250: -30, 400: 50}
    u = sum(size * (t >= at) for at, size in steps.items())
    rise = sum(size * -np.expm1(-np.maximum(t - at - 22, 0) / 60) for at, size in steps.items())
    heat = 23 + 0.7 * rise + np.random.default_rng(0).normal(0, 0.15, len(t))
    model = ["T' = (rest - T + gain*u(t - lag))/tau"]
    truth = {"rest": 23, "gain": 0.7, "lag": 22, "tau": 60}
    return pd.DataFrame({"t": t, "T": heat, "u": u}), model, {}, truth


def delayed_logistic():
    """Solved by the method of steps, with the first value as the history."""
    pieces = [lambda t: [20.0]]
    for start in np.arange(0, 40, 2.5):
        past = pieces[-1]

        def rates(t, n, past=past):
            return 0.7 * n * (1 - past(t - 2.5)[0] / 100)

        span = (start, start + 2.5)
        pieces.append(solve_ivp(rates, span, past(start), dense_output=True, rtol=1e-10).sol)
    t = np.arange(0, 40, 0.5)
    size = [pieces[1 + int(time // 2.5)](time)[0] for time in t]
    table = pd.DataFrame({"t": t, "N": noisy(size, 0.03)})
    return table, ["N' = r*N*(1 - N(t - lag)/K)"], {}, {"r": 0.7, "lag": 2.5, "K": 100}


def infusion():
    """Three compartments. The rows that start and stop the pump have no measurement."""
    t = np.r_[0, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 20, 20.5, 21:26, 27, 30, 35, 40:130:10]
    rates = np.array([[-1.08, 0.25, 0.02], [0.45, -0.25, 0], [0.05, 0, -0.02]])
    steady = np.linalg.solve(-rates, [72 / 5, 0, 0])
    level = [(expm(rates * max(s - 20, 0)) - expm(rates * s)) @ steady for s in t]
    table = pd.DataFrame({"t": t, "C": noisy(np.array(level)[:, 0], 0.01), "Rate": 72 * (t < 20)})
    table.loc[table.t.isin([0, 20]), "C"] = np.nan
    model = ["C' = Rate/V - (k10 + k12 + k13)*C + k21*P + k31*Q"]
    model += ["P' = k12*C - k21*P", "Q' = k13*C - k31*Q", "CL := V*k10"]
    model += ["C(0) = 0", "P(0) = 0", "Q(0) = 0"]
    return table, model, {"noise": "log"}, {"V": 5, "CL": 2.9}


KINDS = [
    metabolite,
    second_order_process,
    measured_sum,
    dose_as_a_start,
    boluses,
    dead_time,
    delayed_logistic,
    infusion,
]


@cache
def fitted(kind, seed=0):
    table, model, settings, _ = kind()
    return fit(table, model, seed=seed, **settings)


@pytest.mark.parametrize("kind", KINDS)
def test_constants_are_found_with_no_guesses(check_constants, kind):
    result = fitted(kind)

    check_constants(result, 0.1, **kind()[3])
    assert min(result.r2.values()) > 0.98
    assert result.answer.left_out == []


@pytest.mark.parametrize("kind", KINDS)
def test_seeds_agree(kind):
    first = fitted(kind)
    for other in (fitted(kind, 1), fitted(kind, 2)):
        assert other.verdict == first.verdict
        for name in kind()[3]:
            expected = first.constants[name].value
            assert other.constants[name].value == pytest.approx(expected, rel=0.003)


@pytest.mark.parametrize("kind", [metabolite, measured_sum, boluses, dead_time])
def test_the_model_of_a_fit_can_be_fitted_again(kind):
    table, _, settings, _ = kind()
    first = fitted(kind)

    again = fit(table, first.model, **settings)

    assert again.model == first.model
    for name, constant in first.constants.items():
        assert again.constants[name].value == pytest.approx(constant.value, rel=1e-3)


@pytest.mark.parametrize(
    ("rates", "start"),
    [
        (lambda t, s, i: [-0.002 * s * i, 0.002 * s * i - 0.4 * i], [760, 3]),
        (lambda t, x, v: [v, -2 * x - 0.3 * v], [1, 0]),
        (lambda t, x: [-1.5 * x / (2 + x)], [12]),
    ],
    ids=["shared flux", "second order", "inner constant"],
)
def test_the_model_of_a_search_can_be_fitted_again(measure, rates, start):
    t, states = measure(rates, start, 14, rows=80, noise=0.005)
    table = pd.DataFrame(dict(zip("xy", states.T[: 1 + (start[0] > 100)], strict=False)))
    found = discover(table.assign(t=t))

    again = fit(table.assign(t=t), found.model)

    assert again.answer.log_likelihood == pytest.approx(found.answer.log_likelihood, abs=0.5)
    for name, constant in found.constants.items():
        assert again.constants[name].value == pytest.approx(constant.value, rel=2e-3)


def test_log_noise_is_least_squares_on_logarithms_and_lists_its_zeros():
    t = np.arange(20.0)
    load = noisy(1e6 * np.exp(-0.7 * t), 0.3)
    load[[15, 18, 19]] = 0
    pd.DataFrame({"t": t, "V": load}).to_csv("load.csv", index=False)

    result = fit("load.csv", ["V' = -k*V"], noise="log")

    slope, _ = np.polyfit(t[load > 0], np.log(load[load > 0]), 1)
    assert result.constants["k"].value == pytest.approx(-slope, rel=1e-3)
    assert [value.line for value in result.answer.left_out] == [17, 20, 21]
    assert [change.lines for change in result.answer.changes] == ["17, 20-21"]


def test_a_bare_sum_beside_rates_is_asked_about_and_fits_as_a_definition(cli, check_constants):
    t = np.linspace(0, 20, 30)
    table = pd.DataFrame({"t": t, "X": noisy(2 * np.exp(0.15 * t) + 50 * np.exp(-0.4 * t), 0.02)})
    table.to_csv("tumour.csv", index=False)
    rates = ["S' = g*S", "R' = -c*R"]

    refused = cli("fit tumour.csv", [*rates, "X = S + R"])
    result = fit(table, [*rates, "X := S + R"])

    assert (refused.code, "X' =" in refused.err, "X :=" in refused.err) == (2, True, True)
    check_constants(result, 0.05, g=0.15, c=0.4)
    assert result.answer.experiments[0].start == pytest.approx({"S": 2, "R": 50}, rel=0.1)


def test_an_early_outbreak_determines_only_its_growth_rate():
    t = np.arange(12)
    table = pd.DataFrame({"day": t, "cases": noisy(45 * np.exp(0.41 * t), 0.05).round()})
    model = ["S' = -beta*S*I/1.4e9", "I' = beta*S*I/1.4e9 - gamma*I", "S(0) = 1.4e9"]

    result = fit(table, model, state="I=cases")

    assert result.answer.experiments[0].start["S"] == 1.4e9
    assert [result.constants[name].interval for name in ("beta", "gamma")] == [None, None]
    assert result.constants["gamma"].value >= 0
    low, high = result.answer.combinations["beta - gamma"].interval
    assert 0.38 < low < 0.41 < high < 0.44
    assert (result.verdict, "beta - gamma" in result.answer.summary) == ("ambiguous", True)


def test_an_infusion_begins_in_a_row_with_no_measurement():
    result = fitted(infusion)

    assert result.answer.experiments[0].start == {"C": 0, "P": 0, "Q": 0}
    assert result.constants["CL"].value == pytest.approx(2.9, rel=0.02)
    assert result.simulate()[["C", "P", "Q"]].to_numpy().min() >= 0


@pytest.mark.parametrize("cells", [1, 4e8])
def test_constants_that_span_decades_are_fitted_to_logarithms(measure, scatter, cells):
    def rates(t, target, infected, virus):
        new = 3e-5 * target * virus
        return [-new, new - 3 * infected, 4e6 * infected - 5 * virus]

    t, states = measure(rates, [1, 0, 0.5], 7, rows=22)
    truth = np.log(states[:, 2])
    y = scatter(truth, 0.2)
    model = ["T' = -b*T*V", "I' = b*T*V - d*I", "V' = p*I - c*V", "y := log(V)"]
    model += [f"T(0) = {cells}", "I(0) = 0"]

    result = fit(pd.DataFrame({"t": t, "y": y}), model, noise="equal")

    assert np.sum((result.simulate()["y"] - y) ** 2) <= np.sum((truth - y) ** 2)


@pytest.mark.xfail(reason="With no early rows, some seeds end at the local optimum d = 0")
@pytest.mark.parametrize("seed", range(3))
def test_a_few_cells_that_release_many_particles_are_fitted(measure, check_constants, seed):
    def rates(t, cells, old, new):
        return [0.004 * old - 0.6 * cells, -2 * old, 0.6 * 500 * cells - 2 * new]

    t, states = measure(rates, [15000, 2e6, 0], 7, rows=16)
    table = pd.DataFrame({"t": t, "V": noisy(states[:, 1] + states[:, 2], 0.03)})
    model = ["T' = 0.004*A - d*T", "A' = -c*A", "B' = 500*d*T - c*B", "V := A + B"]
    model += ["T(0) = 15000", "A(0) = 2e6", "B(0) = 0"]

    check_constants(fit(table, model, noise="log", seed=seed), 0.1, d=0.6, c=2)


def test_values_before_and_after_a_dose_are_not_averaged(check_constants):
    t = np.array([0, 0, 1, 2, 3, 4, 6, 8, 12, 24.0])
    table = pd.DataFrame({"t": t, "C": noisy(10 * np.exp(-0.2 * t), 0.03) * (np.arange(10) > 0)})

    with pytest.raises(InputError, match="C jumps"):
        fit(table, ["C' = -k*C"])
    dosed = table.assign(dose=[100] + [np.nan] * 9)
    check_constants(fit(dosed, ["C' = -k*C", "C += dose/V"]), 0.05, k=0.2, V=10)


def test_replicates_with_other_starts_are_not_averaged(check_constants):
    t = np.linspace(0, 14, 30)
    curves = [
        pd.DataFrame({"strain": strain, "replicate": replicate, "t": t}).assign(
            N=noisy(100 / (1 + (100 / start - 1) * np.exp(-0.8 * t)), 0.03, 3 * seed + replicate)
        )
        for seed, strain in enumerate("AB")
        for replicate, start in enumerate([0.5, 3, 15], 1)
    ]

    result = fit(pd.concat(curves, ignore_index=True), ["N' = r*N*(1 - N/K)"], group="strain")

    check_constants(result, 0.02, r=0.8, K=100)
