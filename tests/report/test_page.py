import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from dolq_engine.data.dataset import Change, Experiment
from dolq_engine.report import page
from dolq_engine.report.axes import Axis
from dolq_engine.report.charts import Chart, Mark
from dolq_engine.report.plots import Plots
from dolq_engine.report.traces import traces
from dolq_engine.results.answer import LeftOut

BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
MEASURE = """<script>
onload = () => document.body.textContent = JSON.stringify(Array.from(frames, frame => {
  const page = frame.document, all = query => [...page.querySelectorAll(query)];
  all("details").forEach(part => part.open = true);
  const [above, below] = all("mfrac > *").map(part => part.getBoundingClientRect());
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    spilt: all("td").filter(cell => cell.scrollWidth > cell.clientWidth + 1).length,
    stacked: above.bottom <= below.top,
    empty: all(".chart").filter(chart => !chart.querySelector("svg").getBBox().width).length,
    narrowest: Math.min(...all(".chart").map(chart => chart.getBoundingClientRect().width)),
    requests: frame.performance.getEntriesByType("resource").length,
  };
}));
</script>"""


def with_rows(result, times, states, inputs):
    experiment = Experiment("run 1", times, states[:, None], inputs[:, None])
    return replace(result, data=replace(result.data, experiments=(experiment,)))


def test_the_page_tells_the_whole_result(decay):
    answer = decay.answer.model_copy(update={"next_experiment": {"x": 7.5}, "stopped": "time"})
    text = page.render(replace(decay, answer=answer))
    expected = [
        "The data single out these equations.",
        "Start from x = 7.5",
        "stopped at its time limit",
        "R² on the last fifth: x 0.9800",
        "-0.51 to -0.49",
        "library. a simple term",
        "×120",
        "It matches the mechanism.",
        "Residuals",
        "phase portrait",
        "+1.5",
        "1,000 tokens in, 200 out",
        "dolq-engine run trial.csv",
    ]
    assert [part for part in expected if part not in text] == []


def test_a_million_rows_make_a_small_page_that_misses_no_pulse(make_result):
    times = np.arange(1e6)
    pulses = 1.0 * (times % 97 == 50)
    result = make_result({"x": "u"}, [[0]], range(3), {"u": [0, 0, 0]})
    result = with_rows(result, times, np.cumsum(pulses), pulses)
    assert len(page.render(result).encode()) < 1_000_000
    assert np.abs(traces(result)[0].residuals["x"]).max() < 2


def test_thinning_keeps_a_state_that_is_seldom_measured(heater):
    times = np.linspace(0, 8, 50_000)
    states = np.where(np.arange(50_000) % 9973 == 7, 1.0, np.nan)
    [trace] = traces(with_rows(heater, times, states, np.zeros(50_000)))
    assert np.nansum(trace.measured["x"]) == 6


def test_a_failed_simulation_is_said_and_drawn_as_far_as_it_got(decay):
    text = page.render(
        replace(decay, answer=decay.answer.model_copy(update={"model": ["x' = x**2"]}))
    )
    assert "the simulation failed" in text
    assert not re.search(r'd="[^"]*(nan|inf)', text)


def test_a_blow_up_does_not_flatten_the_data():
    x = np.arange(3.0)
    marks = [Mark("dots", x, x), Mark("line", x, np.array([0, 1, 1e30]), loose=True)]
    assert max(map(float, re.findall(r'"end">([\d.e]+)<', Chart("", "", marks).svg()))) == 3


@pytest.mark.parametrize("seed", range(30))
def test_ticks_are_distinct_and_stand_at_their_values(seed):
    rng = np.random.default_rng(seed)
    low = rng.normal() * 10.0 ** rng.integers(-9, 10)
    axis = Axis.around([np.array([low, low + abs(low) * 10 ** rng.uniform(-13, 3)])])
    places, labels = zip(*axis.ticks(int(rng.integers(2, 9)), 0, 400), strict=True)
    values = np.array([float(label.replace("−", "-")) for label in labels])
    assert len(set(labels)) == len(labels) >= 2
    assert axis.place(values, 0, 400) == pytest.approx(places, abs=0.2)


def marks(chart, kind):
    return [mark for mark in chart.marks if mark.kind == kind]


def test_a_fit_has_its_statements_and_one_table_of_constants(drug):
    text = page.render(drug)
    assert text.count("95% interval") == 1
    expected = ["<mo>→</mo>", "<mo>:=</mo>", "<mo>+=</mo>", "fixed", "derived", "log-likelihood"]
    assert [part for part in [*expected, "G = 100, A = 0"] if part not in text] == []


def test_an_observable_is_drawn_with_every_replicate_and_a_positive_band(drug):
    noisy = {"C": drug.answer.noise["C"].model_copy(update={"proportional": 3.0})}
    result = replace(drug, answer=drug.answer.model_copy(update={"noise": noisy}))
    plots = Plots(result, result.notation, traces(result))
    assert (plots.measured, plots.unmeasured) == (["C"], ["G", "A"])
    chart = plots.course("C")
    assert marks(chart, "dots")[0].y.tolist() == drug.data.experiments[0].states[:, 0].tolist()
    assert np.nanmin(marks(chart, "band")[0].y) > 0
    assert np.abs(marks(plots.residuals("C"), "dots")[0].y).max() < 0.1


def test_a_line_jumps_at_a_dose_and_each_row_is_set_against_its_own_side(bolus):
    [trace] = traces(bolus)
    at_dose = trace.simulated["C"][trace.simulated["t"] == 4]
    assert np.diff(at_dose) == pytest.approx([2.5], rel=0.02)
    assert np.abs(trace.residuals["C"]).max() < 0.05


def test_what_was_left_out_is_listed_and_marked(decay):
    [experiment] = decay.data.experiments
    states = np.where(experiment.lines[:, None] == 6, 1e6, experiment.states)
    rows = ", ".join(map(str, range(6, 3000, 2)))
    out = LeftOut(experiment="run 1", column="x", line=6, time=1, value=1e6, reason="outlier")
    changes = {"left_out": [out], "changes": [Change("Left x out", "run 1", rows)]}
    data = replace(decay.data, experiments=(replace(experiment, states=states),))
    result = replace(decay, answer=decay.answer.model_copy(update=changes), data=data)
    chart = Plots(result, result.notation, traces(result)).course("x")
    assert [(*mark.x, *mark.y) for mark in marks(chart, "crosses")] == [(1, 1e6)]
    assert np.nanmax(marks(chart, "dots")[0].y) == 2
    text = page.render(result)
    assert f"Left x out (run 1, lines {rows})." in text
    assert text.count(" 4.0m-3.5 -3.5l7 7") == 2  # at the upper edge, with the residuals too


def test_in_a_browser_at_laptop_and_phone_width(make_result, drug, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser and os.environ.get("CI") != "true":
        pytest.skip("Chromium is not installed")
    assert browser, "CI needs Chromium"
    times = np.linspace(0, 5, 20)
    ring = {f"x{n}": f"1.234/(1 + x{(n + 1) % 10}**2) - 0.5678*x{n} + 0.1*t" for n in range(10)}
    ten = make_result(ring, [np.arange(10.0)], times, noise=0.05, summary="long" * 50)
    many = make_result(
        {"biomass": "-0.0001234*biomass**2*exp(-t) - 1/(9 + biomass)"},
        np.linspace([1], [5], 72),
        times,
        noise=0.05,
    )
    frames = (
        f'<iframe width="{width}" srcdoc="{html.escape(text)}"></iframe>'
        for text in (*map(page.render, (ten, many, drug)), page.render_summary([ten, many, drug]))
        for width in (1280, 360)
    )
    path = tmp_path / "frames.html"
    path.write_text(f'<!doctype html><meta charset="utf-8">{MEASURE}{"".join(frames)}', "utf-8")
    flags = [*BROWSER_FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    shown = subprocess.run([browser, *flags, path.as_uri()], capture_output=True, timeout=120)
    measures = json.loads(re.search(rb"<body>(.*)</body>", shown.stdout, re.DOTALL)[1])
    assert len(measures) == 8
    for measure in measures:
        assert measure.pop("narrowest") > 140
        assert measure == {"overflow": 0, "spilt": 0, "stacked": True, "empty": 0, "requests": 0}
