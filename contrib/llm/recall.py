"""Which of a benchmark system's true terms a fitted term is."""

from collections import Counter
from collections.abc import Mapping
from functools import cache

import numpy as np

from dolq_engine.api import Array, Dataset, Term
from dolq_engine.bench.equations import substitute
from dolq_engine.bench.judging import box, judge
from dolq_engine.bench.matching import MAX_CHANGE, project
from dolq_engine.examples.systems import System, read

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


def tally(system: System, data: Dataset, equations: Mapping[str, str]) -> Counter[str]:
    """How many true terms an answer has, how many others, and whether it is just the truth."""
    counts = Counter(true_terms=len(true_terms(system)))
    if tuple(equations) == data.state_names:
        names = dict(zip(data.state_names, system.states, strict=True))
        rhs = tuple(substitute(list(equations.values()), names))
        pairs = (pair for term in read(rhs).terms for pair in matches(term, system))
        counts["recovered"] = len({true.id for true, change in pairs if change <= MAX_CHANGE})
        counts["other_terms"] = len(read(rhs).terms) - counts["recovered"]
        counts["exact"] = int(not counts["other_terms"] and judge(system, rhs).exact)
    return counts


@cache
def _points(system: System) -> dict[str, Array]:
    return dict(zip(("t", *system.states), box(system), strict=True))
