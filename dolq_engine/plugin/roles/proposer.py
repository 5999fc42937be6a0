"""Proposers name terms that might be in the equations, or whole mechanisms."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from dolq_engine.model.hypothesis import Mechanism
from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.feedback import Feedback


class Proposer(Component):
    """What an `informed` proposer names shares half of the prior.

    One that only lists possibilities, or reads them off the data, must not claim to be informed.
    """

    uses_llm: ClassVar[bool] = False
    informed: ClassVar[bool] = True

    @abstractmethod
    def propose(self, feedback: Feedback, context: Context) -> Iterable[Term | Model]:
        """This round's ideas. Every term joins the pool; a candidate is also tried as it stands."""

    def mechanisms(self, feedback: Feedback, context: Context) -> Iterable[Mechanism]:
        """Optionally, rival models to be fitted as given. If informed, their terms join the pool.

        Asked before any fit, and again after the search for as long as it brings something new.
        """
        return ()
