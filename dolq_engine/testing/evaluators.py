"""What the engine expects of an evaluator."""

from typing import get_args

from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.feedback import Finding, Insight, Objection, Vote
from dolq_engine.testing.components import Contract, assert_same_data
from dolq_engine.testing.samples import GUESS, candidate

# A fair guess, no terms at all, one that blows up, and one that is undefined on half the data.
CASES = (GUESS, {"x": "0", "v": "0"}, {"x": "x**3", "v": "exp(v)"}, {"x": "v", "v": "sqrt(x)"})


class EvaluatorContract(Contract[Evaluator]):
    def findings(self, equations: dict[str, str]) -> list[Finding | Objection | Insight]:
        best = candidate(equations)
        return list(self.component.evaluate(best, self.context(best)))

    def test_it_votes_once_at_most_on_terms_that_it_was_shown(self) -> None:
        for equations in CASES:
            best = candidate(equations)
            context = self.context(best)
            models = [best, *(rival.candidate for rival in context.feedback.rivals)]
            open_to_vote = {term.id for model in models for term in model.terms}
            for finding in self.component.evaluate(best, context):
                if isinstance(finding, Objection | Insight):
                    continue
                assert isinstance(finding, Finding), f"{finding!r}: Finding, Objection or Insight?"
                assert finding.vote in get_args(Vote), f"{finding.vote!r}: keep, hold or remove?"
                assert finding.term.id in open_to_vote, f"{finding.term}: not shown, or voted on"
                open_to_vote.remove(finding.term.id)
            assert_same_data(context, self.context(best))

    def test_its_objections_have_a_reason_and_reward_nothing(self) -> None:
        for said in (said for equations in CASES for said in self.findings(equations)):
            if isinstance(said, Objection):
                assert said.reason, "the user is told why a model was turned down"
                assert said.nats >= 0, f"{said!r} would improve a score"

    def test_it_judges_a_form_that_has_no_values_yet(self) -> None:
        context = self.context()
        for term in candidate(GUESS).terms:
            verdict = self.component.admits(Term.of(term.shape, term.state), context)
            assert verdict in (True, False), f"admits gave {verdict!r} for {term}"

    def test_it_repeats_itself_given_the_same_seed(self) -> None:
        first, second = self.findings(GUESS), self.findings(GUESS)
        assert first == second, "use context.rng for chance, and context.memory for state"

    def test_its_sway_is_not_negative(self) -> None:
        assert self.component.sway >= 0
