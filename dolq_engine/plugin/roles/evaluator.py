"""Evaluators vote on the terms of a fitted candidate."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.feedback import Finding

if TYPE_CHECKING:
    from dolq_engine.plugin.roles.context import Context


class Evaluator(Component):
    """`sway` is the most, in nats, by which the evaluator's votes can move a model's score.

    By default it is infinite: a term that the evaluator removes is never in the answer.
    """

    sway: ClassVar[float] = math.inf
    uses_llm: ClassVar[bool] = False

    @abstractmethod
    def evaluate(self, candidate: Candidate, context: "Context") -> Iterable[Finding]:
        """Vote on any terms of `candidate` or of `context.feedback.rivals`; silence abstains."""

    def admits(self, term: Term, context: "Context") -> bool:
        """Optionally rule out a term by its form alone, before any time goes into fitting it."""
        return True
