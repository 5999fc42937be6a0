"""The `edits` proposer: rate laws that are in no table, reached by editing the best ones."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from dolq_engine.api import Context, Feedback, Model, Proposer, Term, hookimpl
from dolq_plugins.edits.search import Search
from dolq_plugins.edits.translation import read, written

# An equation with more constants than this may be a polynomial that imitates a curve.
FEW_CONSTANTS = 3
# Only a short law can beat one that is simple and adequate, and so many steps reach those.
FEW_STEPS = 3
# The terms of so many of the closest laws are offered, and of so many short ones.
OFFERED = 8
# In one turn so many equations are edited, those that fit worst.
MOST_EQUATIONS = 6


@dataclass
class Memory:
    turns: int = 0
    favourite: Model | None = None


class Edits(Proposer):
    """Search for new laws by editing the best ones, if those are inadequate or intricate."""

    informed: ClassVar[bool] = False

    steps: PositiveInt = Field(30, description="The most laws edited for one equation in a turn.")
    turns: PositiveInt = Field(2, description="The most rounds in which it searches.")

    def propose(self, feedback: Feedback, context: Context) -> Iterable[Term | Model]:
        if "edits" not in context.memory or feedback.round == 1:
            context.memory["edits"] = Memory()
        memory: Memory = context.memory["edits"]
        if feedback.best is None or memory.turns >= self.turns:
            return []
        best = feedback.best.candidate
        states = [state for state in best.states if _is_doubtful(best.equation(state), feedback)]
        if len(states) > MOST_EQUATIONS:
            errors = feedback.best.errors
            states = sorted(states, key=lambda state: -errors.get(state, 0))[:MOST_EQUATIONS]
        own = memory.favourite is not None and memory.favourite.structure == best.structure
        if not states or (own and feedback.adequate):
            return []
        # An intricate imitation bends the path to its needs, so the weak form has the first say.
        will_do = feedback.adequate and feedback.simple
        around, steps = (
            memory.turns > 0 or will_do,
            min(self.steps, FEW_STEPS) if will_do else self.steps,
        )
        with np.errstate(all="ignore"):
            terms, models = self._search(best, states, around, steps, context)
        memory.turns, memory.favourite = memory.turns + 1, models[0]
        return [*terms, *models]

    def _search(
        self, best: Model, states: list[str], around: bool, steps: int, context: Context
    ) -> tuple[list[Term], list[Model]]:
        """The terms of the leading laws, and the candidates of the closest and of short ones."""
        hints, terms = read(best.terms), list[Term]()
        systems = [{state: list(best.equation(state)) for state in best.states} for _ in range(2)]
        for state in states:
            if (regression := context.regression(state, around)) is None:
                continue
            search = Search(regression, hints, context.check)
            search.run(read(best.equation(state)), steps)
            for system, fits in zip(systems, search.leaders(OFFERED), strict=True):
                laws = [written(fit.law, fit.coefficients, regression) for fit in fits]
                terms += (term for law in laws for term in law)
                if fits:
                    system[state], hints = laws[0], hints + fits[0].law
        wholes = ((term for law in system.values() for term in law) for system in systems)
        return terms, [Model.of(best.states, whole) for whole in wholes]


def _is_doubtful(equation: Iterable[Term], feedback: Feedback) -> bool:
    constants = sum(len(term.constants) for term in equation)
    return not feedback.adequate or constants > (FEW_CONSTANTS if feedback.simple else 1)


@hookimpl
def dolq_proposers() -> Mapping[str, type[Proposer]]:
    return {"edits": Edits}
