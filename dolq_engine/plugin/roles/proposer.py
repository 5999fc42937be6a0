"""Proposers name terms that might be in the equations."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.feedback import Feedback

if TYPE_CHECKING:
    from dolq_engine.plugin.roles.context import Context


class Proposer(Component):
    uses_llm: ClassVar[bool] = False

    @abstractmethod
    def propose(self, feedback: Feedback, context: "Context") -> Iterable[Term | Candidate]:
        """This round's ideas. Every term joins the pool; a candidate is also tried as it stands."""
