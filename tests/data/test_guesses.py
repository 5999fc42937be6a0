"""Where a guess at the layout would change the answer, reading stops and names the flag."""

import numpy as np
import pandas as pd
import pytest

from dolq_engine.data.layout import Layout, Mentions
from dolq_engine.data.reading import read
from dolq_engine.errors import InputError
from dolq_engine.model.statements import mentions

T = np.arange(600.0)
COOLING = 20 + 60 * np.exp(-T / 150)


@pytest.mark.parametrize(("rise", "resolution"), [(3, 1), (2, 1), (1.2, 0.5), (-3, 1)])
def test_a_coarse_sensor_is_a_state(load, rise, resolution):
    coarse = np.round((20 + rise * (1 - np.exp(-T / 150))) / resolution) * resolution
    assert load({"t": T, "T1": COOLING.round(1), "T2": coarse}).state_names == ("T1", "T2")


@pytest.mark.parametrize("levels", [(20, 21, 22), (20, 21, 20), (0, 1, 2), (0, 50, 100)])
def test_a_setting_in_single_steps_is_told_by_the_response(load, levels):
    setting, x = np.repeat(levels, 200), [10.0]
    for u in setting[:-1]:
        x.append(x[-1] + (u - x[-1]) / 30)
    noisy = x + np.random.default_rng(0).normal(0, 0.005, len(T))
    assert load({"t": T, "x": noisy, "u": setting}).input_names == ("u",)


def test_one_small_step_is_asked_about(load):
    with pytest.raises(InputError, match=r"--input T2.*--state T2"):
        load({"t": T, "T1": COOLING, "T2": 20 + (T > 200)})


def test_an_input_written_in_steps_is_not_a_group(load):
    times = np.repeat(np.arange(8), 2)[1:-1]
    dataset = load({"t": times, "x": np.sqrt(times), "u": np.arange(14) // 2 % 2}, input=["u"])
    assert dataset.columns()["u"][:5].tolist() == [0, 0, 1, 1, 0]


@pytest.mark.parametrize(
    "headings",
    [
        "Run 1: Time (s),Run 1: x (m),Run 2: Time (s),Run 2: x (m)",
        "Time (s) Run #1,x (m) Run #1,Time (s) Run #2,x (m) Run #2",
        "Trial 1,,Trial 2,\nTime,x,Time,x",
        "Time (s),x (m),Time (s),x (m)",
    ],
)
def test_runs_with_their_own_times_are_experiments(load, headings):
    rows = "".join(f"{n},{n * n}.5,{2 * n},-{n}.5\n" for n in range(6))
    dataset = load(f"{headings}\n{rows}6,36.5,,\n")
    assert dataset.state_names == ("x",)
    ends = [(e.times[-1], e.states[-1, 0]) for e in dataset.experiments]
    assert ends == [(6, 36.5), (10, -5.5)]


def growth(names):
    return {name: 1 / (1 + np.exp(3 - T / (90 + n))) for n, name in enumerate(names)}


@pytest.mark.parametrize(
    "names",
    [
        [f"A{n}" for n in range(1, 13)],
        ["OD B02", "OD C02", "OD D02"],
        ["rep1", "rep2"],
        ["x (m) run 1", "x (m) run 2"],
    ],
)
def test_wells_and_replicates_are_asked_about(load, names):
    table = {"time": T} | growth(names)
    with pytest.raises(InputError, match=r"--each.*--state"):
        load(table)
    assert len(read([table], Layout(each=True))) == len(names)
    assert len(load(table, state=[f"y={name}" for name in names]).experiments) == len(names)


def test_series_with_a_time_each_are_asked_about(load):
    table = {"Control time": T, "Treated time": T} | growth(["Control OD", "Treated OD"])
    with pytest.raises(InputError, match="--state 'OD=Control OD'"):
        load(table)


@pytest.mark.parametrize("names", [["A1", "A2"], [f"x{n}" for n in range(12)]])
def test_numbered_states_are_states(load, names):
    assert load({"time": T} | growth(names)).state_names == tuple(names)


def dosed(at, noise=0.02):
    times = np.array([0, 1, 2, 3, 4, 6, 8, 12, 13, 14, 16, 20, 24.0])
    row = int(np.searchsorted(times, at))
    times = np.insert(times, row, at)
    given = np.arange(len(times)) > row
    level = 10 * given * np.exp(-0.2 * (times - at)) + (at > 0) * 10 * np.exp(-0.2 * times)
    level *= 1 + np.random.default_rng(0).normal(0, noise, len(times))
    return {"t": times, "C": level, "dose": np.where(np.arange(len(times)) == row, 10, np.nan)}


@pytest.mark.parametrize(("at", "lines"), [(0, "1 and 2"), (12, "8 and 9")])
def test_a_jump_needs_a_dose(load, at, lines):
    with pytest.raises(InputError, match=rf"C jumps .* t = {at} \(lines {lines} .*C \+= dose"):
        load(dosed(at))
    assert load(dosed(at), since=at + 1).columns()["t"][0] == at + 1
    mentions = Mentions(frozenset("C"), frozenset("k"), frozenset(["dose"]))
    assert read([dosed(at)], Layout(), mentions=mentions)[0].dose_names == ("dose",)


@pytest.mark.parametrize("noise", [0.01, 0.3, 1])
def test_noisy_replicates_are_no_jump(load, noise):
    generator = np.random.default_rng(0)
    for repeats in [2, 3, [2] + [1] * 9, [1, 1, 1, 3, 1, 1, 2, 1, 1, 1]] * 8:
        times = np.repeat(np.arange(10.0), repeats)
        load({"t": times, "C": np.exp(-0.3 * times + generator.normal(0, noise, len(times)))})


def test_rates_headed_with_t_are_not_the_clocks_of_separate_series():
    t = np.linspace(0, 6, 60)
    table = {"t": t, "x0": np.sin(t), "x0_t": np.cos(t), "x1": np.exp(-t), "x1_t": -np.exp(-t)}
    assert read([pd.DataFrame(table)], Layout())[0].state_names == ("x0", "x1")


def subjects(*doses):
    level = [9, 7, 4, 3, 1.5]
    return pd.concat(
        pd.DataFrame({"subject": n, "t": [0, 1, 3, 4, 8], "C": level, "D": dose})
        for n, dose in enumerate(doses)
    )


@pytest.mark.parametrize("doses", [(4,), (4, 5.5), (4, 0), (np.nan, 4)])
def test_a_dose_on_every_row_is_one_dose_or_many(load, doses):
    table, message = subjects(*doses), r"'D' .* same number in every row.*A\(0\) = D/V"
    with pytest.raises(InputError, match=message):
        load(table, dose=["D"], group=["subject"])
    with pytest.raises(InputError, match=message):
        read([table], Layout(), mentions=Mentions(frozenset("C"), frozenset(), frozenset("D")))


def test_a_missed_sample_does_not_settle_a_repeated_dose(load):
    table = subjects(4, 5)
    table.loc[table.t == 3, ["C", "D"]] = np.nan
    with pytest.raises(InputError, match="same number in every row"):
        load(table, dose=["D"])


@pytest.mark.parametrize(
    ("doses", "totals"),
    [
        (([4] + [np.nan] * 4, [5, 0, 0, 0, 0]), [4, 5]),
        (([4] * 4 + [np.nan], 0), [16, 0]),
        ((4, [4, 4, 2, 2, 2]), [20, 14]),
    ],
)
def test_doses_that_differ_between_rows_are_each_given(load, doses, totals):
    experiments = load(subjects(*doses), dose=["D"], group=["subject"]).experiments
    assert [np.nansum(experiment.doses) for experiment in experiments] == totals


def test_a_start_takes_a_dose_that_is_on_every_row():
    named = Mentions(*mentions(["C' = -k*C", "C(0) = D/V"]))
    [dataset] = read([subjects(4, 5)], Layout(group=["subject"]), mentions=named)
    assert [set(e.inputs[:, 0]) for e in dataset.experiments] == [{4}, {5}]
