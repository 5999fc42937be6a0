"""Evaluators judge a fitted candidate: term by term, or as a whole."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.feedback import Finding, Insight, Label, Objection


class Evaluator(Component):
    """`sway` is the most, in nats, by which the evaluator can move a model's score.

    By default it is infinite: what the evaluator removes or rejects is never in the answer.
    """

    sway: ClassVar[float] = math.inf
    uses_llm: ClassVar[bool] = False

    @abstractmethod
    def evaluate(
        self, candidate: Model, context: Context
    ) -> Iterable[Finding | Objection | Insight]:
        """Object to `candidate`, or vote on its terms or its rivals'. Silence abstains."""

    def review(
        self, candidate: Model, context: Context
    ) -> Iterable[Finding | Objection | Insight | Label]:
        """Optionally, a last word on the best model and its rivals, once the search is over."""
        return ()

    def admits(self, term: Term, context: Context) -> bool:
        """Optionally rule out a term by its form alone, before any time goes into fitting it."""
        return True
