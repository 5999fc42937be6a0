import pytest

from dolq_engine import discover
from dolq_engine.api import Proposer
from dolq_engine.testing import ProposerContract, candidate, sample_context
from dolq_engine.testing.samples import GUESS, TRUTH


class TestContract(ProposerContract):
    @pytest.fixture(autouse=True)
    def choose(self, make):
        self.component = make(Proposer, "sindy", frequencies=1)


def test_the_true_system_is_among_its_candidates(make):
    context = sample_context(candidate(GUESS))
    ideas = make(Proposer, "sindy").propose(context.feedback, context)
    assert candidate(TRUTH, ["force"]).structure in [idea.structure for idea in ideas]


def test_alone_it_leads_to_a_polynomial_system(files):
    terms = discover(example="sir", plugin=files["sindy"], proposer="sindy").answer.terms
    assert {(term.state, term.shape, term.origin) for term in terms} == {
        ("susceptible", "infected*susceptible", "sindy"),
        ("infected", "infected*susceptible", "sindy"),
        ("infected", "infected", "sindy"),
    }
