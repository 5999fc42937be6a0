import json
from dataclasses import replace

import pytest
from dolq_plugins.scientist.evaluator import Scientist

from dolq_engine.api import Feedback, Finding, Insight, Scored
from dolq_engine.model.reading import parse_system
from dolq_engine.testing.scripted import Scripted


def model(sick):
    return parse_system({"healthy": "0", "sick": sick})


def votes(context, sick, **options):
    said = Scientist(**options).evaluate(model(sick), context)
    return {str(f.term): f.vote for f in said if isinstance(f, Finding)}


def reply(sick, *grades):
    pairs = zip(model(sick).terms, grades, strict=True)
    return json.dumps({"grades": {t.id: {"grade": g, "reason": "so\x1b"} for t, g in pairs}})


@pytest.fixture
def judge():
    grades = {"2*sick": "good", "3*t": "bad"}
    return Scripted(grade=lambda state, term: grades.get(term, "neutral"))


def test_grades_become_votes_and_the_insight_is_rewritten(context_with, judge):
    context = context_with(judge)
    assert votes(context, "2*sick + 3*t + 4") == {"sick": "keep", "t": "remove", "1": "hold"}
    assert Insight("scripted") in Scientist().evaluate(model("2*sick"), context)


def test_a_term_is_paid_for_again_only_on_new_evidence(context_with, judge):
    context = context_with(judge, feedback=Feedback(adequate=True))
    votes(context, "2*sick + 3*t")
    assert votes(context, "2.1*sick + 3.1*t") == {"sick": "keep", "t": "remove"}
    assert votes(context, "2*sick - 3*t") == {"sick": "keep", "t": "hold"}
    asked = [len(request.schema["properties"]["grades"]["required"]) for request in judge.requests]
    assert asked == [2, 1]


def test_models_that_do_not_fit_are_reviewed_only_now_and_then(context_with, judge):
    context = context_with(judge)
    for number in range(1, 10):
        votes(replace(context, feedback=Feedback(number)), f"sick**{number}")
    assert len(judge.requests) == 2


def test_an_intricate_model_is_reviewed_once_it_has_held_for_a_round(context_with, judge):
    context = context_with(judge, feedback=Feedback(adequate=True, simple=False))
    votes(context, "2*sick")
    assert votes(context, "3*t") == {}
    held = replace(context.feedback, previous=Scored(model("3*t"), 0, {}))
    assert votes(replace(context, feedback=held), "3*t") == {"t": "remove"}


def test_rivals_are_compared(context_with, judge):
    context = context_with(
        judge, feedback=Feedback(adequate=True, rivals=(Scored(model("3*t"), 0, {}),))
    )
    assert votes(context, "2*sick") == {"sick": "keep", "t": "remove"}
    assert "Model 2:" in judge.requests[0].prompt


def test_repeated_votes_are_shuffled_and_report_their_agreement(context_with):
    sick = "healthy + sick + t"
    ballots = [("good", "bad", "good"), ("good", "good", "bad"), ("good", "bad", "neutral")]
    backend = Scripted(replies=[reply(sick, *ballot) for ballot in ballots])
    findings = Scientist(votes=3).evaluate(model(sick), context_with(backend))
    assert [(finding.vote, finding.reason) for finding in findings] == [
        ("keep", "so (3 of 3 votes)"),
        ("remove", "so (2 of 3 votes)"),
        ("hold", "no majority among 3 votes"),
    ]
    assert len({request.prompt for request in backend.requests}) > 1


@pytest.mark.parametrize(
    "text", ['{"grades": ["bad"]}', '{"grades": {"sick_0": {"grade": "bad"}}}', reply("sick", [1])]
)
def test_a_grade_that_names_no_term_is_an_abstention(text, context_with):
    assert votes(context_with(Scripted(replies=[text])), "sick") == {}


def test_the_papers_style_asks_every_time_and_rations_good_grades(context_with):
    backend = Scripted(grade=lambda state, term: "good")
    context = context_with(backend)
    for _ in range(2):
        found = votes(context, "healthy + sick + t + t**2 + 2", style="paper")
    assert sorted(found.values()) == ["hold", "keep", "keep", "keep"]
    assert [request.temperature for request in backend.requests] == [0.6, 0.6]
