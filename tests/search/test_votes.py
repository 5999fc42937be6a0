import math

import numpy as np
import pytest

from dolq_engine import discover
from dolq_engine.api import Candidate, Finding, Objection
from dolq_engine.model.parsing import parse_terms
from dolq_engine.search.votes import Ledger

TERM, OTHER = parse_terms("x + x**2", "x", ["x"])
SYSTEM = Candidate.of(("x",), (TERM,))


def vote(ledger, **votes):
    for evaluator, word in votes.items():
        ledger.record(evaluator, [Finding(TERM, word)])
    return ledger.close_round([TERM])[0].vote


@pytest.mark.parametrize(
    ("fit", "grade", "verdict"),
    [
        ("keep", "keep", "keep"),
        ("hold", "keep", "hold"),
        ("keep", "hold", "hold"),
        ("keep", "remove", "remove"),
    ],
)
def test_the_lowest_vote_wins(fit, grade, verdict):
    assert vote(Ledger({"fit": 0, "judge": 2}), fit=fit, judge=grade) == verdict


def test_only_a_third_hold_in_a_row_removes():
    ledger = Ledger({"fit": 0})
    votes = [vote(ledger, fit=word) for word in ("hold", "hold", "keep", "hold", "hold", "hold")]
    assert votes == ["hold", "hold", "keep", "hold", "hold", "remove"]
    assert TERM.id in ledger.bans


@pytest.mark.parametrize(("sway", "shift", "stays"), [(2, 2, False), (math.inf, math.inf, True)])
def test_advice_is_bounded_and_forgotten_but_a_rule_binds(sway, shift, stays):
    ledger = Ledger({"judge": sway})
    vote(ledger, judge="remove")
    assert ledger.penalty(SYSTEM) == shift
    ledger.forget(1, np.random.default_rng(0))
    assert (TERM.id in ledger.bans) == stays


def test_a_judge_that_condemns_firm_terms_loses_its_sway():
    ledger = Ledger({"judge": 2})
    ledger.record("judge", [Finding(TERM, "remove"), Finding(OTHER, "remove")])
    ledger.object("judge", SYSTEM, [Objection("ranked last", 2)])
    ledger.weigh_judges([OTHER])
    assert ledger.penalty(SYSTEM) == 0


def test_a_removed_kind_of_term_is_in_no_rival_either(tmp_path, measure):
    plugin = tmp_path / "plain.py"
    plugin.write_text(
        """
from dolq_engine.api import Evaluator, Finding, hookimpl

class NoPowers(Evaluator):
    def evaluate(self, candidate, context):
        return [Finding(term, "remove") for term in candidate.terms if "**" in str(term)]

@hookimpl
def dolq_evaluators():
    return {"no-powers": NoPowers}
"""
    )
    data = measure(lambda t, x: [0.8 * x - 0.1 * x**2], [4], 3, rows=30, noise=0.03)

    def everything(answer):
        return " ".join(m.equations["x0"] for m in (answer, *answer.rivals, *answer.frontier))

    assert "**" in everything(discover(data).answer)
    assert "**" not in everything(discover(data, plugin=plugin, evaluator="no-powers").answer)
