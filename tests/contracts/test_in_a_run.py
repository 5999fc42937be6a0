"""What a run gives to proposers and evaluators, and what it does with their word."""

import math
from typing import ClassVar

import numpy as np
import pytest
from dolq_plugins.casadi import Casadi
from dolq_plugins.hybrid import Hybrid
from dolq_plugins.library import Library

from dolq_engine import DolqError
from dolq_engine.api import (
    Context,
    Dataset,
    Evaluator,
    Experiment,
    Finding,
    Insight,
    Objection,
    Proposer,
    Variable,
)
from dolq_engine.model.reading import parse_system
from dolq_engine.plugin.roles.team import Team
from dolq_engine.search.clock import Clock
from dolq_engine.search.consulting import discover
from dolq_engine.search.session import Session
from dolq_engine.search.settings import SearchSettings

T = np.linspace(0, 6, 40)
X = 2 * np.exp(-0.5 * T) + np.random.default_rng(0).normal(0, 0.01, 40)


class Naming(Proposer):
    text: str = "x + x**2 + 1"
    heard: list = []  # noqa: RUF012

    def propose(self, feedback, context):
        self.heard.append(context)
        return context.parse(self.text, "x")


class Listing(Naming):
    informed: ClassVar[bool] = False


def run(proposer, evaluate=lambda candidate, context: (), admits=lambda term, context: True):
    methods = {"evaluate": staticmethod(evaluate), "admits": staticmethod(admits)}
    judge = type("Judge", (Evaluator,), {"__module__": __name__, **methods})()
    experiment = Experiment("", T, X[:, None], np.empty((len(T), 0)))
    data = Dataset(Variable("t"), (Variable("x"),), (), (experiment,))
    team = Team({"ours": proposer}, Hybrid(), {"judge": judge}, Casadi())
    return discover(Session(SearchSettings(order=1), team, Context(data, Casadi()), Clock(None)))


def shapes(answer):
    return [term.shape for term in answer.terms]


def objecting(nats):
    def evaluate(candidate, context):
        if [str(term) for term in candidate.terms] == ["x"]:
            yield Objection("too plain", nats)

    return evaluate


def test_an_evaluator_sees_intervals_residuals_and_simulations():
    seen = []
    run(Listing(), lambda *arguments: seen.append(arguments) or ())
    candidate, context = next(pair for pair in seen if pair[0].structure == (("x", "x"),))
    [rate], current = candidate.constants.values(), context.feedback.current
    assert -0.51 < rate.interval[0] < rate.value < rate.interval[1] < -0.49
    assert current.times["x"] == pytest.approx(T)
    path = context.simulate(candidate, {"x": X[0] - current.residuals["x"][0]}, T)
    assert path["x"] == pytest.approx(path["x"][0] * np.exp(rate.value * T))
    assert current.residuals["x"] == pytest.approx(X - path["x"], abs=1e-4)


def test_a_finite_objection_adds_its_nats_to_the_score():
    free, doubted = run(Listing()), run(Listing(), objecting(1.5))
    assert shapes(free) == shapes(doubted) == ["x"]
    assert doubted.score - free.score == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize("nats", [50, math.inf])
def test_a_strong_objection_changes_the_answer_and_bans_no_term(nats):
    assert {"x"} < {*shapes(run(Listing(), objecting(nats)))}


def test_the_user_is_told_why_every_model_was_rejected():
    with pytest.raises(DolqError, match=r"judge.*never content"):
        run(Listing(), lambda candidate, context: [Objection("never content")])


def test_an_insight_reaches_the_proposers_and_the_answer():
    proposer = Listing(text="x**2")
    answer = run(proposer, lambda candidate, context: [Insight("Try a plain decay.")])
    assert proposer.heard[1].feedback.insight == answer.insight == "Try a plain decay."


def removing(candidate, context):
    return [Finding(term, "remove", "not linear") for term in candidate.terms if str(term) == "x"]


@pytest.mark.parametrize(
    "judge", [{"evaluate": removing}, {"admits": lambda term, context: str(term) != "x"}], ids=min
)
@pytest.mark.parametrize(
    "proposer",
    [Library(), Naming(text="x + 1 + tanh(a*x) + x/(k + x) + x**n + sin(a*x) + x*exp(a*x)")],
    ids=["library", "imitators"],
)
def test_a_removed_term_does_not_come_back_as_a_curved_imitation(proposer, judge):
    for term in parse_system(run(proposer, **judge).equations).terms:
        slopes = term.shape.evaluate({"x": X[:30], "t": T[:30]}, term.inner) / X[:30]
        assert np.ptp(slopes) > 0.02 * np.abs(slopes).max(), term.written(3)


def test_nor_as_a_constant_and_a_curve_that_is_all_but_straight():
    answer = run(Naming(text="x + 1 + exp(a*x)"), removing)
    assert {*shapes(answer)} != {"1", "exp(_a*x)"}


def test_one_fit_scores_the_same_whoever_lists_it_and_whatever_else_they_list():
    scores = [run(x).score for x in (Listing(text="x"), Listing(text="9*x + x**3"), Library())]
    assert scores == pytest.approx([scores[0]] * 3, abs=0.05)


@pytest.mark.parametrize("text", ["x", "x + x + 2*x", "x + sin(a*x*t) + x**5 + exp(a*t)"])
def test_naming_moves_a_common_terms_score_by_no_more_than_the_mixture(text):
    named, listed = run(Naming(text=text)), run(Listing(text=text))
    assert shapes(named) == ["x"]
    assert abs(named.score - listed.score) < math.log(2) + 0.05


def test_a_proposer_is_told_what_a_shape_costs():
    proposer = Listing()
    run(proposer)
    context = proposer.heard[0]
    costs = [context.cost(context.parse(text)[0].shape) for text in ("x", "x**3", "sin(a*x**3)")]
    assert costs[0] < costs[1] < costs[2]
