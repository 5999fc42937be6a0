"""The whole search with scripted LLMs. These test the loop, and say nothing about a real model."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from dolq_engine import examples
from dolq_engine.api import Context, Dataset, Experiment, Variable
from dolq_engine.cli.main import invoke
from dolq_engine.model.reading import parse_system
from dolq_engine.plugin.registry import Registry
from dolq_engine.run.settings import configure
from dolq_engine.run.team import assemble, complete
from dolq_engine.search import consulting
from dolq_engine.search.clock import Clock
from dolq_engine.search.session import Session
from dolq_engine.testing.scripted import Scripted


def simulated(rates, start, end, noise=0.0, rows=100):
    times = np.linspace(0, end, rows)
    path = solve_ivp(lambda t, s: rates(*s), (0, end), start, t_eval=times, rtol=1e-11, atol=1e-12)
    states = path.y.T + noise * np.random.default_rng(0).normal(size=path.y.T.shape)
    names = tuple(map(Variable, "xy"[: len(start)]))
    return Dataset(Variable("t"), names, (), (Experiment("", times, states, np.empty((rows, 0))),))


def run(data, backend, **given):
    settings = complete(configure({"proposer": "llm", "order": 1}, given), Registry())
    team = assemble(settings, Registry())
    llm = backend.llm(settings.max_tokens)
    context = Context(data, team.integrator, llm=llm)
    return consulting.discover(Session(settings, team, context, Clock(None))), llm.usage


def assert_rates(answer, rates):
    """The answer agrees with the true rates, also far from the data."""
    found = parse_system(answer.equations)
    for point in np.random.default_rng(1).uniform(0.2, 6, (20, len(found.states))):
        named = dict(zip(found.states, point, strict=True)) | {"t": 50.0}
        assert found.rates(named) == pytest.approx(rates(*point), rel=1e-3, abs=1e-3)


def glider(v, theta):
    return [-0.2 * v**2 - np.sin(theta), v - np.cos(theta) / v]


def test_each_true_term_need_be_named_only_once():
    rounds = [
        {"v": ["v**3", "sin(theta)"], "theta": ["exp(v)"]},
        {"v": ["cos(theta)/v", "v*theta"], "theta": ["tanh(theta)"]},
        {"v": ["t"], "theta": ["v**2", "theta**3"]},
    ]
    answer, _ = run(examples.load("glider"), Scripted(proposals=rounds))
    assert_rates(answer, glider)
    assert len(answer.terms) == 4


def test_the_llm_is_asked_on_while_only_an_intricate_model_fits():
    data = simulated(lambda x, y: [1.4 - np.sin(y), 0.3 * x], [0.5, 0.2], 1.5)
    powers = {"x": ["y**2", "y**3", "y**5", "y**7"]}
    backend = Scripted(proposals=[*[powers] * 7, {"x": ["sin(y)"]}])
    answer, _ = run(data, backend, llm={"grammar": "always"})
    assert_rates(answer, lambda x, y: [1.4 - np.sin(y), 0.3 * x])


def test_a_stray_factor_that_passes_for_a_constant_is_trimmed():
    def drift(x, y):
        return [-x, 0.1 * x * np.sin(x) * np.exp(x)]

    backend = Scripted(proposals=[{"y": ["x*sin(x)*exp(x)*y/(K + y)**2"]}])
    answer, _ = run(simulated(drift, [2.0, 100.0], 4), backend)
    assert_rates(answer, drift)


def test_constants_that_the_llm_rightly_shares_are_one_in_the_answer():
    system = {"x": ["-b*x/(K + x)"], "y": ["b*x/(K + x)"]}
    data = simulated(lambda x, y: np.array([-2, 2]) * x / (1.3 + x), [4.0, 0.5], 4, noise=0.01)
    answer, _ = run(data, Scripted(proposals=[system]))
    values = [constant.value for constant in answer.constants.values()]
    assert values == pytest.approx([2, 1.3], rel=0.05)


def test_constants_that_the_llm_wrongly_shares_do_no_harm():
    system = {"v": ["k*v**2", "k*sin(theta)"], "theta": ["k*v", "k*cos(theta)/v"]}
    assert_rates(run(examples.load("glider"), Scripted(proposals=[system]))[0], glider)


def test_a_saboteur_loses_nothing():
    true = re.compile(r"-?([\d.]+\*)?(v\*\*2|v|sin\(theta\)|cos\(theta\)/v)")
    backend = Scripted(
        proposals=[{"v": ["v**3*theta", "sin(a*v*theta)"], "theta": ["t*v", "sin("]}],
        grade=lambda state, term: "bad" if true.fullmatch(term) else "good",
    )
    answer, _ = run(examples.load("glider"), backend, proposer=["library", "llm"])
    assert_rates(answer, glider)
    grades = [o.vote for term in answer.terms for o in term.opinions if o.evaluator == "scientist"]
    assert grades == ["remove"] * 4


@pytest.mark.parametrize("favourite", ["atan", "tanh"])
def test_the_scientist_settles_what_the_data_leave_open(favourite):
    halfway = simulated(lambda x: [-np.tanh(x) - np.arctan(x)], [4.0], 4, noise=0.1, rows=40)
    backend = Scripted(
        proposals=[{"x": ["tanh(a*x)"]}, {"x": ["atan(a*x)"]}],
        grade=lambda state, term: "good" if favourite in term else "bad",
    )
    answer, _ = run(halfway, backend)
    assert [term.shape[:4] for term in answer.terms] == [favourite]
    assert answer.verdict == "ambiguous"


def test_an_expert_brings_a_term_that_the_library_lacks():
    def well(x):
        return [-0.3 * x - 3 * x * np.exp(-0.8 * x**2)]

    backend = Scripted(proposals=[{"x": ["x*exp(-a*x**2)"]}])
    answer, _ = run(simulated(well, [3.0], 4), backend, proposer=["library", "llm"])
    assert_rates(answer, well)


def test_an_llm_that_says_nothing_usable_does_not_end_the_run():
    data = simulated(lambda x: [-0.5 * x], [3.0], 4)
    answer, _ = run(data, Scripted(replies=["No."] * 99))
    assert_rates(answer, lambda x: [-0.5 * x])


def test_the_papers_preset_finds_a_system_that_is_named_whole():
    backend = Scripted(proposals=[{"x": ["x", "x**2"]}])
    data = simulated(lambda x: [x - x**2], [0.1], 5, rows=1000)
    answer, _ = run(data, backend, preset="paper", iterations=1)
    assert_rates(answer, lambda x: [x - x**2])


def test_the_papers_preset_falls_back_on_an_earlier_system_if_its_best_blows_up():
    data = simulated(lambda x: [x**2], [1.0], 0.97)
    answer, _ = run(data, Scripted(proposals=[{"x": ["x**2.5"]}]), preset="paper", iterations=1)
    assert {term.shape for term in answer.terms} == {"1", "x"}


def test_a_spent_budget_ends_the_run_with_its_best():
    answer, usage = run(
        examples.load("glider"), Scripted(proposals=[{"v": ["t"]}]), max_tokens=3000
    )
    assert answer.stopped == "tokens"
    assert 0 < usage.tokens <= 3000


def test_the_command_keeps_the_best_when_the_server_dies(server, tmp_path, monkeypatch):
    key = "sk-test-0123456789"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    reply = json.dumps({"v": ["v**2", "sin(theta)"], "theta": ["v", "cos(theta)/v"], "grades": {}})
    server.script = [reply, reply, (403, {"error": {"message": f"{key} is revoked"}})]
    done = command("run", "--proposer", "llm", "--out", tmp_path / "run")
    assert done.returncode == 1
    assert "is revoked" in done.stderr
    terms = json.loads((tmp_path / "run/result.json").read_text())["terms"]
    assert {term["shape"] for term in terms if term["state"] == "v"} == {"v**2", "sin(theta)"}
    texts = [done.stdout, done.stderr, *(f.read_text() for f in (tmp_path / "run").iterdir())]
    assert not any(key in text for text in texts)


def test_a_recorded_run_replays_without_a_server(server, tmp_path):
    server.script = [json.dumps({"v": ["v**2", "sin(theta)"], "theta": ["cos(theta)/v"]})]
    first = command("run", "--proposer", "llm", "--out", tmp_path / "run", "--json")
    server.stop()
    again = command("replay", tmp_path / "run", "--json", cwd=tmp_path)
    results = [json.loads(done.stdout) for done in (first, again)]
    assert results[0]["equations"] == results[1]["equations"]
    assert results[0]["llm"]["calls"] == results[1]["llm"]["calls"] == len(server.bodies)


def command(*arguments, cwd=None):
    start = [sys.executable, "-c", "from dolq_engine.cli.main import main; main()"]
    return subprocess.run([*start, *arguments], capture_output=True, text=True, cwd=cwd)


def test_a_benchmark_is_recorded_and_replayed_without_a_server(server, tmp_path, capsys):
    def outcome(*options):
        trial = ["bench", "--suite", "odebench", "--system", "exponential-growth", "--json"]
        assert invoke([*trial, "--proposer", "llm", *options, str(tmp_path)]) == 0
        return json.loads(capsys.readouterr().out)["outcomes"][0]

    server.script = [json.dumps({"mechanisms": [{"statements": ["x0' = r*x0"]}]})]
    first = outcome("--backend", "ollama", "--record")
    server.stop()
    again = outcome("--replay")
    assert first["judgement"]["terms"] == [True]
    assert [first[key] for key in ("equations", "tokens")] == [again["equations"], again["tokens"]]
    assert first["requests"] == len(server.bodies) > 0
