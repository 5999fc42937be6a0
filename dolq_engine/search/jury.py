"""Putting a model before the evaluators."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.model.model import Model
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.feedback import Finding, Insight, Label, Objection, Scored
from dolq_engine.search.votes import Ledger

# A term imitates a shape if, over the data, it differs from a multiple of it by less than this.
IMITATION = 0.02


class Jury:
    """The `vetting` evaluators see each model that leads, and advisers one a round."""

    def __init__(self, evaluators: Mapping[str, Evaluator]) -> None:
        self.ledger = Ledger({name: evaluator.sway for name, evaluator in evaluators.items()})
        self.insight = ""
        self.labels: dict[str, tuple[str, Label]] = {}  # by term id, with who gave each
        self.vetting = {
            name: e
            for name, e in evaluators.items()
            if e.sway == math.inf or (e.sway and not e.uses_llm)
        }
        self.advising = {name: e for name, e in evaluators.items() if name not in self.vetting}

    def admits(self, term: Term, context: Context) -> bool:
        evaluators = (*self.vetting.values(), *self.advising.values())
        return term.id not in self.ledger.forbidden and all(
            e.admits(term, context) for e in evaluators
        )

    def ask(
        self, name: str, evaluator: Evaluator, context: Context, last: bool = False
    ) -> list[Term]:
        """Record what an evaluator says of the current model. Returns the terms voted on."""
        assert context.feedback.current is not None
        model = context.feedback.current.candidate
        said = list((evaluator.review if last else evaluator.evaluate)(model, context))
        if last and not said:
            return []
        for insight in (x for x in said if isinstance(x, Insight)):
            self.insight = insight.text
        self.labels |= {x.term.id: (name, x) for x in said if isinstance(x, Label)}
        objections = [x for x in said if isinstance(x, Objection)]
        for target in (model, *(x.against for x in objections if x.against)):
            self.ledger.object(
                name, target, [x for x in objections if (x.against or model) is target]
            )
        findings = (x for x in said if not isinstance(x, Insight | Objection | Label))
        return [finding.term for finding in self.ledger.record(name, findings)]

    def complaint(self, scored: Scored, context: Context) -> str:
        """Why the evaluators that cost no tokens forbid this model; empty if they do not."""
        context = replace(context, feedback=replace(context.feedback, current=scored))
        for name, evaluator in self.vetting.items():
            if not evaluator.uses_llm:
                self.ask(name, evaluator, context)
        model, forbidden = scored.candidate, self.ledger.forbidden
        objections = self.ledger.objections.get(model.structure, {}).values()
        reasons = [x.reason or "no reason given" for x in objections if x.nats == math.inf]
        reasons += [f"{t}: {forbidden[t.id].reason}" for t in model.terms if t.id in forbidden]
        return "; ".join(reasons)


def imitations(
    model: Model, refused: Mapping[str, Iterable[Shape]], points: Mapping[str, Array]
) -> Iterator[Finding]:
    """Terms that their inner constants have bent into a shape which was ruled out."""
    for term in (term for term in model.terms if term.inner):
        own = term.shape.evaluate(points, term.inner) + 0 * points["t"]
        # Beside a constant term, `exp(0.01*x)` passes for `x` too.
        offset = any(not t.shape.factors for t in model.equation(term.state))
        own = own - offset * own.mean()
        for shape in refused.get(term.state, ()):
            if not shape.size and shape.variables <= term.shape.variables:
                other = shape.evaluate(points, ()) + 0 * own
                other = other - offset * other.mean()
                rest = own - other * (own @ other) / (other @ other)
                if np.linalg.norm(rest) < IMITATION * np.linalg.norm(own):
                    yield Finding(term, "remove", f"it imitates {shape}, which was ruled out")
