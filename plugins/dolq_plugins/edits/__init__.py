"""The `edits` proposer: rate laws that are in no table, reached by editing the best ones."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from dolq_engine.api import Context, Feedback, Model, Proposer, Term, hookimpl
from dolq_plugins.edits.fitting import Fit
from dolq_plugins.edits.formulas import Product, outline
from dolq_plugins.edits.search import PRICES, Search
from dolq_plugins.edits.translation import read, written

# Before this round a table of terms, which is much quicker, may still have the answer.
FIRST_ROUND = 3
# At each price, the terms of so many laws are offered.
OFFERED = 3


class Edits(Proposer):
    """Search for new laws by editing the best ones, if those are inadequate or intricate."""

    informed: ClassVar[bool] = False

    steps: PositiveInt = Field(30, description="The most laws edited for one equation in a turn.")
    turns: PositiveInt = Field(2, description="The most rounds in which it searches.")

    def propose(self, feedback: Feedback, context: Context) -> Iterable[Term | Model]:
        if feedback.round == 1:
            context.memory["edits"] = 0
        turn = context.memory.get("edits", 0)
        done = (feedback.adequate and feedback.simple) or turn >= self.turns
        if done or feedback.best is None or feedback.round < FIRST_ROUND:
            return []
        context.memory["edits"] = turn + 1
        with np.errstate(all="ignore"):
            return list(self._ideas(feedback, feedback.best.candidate, context, turn))

    def _ideas(
        self, feedback: Feedback, best: Model, context: Context, turn: int
    ) -> Iterator[Term | Model]:
        hints: list[Product] = list(read(best.terms))
        wholes: dict[float, list[Term]] = {price: [] for price in PRICES}
        mode = os.environ.get("MODE", "wa")[turn] == "a"
        for state in best.states:
            regression = feedback.regressions.get((state, mode)) or feedback.regressions.get(
                (state, not mode)
            )
            if not regression:
                continue
            search = Search(regression, hints)
            search.run([read(best.equation(state))], self.steps)
            if os.environ.get("DBG"):
                print(
                    state,
                    turn,
                    len(search._edited),
                    len(search.fits),
                    "start",
                    "%.3g" % search.fits[min(1, len(search.fits) - 1)].error,
                    "floor %.3g" % regression.floor,
                )
                for p in PRICES:
                    f = search.ranked(p)[0]
                    print("   ", p, "%.3g" % f.error, f.cost, outline(f.law))
            for price in PRICES:
                leaders = search.ranked(price)[:OFFERED]
                hints += [term for term in leaders[0].law if term not in hints]
                wholes[price] += _terms(leaders[0], state, context)
                yield from (term for fit in leaders for term in _terms(fit, state, context))
        yield from (Model.of(best.states, terms) for terms in wholes.values())


def _terms(fit: Fit, state: str, context: Context) -> list[Term]:
    pairs = zip(fit.law, fit.coefficients.tolist(), strict=True)
    return [written(term, context.data.variables, state, value) for term, value in pairs]


@hookimpl
def dolq_proposers() -> Mapping[str, type[Proposer]]:
    return {"edits": Edits}
