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
from dolq_engine.model.reading import read_model
from dolq_engine.report import page
from dolq_engine.report.charts import Chart, Mark, figure
from dolq_engine.report.network import Network
from dolq_engine.report.plots import Plots
from dolq_engine.report.traces import traces
from dolq_engine.results.answer import Alternative, LeftOut
from dolq_engine.results.info import LLMUse

BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
MEASURE = """<script>
onload = () => document.body.textContent = JSON.stringify(Array.from(frames, frame => {
  const page = frame.document, all = query => [...page.querySelectorAll(query)];
  all("details").forEach(part => part.open = true);
  const [above, below] = all("mfrac > *").map(part => part.getBoundingClientRect());
  const charts = all(".chart").filter(chart => chart.checkVisibility());
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    spilt: all("td").filter(cell => cell.scrollWidth > cell.clientWidth + 1).length,
    stacked: above.bottom <= below.top,
    empty: charts.filter(chart => !chart.getBBox().width).length,
    narrowest: Math.min(...charts.map(chart => chart.getBoundingClientRect().width)),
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
        "R² in predicting the last fifth: x 0.9800",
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
    assert not re.search(r' d="[^"]*(nan|inf)', text)


def drawn(chart):
    [axes] = figure([chart]).axes
    return axes


def test_a_blow_up_does_not_flatten_the_data():
    x = np.arange(3.0)
    marks = [Mark("dots", x, x), Mark("line", x, np.array([0, 1, 1e30]), loose=True)]
    assert drawn(Chart("", "", marks)).get_ylim() == pytest.approx((0, 3), abs=0.2)


@pytest.mark.parametrize("seed", range(12))
def test_ticks_are_distinct(seed):
    rng, log = np.random.default_rng(seed), seed % 2
    low = abs(rng.normal()) * 10.0 ** rng.integers(-9, 10)
    y = np.array([low, low + low * 10 ** rng.uniform(-13 + 12 * log, 4)])
    axes = drawn(Chart("", "", [Mark("dots", y, y)], logarithmic="y" * log))
    shown = [x for x in axes.get_yticklabels() if x.get_position()[1] <= axes.get_ylim()[1]]
    assert len({label.get_text() for label in shown}) == len(shown) >= 2


def test_data_that_span_decades_get_a_log_axis(make_result, decay):
    steep = make_result({"x": "-2.0*x"}, [[2.0]], np.linspace(0, 5, 26))
    assert [axes.get_yscale() for axes in steep.plot().axes] == ["log", "log"]
    assert [axes.get_yscale() for axes in decay.plot().axes] == ["linear", "linear"]


def test_many_experiments_get_a_panel_each(make_result):
    many = make_result({"x": "-0.5*x"}, np.linspace([1], [9], 9), range(4))
    firsts = [axes.lines[0].get_ydata()[0] for axes in many.plot().axes]
    assert firsts == list(range(1, 10))


def test_limits_and_doses_are_marked(bolus):
    [experiment] = bolus.data.experiments
    censored = np.where(experiment.times[:, None] == 9, -1.0, np.nan)
    data = replace(bolus.data, experiments=(replace(experiment, censored=censored),))
    result = replace(bolus, data=data)
    chart = Plots(result, result.notation, traces(result)).course("C")
    assert [marks(chart, kind)[0].x.tolist() for kind in ("below", "doses")] == [[9], [0, 4]]
    assert 9 not in marks(chart, "dots")[0].x


def test_the_network_has_flows_and_influences():
    model = read_model(["S + I -> 2 I; beta*S*I*u", "I -> ; gamma*I"], inputs=["u"])
    network = Network.of(model, frozenset("I"))
    names = (*network.states, *network.processes)
    assert {(names[x.source], names[x.target], x.kind) for x in network.links} == {
        *((a, b, "flow") for a, b in [("S", "beta"), ("I", "beta"), ("beta", "I"), ("I", "gamma")]),
        ("u", "beta", "influence"),
    }
    assert set(re.findall(r">(\w+)</text>", network.svg())) == set(names)
    assert Network.of(read_model(["x' = -k*x"]), frozenset("x")) is None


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
    plots = Plots(result, result.notation, traces(result))
    for axes in map(drawn, (chart, plots.residuals("x"))):
        [cross] = (line for line in axes.lines if line.get_marker() == "x")
        assert cross.get_ydata()[0] == axes.get_ylim()[1] < 5  # at the upper edge


def changed(result, **fields):
    return replace(result, answer=result.answer.model_copy(update=fields))


def test_a_long_network_stands_upright_on_a_phone(drug):
    chain = Network.of(read_model([f"x{n} -> x{n + 1}; k{n}*x{n}" for n in range(4)]), frozenset())
    width, height = map(float, re.search(r'viewBox="0 0 (\S+) (\S+)"', chain.svg(True)).groups())
    assert chain.is_wide
    assert width < 390 < height
    assert "dashed" not in page.render(drug)  # it has no such line


def test_a_column_that_would_say_nothing_is_left_out(make_result, subjects):
    twins = make_result({"x": "-0.5*x"}, [[2.0], [2.0]], range(5))
    text = page.render(replace(twins, run=twins.run.model_copy(update={"llm": LLMUse()})))
    assert [part for part in ("<th>Tokens", "<th>Start") if part in text] == []
    assert text.count("x = 2") == 1
    assert "<th>Start" in page.render(subjects)


def test_an_llm_is_named_beside_its_words_and_code_stays_text(decay):
    result = changed(decay, llm_components=["scientist"], insight="So.", summary="Try `<a> b`.")
    text = page.render(result)
    expected = ["scientist (LLM, keep)", "insight (LLM)", "<code>&lt;a&gt; b</code>"]
    assert [part for part in expected if part not in text] == []


def test_a_rival_says_which_states_it_does_without(make_result):
    pair = make_result({"x": "y - x", "y": "-y"}, [[1.0, 1.0]], range(5), hidden=["y"])
    rival = Alternative(equations={"x": "-0.3*x"}, size=1, score=-99, error=0.01)
    assert "It has no y." in page.render(changed(pair, rivals=[rival]))


def test_residuals_have_the_times_of_the_chart_above(make_result):
    slow = make_result({"x": "-0.0001*x"}, [[2.0]], np.linspace(1230, 36420, 8))
    plots = Plots(slow, slow.notation, traces(slow))
    above, below = (drawn(x).get_xticks() for x in (plots.course("x"), plots.residuals("x")))
    assert above.tolist() == below.tolist()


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
