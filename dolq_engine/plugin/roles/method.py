"""A method chooses among the proposals, in place of the engine's screening and score."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

from dolq_engine.arrays import Array
from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.feedback import Scored
from dolq_engine.plugin.roles.problems import Problem


class Method(Component):
    @abstractmethod
    def select(
        self,
        proposed: Sequence[Model],
        allowed: Callable[[Term], bool],
        minimize: Callable[[Problem], Array],
        context: Context,
    ) -> tuple[Scored, Scored]:
        """The best candidate so far, of `allowed` terms, and the one for the evaluators to see.

        `minimize` is the run's optimizer. The last best is the answer, with its constants as given.
        """
