"""Whole mechanisms from a scripted LLM. These test plumbing, and say nothing about a real model."""

import io
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from dolq_plugins.scientist.evaluator import Scientist
from rich.console import Console
from scipy.integrate import solve_ivp

from dolq_engine.api import (
    Dataset,
    Experiment,
    Feedback,
    Finding,
    Label,
    Mechanism,
    Objection,
    Scored,
    Variable,
)
from dolq_engine.bench.trials import Condition, plan
from dolq_engine.llm.client import LLM
from dolq_engine.model.reading import parse_system
from dolq_engine.report import page, terminal
from dolq_engine.run import engine
from dolq_engine.run.result import Result
from dolq_engine.run.settings import configure
from dolq_engine.scoring.prior import mechanism_cost
from dolq_engine.search.archive import Archive
from dolq_engine.testing.scripted import Scripted


def measured(rates, start, end, names, noise=0.005):
    """The first states of the solution, under these names."""
    times = np.linspace(0, end, 50)
    path = solve_ivp(lambda t, s: rates(*s), (0, end), start, t_eval=times, rtol=1e-10, atol=1e-12)
    states = path.y.T[:, : len(names)]
    states = states * (1 + noise * np.random.default_rng(0).normal(size=states.shape))
    experiment = Experiment("", times, states, np.empty((50, 0)))
    return Dataset(Variable("t"), tuple(map(Variable, names)), (), (experiment,))


ALGAE = measured(lambda x: [9 * (1 - np.exp(-0.12 * x)) - 0.25 * x], [0.3], 22, ["algae"])
SHADING = "algae' = g*(1 - exp(-A*algae)) - m*algae"
DECAY = measured(lambda x: [-0.5 * x], [3.0], 4, ["x"])


@pytest.fixture
def run(monkeypatch):
    def run(data, backend, **given):
        monkeypatch.setattr(engine, "open_llm", lambda *_: LLM(backend))
        return engine.run(data, configure({"proposer": "llm", "order": 1}, given))

    return run


def values(answer):
    return {name: constant.value for name, constant in answer.constants.items()}


def asked(backend):
    return [request for request in backend.requests if request.name == "sampler"]


def test_a_mechanism_is_fitted_as_given_and_its_names_reach_the_report(run):
    mechanism = {
        "name": "<b>Self-shading</b>\x1b[2J",
        "statements": [f"{SHADING} # <i>light</i>"],
        "values": ["g = 5 # <script>top rate", "A = 0.1 # absorption"],
    }
    backend = Scripted(mechanisms=[[["algae' = r*algae*(1 - algae/K)"], mechanism]])
    made = run(ALGAE, backend)
    result = Result.from_json(made.to_json(), ALGAE)
    assert result.answer.model == [SHADING]
    assert values(result.answer) == pytest.approx({"g": 9, "A": 0.12, "m": 0.25}, rel=0.05)
    assert len(asked(backend)) == 1
    html, screen = page.render(result), io.StringIO()
    terminal.show_result(result, Console(file=screen))
    assert not any(raw in html for raw in ("<script", "<i>light", "<b>Self", "\x1b"))
    assert "\x1b" not in screen.getvalue()
    for text in (html, screen.getvalue()):
        for words in ("Self-shading", "top rate", "light", "llm (LLM)", "are an LLM"):
            assert words in text


def test_a_name_used_twice_is_one_constant_and_an_unmeasured_state_is_fitted(run):
    data = measured(lambda i, s: [0.005 * s * i - 0.15 * i, -0.005 * s * i], [1, 99], 45, ["ill"])
    sir = {
        "statements": ["S' = -beta*S*I", "dI/dt = beta*S*I - gamma*I", "ill := I"],
        "values": ["beta = 0.004", "gamma = 0.2", "S(0) = 120 # not yet infected"],
    }
    answer = run(data, Scripted(mechanisms=[[sir]]), iterations=1).answer
    assert values(answer) == pytest.approx({"beta": 0.005, "gamma": 0.15}, rel=0.02)
    assert answer.experiments[0].start == pytest.approx({"S": 99, "ill": 1}, rel=0.02)
    assert answer.meanings["S"].text == "not yet infected"


def test_a_needless_process_is_dropped_and_the_names_stay(run):
    answer = run(DECAY, Scripted(mechanisms=[[["x -> ; k*x", "x -> ; q*x**3"]]])).answer
    assert answer.model == ["x -> ; k*x"]


def test_a_constant_that_runs_off_to_infinity_is_dropped(run):
    growth = measured(lambda x: [0.3 * x], [1.0], 8, ["x"])
    logistic = {"statements": ["x' = r*x*(1 - x/K)"], "values": ["r = 0.3", "K = 1000"]}
    answer = run(growth, Scripted(mechanisms=[[logistic]])).answer
    assert list(answer.constants) == ["r"]


def test_two_constants_that_run_off_together_leave_the_plain_law(run):
    saturating = {"statements": ["x' = -v*x/(K + x**4)"], "values": ["v = 5000", "K = 10000"]}
    answer = run(DECAY, Scripted(mechanisms=[[saturating]]), proposer=["llm", "library"]).answer
    assert [term.shape for term in answer.terms] == ["x"]


def test_a_named_imitation_does_not_rule_out_the_plain_law(run):
    curved = {"statements": ["x' = -v*sin(K*x)"], "values": ["v = 5000", "K = 0.0001"]}
    answer = run(DECAY, Scripted(mechanisms=[[curved]]), proposer=["llm", "library"]).answer
    rates = [model.equations["x"] for model in (answer, *answer.rivals)]
    assert any(re.fullmatch(r"-0\.[45]\d*\*x", rate) for rate in rates)


def test_a_lag_that_vanishes_earns_nothing_and_is_dropped(run):
    growth = measured(lambda x: [0.3 * x], [1.0], 8, ["x"])
    late = {"statements": ["x' = r*x(t - lag)"], "values": ["r = 0.3", "lag = 0.05"]}
    assert list(run(growth, Scripted(mechanisms=[[late]])).answer.constants) == ["r"]


def test_a_column_that_a_mechanism_defines_is_in_no_term(run):
    slowing = measured(lambda x: [-0.5 * x - 0.05 * x**2], [3.0], 4, ["x"])
    backend = Scripted(mechanisms=[[["x := A/V", "A' = -k*A", "A(0) = 100"]]])
    assert run(slowing, backend, proposer="llm").r2["x"] > 0.99


def test_a_state_takes_its_columns_name_after_a_number_too():
    mechanism = Mechanism("m", ("x := I", "S + I -> 2I; b*S*I", "d2I/dt2 = -c*I"))
    assert mechanism.measuring(["x"]).statements == ("S + x -> 2x; b*S*x", "d2x/dt2 = -c*x")


def test_parts_of_two_mechanisms_are_recombined(run):
    rivals = [["algae' = g*(1 - exp(-k*algae)) - m*algae**2"], ["algae' = q - m*algae"]]
    answer = run(ALGAE, Scripted(mechanisms=[rivals])).answer
    assert {term.shape for term in answer.terms} == {"1", "algae", "exp(_a*algae)"}


def test_the_sampler_learns_why_each_lost_and_may_stop(run):
    first = [["algae' = r*algae*(1 - algae/K)"], ["algae' = -k*algae"], ["cells' = r*cells"]]
    backend = Scripted(mechanisms=[first])
    run(ALGAE, backend, iterations=2)
    _, second = asked(backend)
    for fact in ("noise alone is about algae", "as it fits worse", "too low", "algae has no rate"):
        assert fact in second.prompt


def test_a_later_mechanism_can_win(run):
    backend = Scripted(mechanisms=[[["algae' = r*algae*(1 - algae/K)"]], [[SHADING]]])
    assert run(ALGAE, backend, iterations=2).answer.model == [SHADING]
    assert len(asked(backend)) == 2


def test_a_model_that_writes_no_readable_mechanism_is_held_to_the_grammar(run):
    junk = [["__import__('os')"], ["x' = ("], []]
    backend = Scripted(mechanisms=[junk], proposals=[{"x": ["x"]}])
    answer = run(DECAY, backend, iterations=1).answer
    assert "pattern" in asked(backend)[1].schema["$defs"]["ideas"]["items"]
    assert [term.shape for term in answer.terms] == ["x"]


def test_a_forbidden_term_does_not_come_in_as_a_mechanism(run):
    knowledge = {"forbidden_terms": ["x"]}
    answer = run(DECAY, Scripted(mechanisms=[[["x' = -k*x"]]]), knowledge=knowledge).answer
    assert answer.mechanism is None
    assert "x" not in [term.shape for term in answer.terms]


def test_a_name_chooses_a_model_but_does_not_make_it_determined(run):
    data = measured(lambda x: [-0.5 * x], [0.5], 4, ["x"], noise=0.02)
    backend = Scripted(mechanisms=[[["x' = -k*atan(x)"]]])
    answer = run(data, backend, proposer=["library", "llm"]).answer
    assert answer.verdict == "ambiguous"


def test_a_mechanism_keeps_the_rivals_of_the_searchs_own_form_of_it(run):
    data = plan(["odebench"], ["harvest-constant"], [Condition(noise=0.01)], [91])[0].data()
    logistic = {"statements": ["x0' = r*x0*(1 - x0/K)"], "values": ["r = 0.5", "K = 50"]}
    alone = run(data, Scripted(), proposer="library", without="scientist").answer
    told = run(data, Scripted(mechanisms=[[logistic]]), proposer=["library", "llm"]).answer
    assert told.mechanism and alone.rivals
    assert len(told.rivals) >= len(alone.rivals)


def test_named_shapes_do_not_keep_the_rivals_from_being_fitted(run):
    data = plan(["odebench"], ["hill-activation"], [Condition(noise=0.01)], [101])[0].data()
    losses = ["k*(x0 - A)", "k*(x0 - A) + s*(x0**4 - A**4)", "k*sign(x0 - A)*abs(x0 - A)**n"]
    values = ["k = 0.7", "A = 1.6", "s = 0.01", "n = 1.25"]
    cooling = [{"statements": [f"x0' = -({loss})"], "values": values} for loss in losses]
    answer = run(data, Scripted(mechanisms=[cooling]), proposer=["library", "llm"]).answer
    assert any("x0**2" in rival.equations["x0"] for rival in answer.rivals)


def test_the_scientist_grades_some_undisputed_terms_too(context_with):
    ours, theirs = (parse_system({"healthy": "-healthy", "sick": x}) for x in ("2*sick", "3*t"))
    named = Scored(ours, 0, {}, mechanism=Mechanism("growth", ()))
    feedback = Feedback(best=named, rivals=(Scored(theirs, 0, {}),))
    said = Scientist().review(ours, context_with(Scripted(), feedback=feedback))
    assert {str(x.term) for x in said if isinstance(x, Finding)} == {"healthy", "sick", "t"}


def test_the_mass_of_the_mechanisms_is_at_most_half_and_hindsight_gets_less():
    assert sum(4 * math.exp(-mechanism_cost(turn, 4, 30.0)) for turn in range(9)) <= 0.5
    assert mechanism_cost(0, 4, 30.0) == pytest.approx(math.log(2 * 4), abs=0.3)
    assert 15 < mechanism_cost(1, 4, 30.0) < 30


def test_a_constant_at_zero_leaves_the_simpler_law():
    mechanism = Mechanism("m", ("x'' = -k*x/(1 + w*x) - w2*x' # spring", "x -> ; w*x"))
    assert mechanism.without("w", ("x", "x_dot")).statements == ("x'' = -k*x - w2*x_dot # spring",)


def test_the_scientist_ranks_rivals_and_names_their_parts(context_with):
    ours, theirs = (parse_system({"healthy": "0", "sick": x}) for x in ("2*sick", "3*t"))

    class Ranking(Scripted):
        def _grades(self, request):
            first = 1 if "Model 1:\ndhealthy/dt = 0\ndsick/dt = 3*t" in request.prompt else 2
            grade = {"reason": "growth", "constants": ["rate"], "grade": "good"}
            return {"grades": {theirs.terms[0].id: grade}, "ranking": [first, 3 - first, 7, "x"]}

    feedback = Feedback(best=Scored(ours, 0, {}), rivals=(Scored(theirs, 0, {}),))
    said = Scientist(votes=3).review(ours, context_with(Ranking(), feedback=feedback))
    assert [(x.against, x.nats) for x in said if isinstance(x, Objection)] == [(ours, 2)]
    assert Label(theirs.terms[0], "growth", ("rate",)) in said


def test_the_scientist_is_not_asked_when_its_answer_cannot_matter(context_with):
    backend, model = Scripted(), parse_system({"healthy": "0", "sick": "2*sick"})
    named = Scored(model, 0, {}, mechanism=Mechanism("growth", ()))
    context = context_with(backend, feedback=Feedback(best=named, heard=False))
    assert [*Scientist().evaluate(model, context), *Scientist().review(model, context)] == []
    assert not backend.requests


def test_the_scientists_names_reach_the_constants(run):
    class Naming(Scripted):
        def _grades(self, request):
            grade = {"reason": "decay", "constants": ["decay rate"], "grade": "good"}
            return {"grades": dict.fromkeys(super()._grades(request)["grades"], grade)}

    answer = run(DECAY, Naming(mechanisms=[[["x' = -k*x**3"]]])).answer
    assert {name: x.text for name, x in answer.meanings.items()} == {"k1": "decay rate"}
    assert [answer.processes[term.id].text for term in answer.terms] == ["decay"]


def test_the_papers_preset_shows_bans_and_the_round_and_no_bias(context_with):
    backend, model = Scripted(), parse_system({"healthy": "0", "sick": "2*sick + 0.777"})
    context = context_with(backend)
    feedback = Feedback(round=7, bans=tuple(context.parse("t", "sick")), best=Scored(model, 0, {}))
    Scientist(style="paper").evaluate(model, replace(context, feedback=feedback))
    (request,) = backend.requests
    assert "round 7" in request.prompt
    assert "Ruled out: t in sick" in request.prompt
    assert "0.777" not in request.prompt


def test_the_papers_preset_plays_every_round(run):
    backend = Scripted(proposals=[{"x": ["x"]}])
    settings = engine.complete(configure({"preset": "paper"}), engine.Registry())
    assert settings.max_tokens > 100 * 2 * 40_000  # two requests a round, with all their thinking
    assert run(DECAY, backend, preset="paper", iterations=15).answer.rounds == 15
    assert "maxItems" not in backend.requests[0].schema["$defs"]["ideas"]


def test_a_start_that_is_best_below_zero_lets_the_fit_converge(run, monkeypatch):
    times = np.linspace(0, 12, 40)
    late = np.maximum(times - 0.3, 0)
    conc = 5 * (np.exp(-0.2 * late) - np.exp(-1.5 * late))
    conc += 0.05 * np.abs(np.random.default_rng(0).normal(size=40))
    experiment = Experiment("", times, conc[:, None], np.empty((40, 0)))
    data = Dataset(Variable("t"), (Variable("conc"),), (), (experiment,))
    oral = {"statements": ["G -> conc; ka*G", "conc -> ; ke*conc", "G(0) = D"]}
    oral["values"] = ["ka = 1.5", "ke = 0.2", "D = 5"]
    fits, enter = [], Archive.enter
    monkeypatch.setattr(Archive, "enter", lambda *given: fits.append(given[1]) or enter(*given))
    run(data, Scripted(mechanisms=[[oral]]), iterations=1, noise="equal")
    assert fits[0].converged
    assert fits[0].starts[0, fits[0].model.states.index("conc")] < 0
