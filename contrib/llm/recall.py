"""Which of a benchmark system's true terms a fitted term is."""

from functools import cache

import numpy as np

from dolq_engine.api import Array, Term
from dolq_engine.bench.equations import read
from dolq_engine.bench.judging import box
from dolq_engine.bench.matching import project
from dolq_engine.bench.systems import System

# Inner constants are compared loosely, because a prompt shows them to three digits.
MAX_MISFIT = 0.01


def true_terms(system: System) -> tuple[Term, ...]:
    return read(system.rhs).terms


def matches(term: Term, system: System) -> list[tuple[Term, float]]:
    """The true terms of its equation that have `term`'s form, each with how far off its size is."""
    points = _points(system)
    if not term.shape.variables <= points.keys():
        return []
    with np.errstate(all="ignore"):
        values = term.coefficient * term.shape.evaluate(points, term.inner) + 0 * points["t"]
    alike = [true for true in true_terms(system) if true.state == term.state]
    fits = [(true, project([true], points, values)) for true in alike]
    return [(true, fit.change) for true, fit in fits if fit.misfit < MAX_MISFIT]


@cache
def _points(system: System) -> dict[str, Array]:
    return dict(zip(("t", *system.states), box(system), strict=True))
