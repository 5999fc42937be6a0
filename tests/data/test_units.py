"""Units that differ between files, test files and schedules are converted or refused."""

import numpy as np
import pandas as pd
import pytest

import dolq_engine
from dolq_engine.cli.scenario import schedule
from dolq_engine.data.layout import Layout
from dolq_engine.data.reading import read, read_like
from dolq_engine.data.schedule import read_schedule
from dolq_engine.errors import InputError

T = np.arange(6) * 30.0
X = 20 + T**2 / 900


def further(first, second, way):
    """The second table's experiment, read with the first or after it."""
    if way == "together":
        [dataset] = read([first, second], Layout())
    else:
        dataset = read_like([second], Layout(), read([first], Layout())[0])
    return dataset.experiments[-1], dataset


@pytest.mark.parametrize("way", ["together", "after"])
@pytest.mark.parametrize(
    ("unit", "other", "values"),
    [
        ("g", "mg", X * 1000),
        ("°C", "K", X + 273.15),
        ("°C", "°F", X * 1.8 + 32),
        ("mM", "µmol/L", X * 1000),
        ("mg/l", "g L-1", X / 1000),
        ("cells/mL", "cells/L", X * 1000),
    ],
)
def test_units_are_converted(way, unit, other, values):
    first = pd.DataFrame({"Time (s)": T, f"m ({unit})": X})
    second = pd.DataFrame({f"m ({other})": values, "Time (Minutes)": T / 60})
    experiment, dataset = further(first, second, way)
    np.testing.assert_allclose([experiment.times, experiment.states[:, 0]], [T, X], rtol=1e-12)
    assert (dataset.time.unit, dataset.states[0].unit) == ("s", unit)
    assert [change.lines for change in dataset.changes] == ["all", "all"]


@pytest.mark.parametrize("way", ["together", "after"])
@pytest.mark.parametrize(
    ("heading", "other"),
    [
        ("m (g)", "m (mL)"),
        ("m (g)", "m (scoops)"),
        ("m (Hz)", "m (rpm)"),
        ("m (mL)", "m (ML)"),
        ("m (L)", "m (gal)"),
        ("m (mW)", "m (dBm)"),
        ("m (600nm)", "m (450nm)"),
        ("m (C)", "m (F)"),
        ("m (°C)", "m (K)"),  # the same numbers, so differences
        ("ΔT (°C)", "ΔT (°F)"),
    ],
)
def test_doubtful_units_are_refused(way, heading, other):
    with pytest.raises(InputError, match="different units"):
        further(pd.DataFrame({"t": T, heading: X}), pd.DataFrame({"t": T, other: X}), way)


@pytest.mark.parametrize("way", ["together", "after"])
def test_units_under_the_headings_are_converted(write, way):
    def table(units, scale):
        rows = "".join(f"{t / scale},{x}\n" for t, x in zip(T, X, strict=True))
        return write(f"Time,m\n{units}\n{rows}", f"{scale}.csv")

    experiment, _ = further(table("s,g", 1), table("min,kg", 60), way)
    np.testing.assert_allclose([experiment.times, experiment.states[:, 0]], [T, X * 1000])


def test_a_heading_may_be_the_unit_of_time():
    first, second = pd.DataFrame({"Seconds": T, "m": X}), pd.DataFrame({"Minutes": T / 60, "m": X})
    assert further(first, second, "after")[0].times.tolist() == T.tolist()


def test_a_unit_that_the_user_gave_holds_for_further_data():
    table, layout = pd.DataFrame({"t": T, "m (k)": X}), Layout(variables={"m": {"unit": "pelts"}})
    again = read_like([table], layout, read([table], layout)[0])
    assert again.columns()["m"].tolist() == X.tolist()


@pytest.fixture(scope="module")
def heater():
    times = np.arange(0, 600, 5.0)
    warmth = 25 * (1 - np.exp(-np.maximum(times - 50, 0) / 100))
    table = pd.DataFrame({"Time (s)": times, "T": warmth, "Q (W)": 50.0 * (times >= 50)})
    return dolq_engine.fit(table, ["T' = b*Q - a*T"], input=["Q"])


@pytest.mark.parametrize(
    "text",
    [
        "Time (s),Q (W)\n0,0\n120,0\n120,80\n300,80\n300,0\n",
        "Time (s),Q (W)\n0,0\n120,80\n300,80\n",
        "Time (min),Q (kW)\n0,0\n2,0.08\n3,\n5,0.08\n",
        "t,Q\n0,0\n120,80\n300,0\n",
        "Time,Q\n0:00:00,0\n0:02:00,80\n0:05:00,80\n",
    ],
)
def test_a_schedule(heater, write, text):
    times, inputs = schedule(heater, None, write(text), None, None)
    last = heater.simulate(None, times, inputs).iloc[-1]
    assert (last["t"], last["T"]) == pytest.approx((300, 40 * (1 - np.exp(-1.8))), rel=1e-3)


def test_a_dated_schedule_is_on_the_clock_of_the_run(write):
    moments = pd.date_range("2024-06-01", periods=6, freq="h")
    layout = Layout(input=["u"], interpolate=True)
    [like] = read([pd.DataFrame({"when": moments, "x": X, "u": T})], layout)
    text = "when,u\n2024-06-02 00:00,1\n2024-06-02 06:00,2\n2024-06-02 06:00,5\n"
    times, inputs = read_schedule(write(text), layout, like)
    assert (times.tolist(), inputs["u"].tolist()) == ([24, 30, 30], [1, 2, 5])
