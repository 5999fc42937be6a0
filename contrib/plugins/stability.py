"""An evaluator for systems that are known to stay bounded.

dolq-engine run data.csv --plugin stability.py --evaluator stability
"""

from collections.abc import Iterable, Mapping

import numpy as np
from pydantic import Field, PositiveFloat

from dolq_engine.api import Array, Candidate, Context, Evaluator, Finding, Hops, Notice, hookimpl

STARTS = 4
HOPS = 50
TOLERANCE = 1e-6


class Stability(Evaluator):
    """Remove a minor term that makes the model blow up long after the data end.

    A leading term gets only a warning: it may be right, with the term that tames it still missing.
    """

    horizon: PositiveFloat = Field(10, description="How long to simulate, in lengths of the data.")
    bound: float = Field(
        100, gt=1, description="A blow-up, in multiples of the largest value seen."
    )
    minor: float = Field(
        0.25, gt=0, description="A minor term's size, over its equation's largest."
    )

    def evaluate(self, candidate: Candidate, context: Context) -> Iterable[Finding]:
        points = context.feedback.points
        if not set(candidate.states) <= set(points) or self._bounded(candidate, context):
            return
        with np.errstate(all="ignore"):
            sizes = {
                term: np.mean(np.abs(term.coefficient * term.shape.evaluate(points, term.inner)))
                for term in candidate.terms
            }
        blow_up = f"blows up within {self.horizon:g} times the length of the data"
        for term in sorted(sizes, key=sizes.__getitem__):
            largest = max(sizes[other] for other in candidate.equation(term.state))
            rest = Candidate.of(candidate.states, (t for t in candidate.terms if t is not term))
            if sizes[term] < self.minor * largest and self._bounded(rest, context):
                yield Finding(term, "remove", f"with it the model {blow_up}, and without it not")
                return
        if context.feedback.adequate and context.memory.get("stability") != candidate.structure:
            context.memory["stability"] = candidate.structure
            text = f"stability: the best model so far {blow_up}, and no minor term is to blame."
            context.emit(Notice(text=text, level="warning"))

    def _bounded(self, candidate: Candidate, context: Context) -> bool:
        """Simulate from a few points along the data, with the inputs held as they are there."""
        data, count = context.data, len(candidate.states)
        variables = ("t", *candidate.states, *data.input_names)
        table: Array = np.column_stack([context.feedback.points[name] for name in variables])
        largest = np.abs(table[:, 1 : 1 + count]).max(axis=0)
        starts = table[np.linspace(0, len(table) - 1, STARTS, dtype=int)]
        span = self.horizon * max(np.ptp(e.times) for e in data.experiments) / HOPS
        spans, slopes = np.full(STARTS, span), np.zeros((STARTS, len(data.inputs)))
        values = np.tile(candidate.values, (STARTS, 1))
        floors = TOLERANCE * np.where(largest, largest, 1)
        for _ in range(HOPS):
            hops = Hops(candidate, variables, starts, spans, slopes, values, TOLERANCE, floors)
            ends = context.integrator.advance(hops)
            if not (np.abs(ends) <= self.bound * largest).all():
                return False
            starts = np.column_stack([starts[:, 0] + span, ends, starts[:, 1 + count :]])
        return True


@hookimpl
def dolq_evaluators() -> Mapping[str, type[Evaluator]]:
    return {"stability": Stability}
