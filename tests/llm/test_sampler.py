import json
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from dolq_plugins.ollama import crashes_ollama
from dolq_plugins.sampler.features import behaviour, leftovers
from dolq_plugins.sampler.proposer import Sampler
from dolq_plugins.sampler.schemas import BLOCKS
from rstr.xeger import Xeger

from dolq_engine.api import Candidate, Experiment, Feedback, Finding, Scored
from dolq_engine.testing.scripted import Scripted


def candidates(context, **options):
    ideas = Sampler(**options).propose(context.feedback, context)
    return [idea for idea in ideas if isinstance(idea, Candidate)]


def shapes(context, **options):
    return sorted(str(term) for c in candidates(context, **options) for term in c.terms)


def loose(context):
    ideas = Sampler().propose(context.feedback, context)
    return {str(idea) for idea in ideas if not isinstance(idea, Candidate)}


def pattern(request):
    return request.schema["$defs"]["ideas"]["items"].get("pattern")


def test_the_prompt_describes_the_data_and_holds_no_row(context_with):
    backend = Scripted(proposals=[{"sick": ["sick"]}])
    candidates(context_with(backend))
    prompt = backend.requests[0].prompt
    for fact in (
        "A cold spreads. {{ 6 * 7 }}",
        '"Healthy (k)", 0.9 to 10 thousands',
        "0 to 10 day",
    ):
        assert fact in prompt
    assert "sick rises and levels off; healthy + sick stays constant" in prompt
    assert "secret-name" not in prompt
    assert len(re.findall(r"\d+\.?\d*", prompt)) == 8  # the description's two, and three ranges


def test_good_terms_are_salvaged_and_the_rest_are_pointed_out(context_with):
    reply = {
        "sick": ["dsick/dt = b*healthy*sick - g*sick # flu\x1b[2J", "sin(", "sick"],
        "other": ["t"],
    }
    backend = Scripted(replies=[json.dumps(reply)], proposals=[{"sick": ["sick"]}])
    context = context_with(backend)
    (candidate,) = candidates(context)
    assert [(str(t), t.reason) for t in candidate.terms] == [
        ("healthy*sick", "flu [2J"),
        ("sick", "flu [2J"),
    ]
    candidates(context)
    assert "Cannot read 'sin('" in backend.requests[1].prompt


def test_initials_are_read_as_variables(context_with):
    assert shapes(context_with(Scripted(proposals=[{"sick": ["b*H*S"]}]))) == ["healthy*sick"]


def test_constants_may_be_inner(context_with):
    system = {"healthy": ["-b*sick/(K + sick)"], "sick": ["b*sick/(K + sick)"]}
    (candidate,) = candidates(context_with(Scripted(proposals=[system])))
    assert [(t.state, str(t)) for t in candidate.terms] == [(x, "sick/(_a + sick)") for x in system]


def test_a_grammar_takes_over_from_junk(context_with):
    junk = ["__import__('os')", "sick.real", "9**9**9", "(" * 99, "\x1b]0;x\x07", "q*z"]
    backend = Scripted(proposals=[{"sick": junk}, {"sick": ["sick"]}])
    context = context_with(backend)
    assert shapes(context) == ["sick"]
    assert [bool(pattern(request)) for request in backend.requests] == [False, True]
    assert "\x1b" not in backend.requests[1].prompt


def test_one_slip_is_forgiven_and_a_second_in_a_row_is_not(context_with):
    slips = [["sin("], [], ["sin("], ["sin("], []]
    rounds = [[f"sick**{n}", f"healthy**{n}", f"t**{n}", *x] for n, x in enumerate(slips, 1)]
    backend = Scripted(proposals=[{"sick": terms} for terms in rounds])
    context = context_with(backend)
    for _ in rounds:
        candidates(context)
    assert [bool(pattern(request)) for request in backend.requests] == [False] * 4 + [True]
    assert [request.temperature for request in backend.requests] == [None] * 4 + [1.2]


def test_the_grammar_admits_common_terms_and_only_those(context_with):
    backend = Scripted(proposals=[{"sick": ["sick"]}])
    candidates(context_with(backend), grammar="always")
    (request,) = backend.requests
    text = pattern(request)
    assert not crashes_ollama("pattern", text)
    common = ["-k*sick**2", "cos(sick)/healthy", "sick/(K + sick)", "sigmoid(a*sick + b)"]
    assert all(re.search(text, term) for term in [*common, "healthy*sick", "sin(sick - healthy)"])
    assert not any(re.search(text, term) for term in ("z", "t*sick", "sin(sick - sick)"))


def test_whatever_the_grammar_admits_can_be_read(context_with):
    backend = Scripted(proposals=[{"sick": ["sick"]}])
    context = context_with(backend)
    candidates(context, grammar="always")
    (request,) = backend.requests
    draw, blocks = Xeger(random.Random(0)), request.schema["properties"][BLOCKS]["items"]["pattern"]
    for text in (draw.xeger(each) for each in (pattern(request), blocks) for _ in range(60)):
        assert context.parse(text, "sick")


def test_listed_functions_count_when_the_equations_are_junk(context_with):
    backend = Scripted(replies=[json.dumps({BLOCKS: ["log(sick)"], "sick": ["("]})])
    assert "log(sick)" in loose(context_with(backend))
    assert len(backend.requests) == 1


def test_the_prompt_does_not_grow_with_the_rounds(context_with):
    backend = Scripted(proposals=[{"sick": [f"sick/({n} + t)", "?"]} for n in range(100, 170)])
    context = context_with(backend)
    for n in range(100, 170):
        (term,) = context.parse(f"sin({n}*sick)", "sick")
        feedback = Feedback(
            bans=(*context.feedback.bans, term),
            verdicts=(*context.feedback.verdicts, Finding(term, "keep")),
            insight=f"{context.feedback.insight}More thought. ",
        )
        context = replace(context, feedback=feedback)
        candidates(context)
    assert len(backend.requests[-1].prompt) == len(backend.requests[40].prompt)


def test_feedback_reaches_the_prompt(context_with):
    backend = Scripted(proposals=[{"sick": ["sick"]}])
    context = context_with(backend)
    kept, banned = context.parse("0.25*sick", "sick") + context.parse("t", "sick")
    x = np.linspace(0, 1, 50)
    feedback = Feedback(
        best=Scored(Candidate.of(("healthy", "sick"), [kept]), 0, {"sick": 0.3}),
        verdicts=(Finding(kept, "keep"),),
        bans=(banned,),
        insight="Contact is missing.",
        points={"healthy": x, "sick": np.sin(90 * x)},
        unexplained={"sick": (x - 0.5) ** 2, "healthy": 0 * x},
    )
    assert leftovers(feedback) == {"sick": ["healthy"]}
    candidates(replace(context, feedback=feedback))
    for fact in ("dsick/dt = 0.25*sick", "depends on healthy", "Ruled out: t in sick", "Contact"):
        assert fact in backend.requests[0].prompt


@pytest.mark.parametrize(
    ("course", "words"),
    [
        (lambda t: np.sin(2 * t), "oscillates"),
        (lambda t: t * np.exp(-t), "rises, then falls and levels off"),
        (lambda t: -t, "falls"),
        (lambda t: 0 * t, "is constant"),
    ],
)
def test_courses_are_named_and_unmeasured_states_are_not(course, words, context_with):
    t = np.linspace(0, 10, 200)
    noise = 1 + 0.02 * np.random.default_rng(0).normal(size=200)
    experiment = Experiment(
        "", t, np.column_stack([course(t) * noise, t * np.nan]), np.empty((200, 0))
    )
    backend = Scripted(proposals=[{"sick": ["sick"]}])
    data = replace(context_with(backend).data, experiments=(experiment,))
    assert behaviour(data) == [f"healthy {words}"]
    candidates(context_with(backend, data=data))
    assert "sick: state, not measured" in backend.requests[0].prompt


def test_the_papers_style_salvages_nothing_and_sees_no_data(context_with):
    systems = [{"sick": ["sick"]}, {"sick": ["healthy", "sin("]}, {"healthy": ["t"]}]
    backend = Scripted(replies=[json.dumps({"candidates": systems})])
    assert shapes(context_with(backend), style="paper") == ["sick", "t"]
    (request,) = backend.requests
    assert (request.temperature, pattern(request)) == (0.9, None)
    assert "rises" not in request.prompt


def test_each_form_is_offered_in_the_other_variables_too(context_with, monkeypatch):
    monkeypatch.setattr("dolq_plugins.sampler.variants.PRODUCTS_A_ROUND", 0)
    context = context_with(Scripted(proposals=[{"sick": ["sick/(K + healthy)"]}]))
    forms = {"sick/(_a + healthy)", "healthy/(_a + sick)", "1/(_a + healthy)", "1/(_a + sick)"}
    assert loose(context) == {"1", "healthy", "sick", *forms}


def test_pieces_from_different_rounds_are_joined(context_with):
    rounds = [{"sick": ["t*log(sick)"]}, {"sick": ["exp(sick)/healthy"]}]
    context = context_with(Scripted(proposals=rounds))
    first, second = loose(context), loose(context)
    assert {"log(healthy)", "healthy*log(sick)"} <= first
    assert {"log(sick)/healthy", "exp(healthy)*log(sick)"} <= second
    assert not any("sin" in shape or "sqrt" in shape for shape in first | second)


def test_a_model_that_copies_the_feedback_is_asked_without_it(context_with):
    backend = Scripted(proposals=[{"sick": [term]} for term in ("sick", "sick", "t", "t", "t")])
    context = context_with(backend, feedback=Feedback(insight="Contact is missing."))
    for _ in range(5):
        candidates(context, grammar="always")
    assert ["Contact" in r.prompt for r in backend.requests] == [True, True, False, False, True]


def test_a_free_model_is_never_sent_the_same_prompt_twice(context_with):
    backend = Scripted(proposals=[{"sick": ["sick"]}])
    context = context_with(backend)
    for _ in range(5):
        candidates(context)
    assert len({request.prompt for request in backend.requests}) == len(backend.requests) < 5


def test_a_short_constant_is_not_taken_for_a_state(context_with):
    context = context_with(Scripted(proposals=[{"sick": ["sick/(H + sick)"]}]))
    assert shapes(context) == ["sick/(_a + sick)"]
