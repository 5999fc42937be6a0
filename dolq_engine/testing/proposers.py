"""What the engine expects of a proposer."""

from dataclasses import replace

from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.testing.components import Contract, assert_same_data
from dolq_engine.testing.samples import GUESS, candidate


class ProposerContract(Contract[Proposer]):
    def rounds(self) -> list[Term | Model]:
        """The ideas of the first three rounds of a run."""
        context = self.context()
        ideas = list(self.component.propose(context.feedback, context))
        assert_same_data(context, self.context())
        for number in (2, 3):
            feedback = replace(self.context(candidate(GUESS)).feedback, round=number)
            ideas += self.component.propose(feedback, replace(context, feedback=feedback))
        return ideas

    def test_it_proposes_terms_in_the_variables_of_the_data(self) -> None:
        data, ideas = self.context().data, self.rounds()
        assert ideas, "it proposed nothing in three rounds"
        for idea in ideas:
            assert isinstance(idea, Term | Model), f"{idea!r}: context.parse makes terms of text"
            whole = isinstance(idea, Model)
            if isinstance(idea, Model):
                assert idea.states == data.state_names, "a candidate has every state, in order"
            for term in idea.terms if isinstance(idea, Model) else [idea]:
                assert term.state in data.state_names or not (whole or term.state), term.state
                assert term.shape.variables <= set(data.variables), f"{term} has unknown variables"
                assert len(term.constants) == 1 + term.shape.size, f"{term} has other constants"

    def test_it_repeats_itself_given_the_same_seed(self) -> None:
        first, second = repr(self.rounds()), repr(self.rounds())
        assert first == second, "use context.rng for chance, and context.memory for state"
