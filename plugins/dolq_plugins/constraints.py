"""The `constraints` evaluator: it holds the answer to the `[knowledge]` in the settings."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from dolq_engine.api import Array, Candidate, Context, Evaluator, Finding, Term, hookimpl

# A breach smaller than this share of the largest term is rounding.
ROUNDING = 1e-8


class Constraints(Evaluator):
    """Removes forbidden terms, and those that break a conserved sum or a state's positivity."""

    def admits(self, term: Term, context: Context) -> bool:
        return not context.knowledge.objection(term, context.data.variables)

    def evaluate(self, candidate: Candidate, context: Context) -> Iterable[Finding]:
        for term in candidate.terms:
            if objection := context.knowledge.objection(term, context.data.variables):
                yield Finding(term, "remove", objection)
        with np.errstate(all="ignore"):
            yield from _leaks(candidate, context)
            yield from _imbalances(candidate, context)


def _leaks(candidate: Candidate, context: Context) -> Iterator[Finding]:
    """A positive state's rate must not be negative where that state is zero."""
    points = context.feedback.points or context.data.columns()
    for state in context.knowledge.positive:
        at_zero = {**points, state: 1e-12 * np.abs(points[state]) + 1e-300}
        terms = candidate.equation(state)
        size = max((np.nanmax(np.abs(_value(term, points))) for term in terms), default=0)
        parts = [_value(term, at_zero) for term in terms]
        if parts and np.nanmin(sum(parts)) < -1e3 * ROUNDING * size:
            worst = terms[int(np.argmin([np.nanmin(part) for part in parts]))]
            yield Finding(worst, "remove", f"it would drive {state} below zero")


def _imbalances(candidate: Candidate, context: Context) -> Iterator[Finding]:
    points = context.feedback.points or context.data.columns()
    sums = context.knowledge.sums(candidate.states)
    for text, weights in zip(context.knowledge.conserved, sums, strict=True):
        terms = [term for term in candidate.terms if term.state in weights]
        for term in terms:
            flows = sum(
                weights[t.state] * _value(t, points) for t in terms if t.shape == term.shape
            )
            if np.nanmax(np.abs(flows)) > ROUNDING * np.nanmax(np.abs(_value(term, points))):
                yield Finding(term, "remove", f"it would change the conserved sum {text}")


def _value(term: Term, points: Mapping[str, Array]) -> Array:
    return np.asarray(term.coefficient * term.shape.evaluate(points, term.inner) + 0 * points["t"])


@hookimpl
def dolq_evaluators() -> Mapping[str, type[Evaluator]]:
    return {"constraints": Constraints}
