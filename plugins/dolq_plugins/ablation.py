"""The `ablation` evaluator: how much worse the rates fit when a term's coefficient is zeroed."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from pydantic import Field, PositiveFloat

from dolq_engine.api import Candidate, Context, Evaluator, Finding, hookimpl


class Ablation(Evaluator):
    """Keeps the terms that matter to the fit and holds the rest."""

    # The score already weighs the fit, so these votes only steer the proposers.
    sway: ClassVar[float] = 0.0

    threshold: PositiveFloat = Field(0.05, description="The rise in error that earns a keep.")

    def evaluate(self, candidate: Candidate, context: Context) -> Iterable[Finding]:
        current = context.feedback.current
        for term in candidate.terms:
            impact = current.impacts.get(term.id) if current else None
            if impact is None:
                continue
            if impact > 1 + self.threshold:
                yield Finding(term, "keep", f"without it the error is {_times(impact)}")
            else:
                yield Finding(term, "hold", "without it the rates fit about as well")


def _times(impact: float) -> str:
    if impact < 2:
        return f"{impact - 1:.0%} larger"
    return f"{impact:,.0f} times larger" if impact < 1e6 else "over a million times larger"


@hookimpl
def dolq_evaluators() -> Mapping[str, type[Evaluator]]:
    return {"ablation": Ablation}
