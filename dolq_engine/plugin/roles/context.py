"""What a component may see and use during a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import unknown
from dolq_engine.model.knowledge import Knowledge
from dolq_engine.model.model import Model
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.backend import Request
from dolq_engine.plugin.roles.events import Event
from dolq_engine.plugin.roles.feedback import Feedback, Regression
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.simulation.course import Course, Timing
from dolq_engine.simulation.signals import Signal
from dolq_engine.simulation.trajectory import simulate


class Asker(Protocol):
    """The run's LLM, behind its budget and its record."""

    @property
    def tokens(self) -> int: ...

    def ask(
        self, request: Request, role: Literal["proposer", "evaluator"] = ..., salvage: bool = ...
    ) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Context:
    """Draw random numbers from `rng` and keep state in `memory`, under a key of your own.

    A resumed run plays its rounds again with the recorded LLM replies, which rebuilds both.
    `llm` is there only if a proposer or evaluator of the run sets `uses_llm`. `cost` gives the nats
    that the prior charges for a shape. `regression(state, around)` is that equation's share of the
    fit, in weak form or linearised around the best model; there is none if the equation is closed.
    `check` raises once the run must stop: call it often in long work, and let the exception pass.
    """

    data: Dataset
    integrator: Integrator
    knowledge: Knowledge = field(default_factory=Knowledge)
    llm: Asker | None = None
    emit: Callable[[Event], None] = lambda event: None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    feedback: Feedback = field(default_factory=Feedback)
    memory: dict[str, Any] = field(default_factory=dict)
    cost: Callable[[Shape], float] = lambda shape: len(shape.key)
    timing: Timing = field(default_factory=Timing)
    regression: Callable[[str, bool], Regression | None] = lambda state, around: None
    check: Callable[[], None] = lambda: None

    def parse(self, text: str, state: str = "") -> list[Term]:
        """The terms in `text`, for the equation of `state`. Raises `ParseError`."""
        return parse_terms(text, state, self.data.variables)

    def simulate(
        self,
        candidate: Model,
        start: Mapping[str, float],
        times: ArrayLike,
        inputs: Mapping[str, float] | None = None,
    ) -> dict[str, Array]:
        """Each variable at the rising `times`; NaN from where the integration fails.

        States that `start` leaves out begin at zero. The `inputs` named are held at those values,
        and the others and the doses are as in the first experiment.
        """
        for name in start.keys() - {*candidate.states}:
            raise unknown("state", name, candidate.states)
        at = np.asarray(times, dtype=float)
        course = Course.of(self.data, self.data.experiments[0], self.timing)
        held = {
            name: Signal.of(at[:1], np.array([x]), "held") for name, x in (inputs or {}).items()
        }
        course = replace(course, inputs={**course.inputs, **held})
        states = np.array([start.get(state, 0.0) for state in candidate.states])
        return simulate(candidate, self.integrator.advance, course, at[0], states, at)
