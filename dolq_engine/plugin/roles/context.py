"""What a component may see and use during a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.model.knowledge import Knowledge
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.events import Event
from dolq_engine.plugin.roles.feedback import Feedback
from dolq_engine.plugin.roles.integrator import Integrator

if TYPE_CHECKING:
    from dolq_engine.llm.client import LLM


@dataclass(frozen=True, eq=False)
class Context:
    """Draw random numbers from `rng` and keep state in `memory`, under a key of your own.

    A resumed run plays its rounds again with the recorded LLM replies, which rebuilds both.
    `llm` is there only if a proposer or evaluator of the run sets `uses_llm`.
    """

    data: Dataset
    integrator: Integrator
    knowledge: Knowledge = field(default_factory=Knowledge)
    llm: "LLM | None" = None
    emit: Callable[[Event], None] = lambda event: None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    feedback: Feedback = field(default_factory=Feedback)
    memory: dict[str, Any] = field(default_factory=dict)

    def parse(self, text: str, state: str = "") -> list[Term]:
        """The terms in `text`, for the equation of `state`. Raises `ParseError`."""
        return parse_terms(text, state, self.data.variables)
