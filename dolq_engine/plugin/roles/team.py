"""The components chosen for a run."""

from collections.abc import Mapping
from dataclasses import dataclass

from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.plugin.roles.method import Method
from dolq_engine.plugin.roles.optimizer import Optimizer
from dolq_engine.plugin.roles.proposer import Proposer


@dataclass(frozen=True)
class Team:
    """Proposers and evaluators are keyed by the names they were registered under."""

    proposers: Mapping[str, Proposer]
    optimizer: Optimizer
    evaluators: Mapping[str, Evaluator]
    integrator: Integrator
    method: Method | None = None

    @property
    def uses_llm(self) -> bool:
        members: list[Proposer | Evaluator] = [*self.proposers.values(), *self.evaluators.values()]
        return any(member.uses_llm for member in members)
