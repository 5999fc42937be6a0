"""The `edits` proposer: rate laws that are in no table, reached by editing the best ones."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from dolq_engine.api import Context, Feedback, Model, Proposer, Term, hookimpl
from dolq_plugins.edits.fitting import Fit
from dolq_plugins.edits.formulas import Product, outline
from dolq_plugins.edits.search import Search
from dolq_plugins.edits.translation import read, written

# Before this round a table of terms, which is much quicker, may still have the answer.
FIRST_ROUND = 3
# At each price, the terms of so many laws are offered.
OFFERED = 8


class Edits(Proposer):
    """Search for new laws by editing the best ones, if those are inadequate or intricate."""

    informed: ClassVar[bool] = False

    steps: PositiveInt = Field(30, description="The most laws edited for one equation in a turn.")
    turns: PositiveInt = Field(2, description="The most rounds in which it searches.")

    def propose(self, feedback: Feedback, context: Context) -> Iterable[Term | Model]:
        if feedback.round == 1:
            context.memory["edits"] = 0
        turn = context.memory.get("edits", 0)
        if feedback.best is None or turn >= self.turns:
            return []
        best = feedback.best.candidate
        most = max(sum(len(t.constants) for t in best.equation(x)) for x in best.states)
        if feedback.adequate and best.structure == context.memory.get("edits best"):
            return []
        if feedback.adequate and feedback.simple and most <= int(os.environ.get("FEW", 3)):
            return []
        if not feedback.adequate and feedback.round < int(os.environ.get("FR", 3)):
            return []
        context.memory["edits"] = turn + 1
        with np.errstate(all="ignore"):
            return list(self._ideas(feedback, feedback.best.candidate, context, turn))

    def _ideas(
        self, feedback: Feedback, best: Model, context: Context, turn: int
    ) -> Iterator[Term | Model]:
        hints: list[Product] = list(read(best.terms))
        wholes: dict[int, list[Term]] = {}
        around = (feedback.adequate and feedback.simple) or turn > 0
        for state in best.states:
            regression = context.regression(state, around)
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
                for p in search.prices:
                    f = search.ranked(p)[0]
                    print("   ", p, "%.3g" % f.error, f.cost, outline(f.law))
                for x in os.environ.get("TRUE", "").split(";")[best.states.index(state):][:1]:
                    f = x and search._fitter.fit(read(context.parse(x)))
                    if f: print("    TRUE %.3g" % f.error, f.cost, outline(f.law), outline(f.law) in search._tried)
            for k, price in enumerate(search.prices):
                leaders = search.ranked(price)[:OFFERED]
                hints += [term for term in leaders[0].law if term not in hints]
                wholes.setdefault(k, []).extend(_terms(leaders[0], state, context))
                yield from (term for fit in leaders for term in _terms(fit, state, context))
        context.memory["edits best"] = Model.of(best.states, wholes.get(0, [])).structure
        yield from (Model.of(best.states, terms) for terms in wholes.values())


def _terms(fit: Fit, state: str, context: Context) -> list[Term]:
    pairs = zip(fit.law, fit.coefficients.tolist(), strict=True)
    return [written(term, context.data.variables, state, value) for term, value in pairs]


@hookimpl
def dolq_proposers() -> Mapping[str, type[Proposer]]:
    return {"edits": Edits}
