"""Variations on the terms that are doing well."""

from collections.abc import Iterator

from dolq_engine.api import Constant, Feedback, Shape, Term
from dolq_plugins.library.families import TIMES, Families

# What a variation costs beyond its parent, and what a parent from another proposer costs.
VARIATION = 1.0
FOREIGN_PARENT = 6.0


def grow(feedback: Feedback, families: Families) -> Iterator[Term]:
    """The best terms times a variable, and their special factors times monomials and each other."""
    leaders = [scored.candidate for scored in (feedback.best, *feedback.rivals[:2]) if scored]
    parents: dict[Shape, Term] = {}
    special: dict[Shape, Term] = {}
    for term in (term for candidate in leaders for term in candidate.terms):
        parents[term.shape] = _loose(term.shape, term.constants[1:], families)
        for factor, own in term.shape.deal(term.constants[1:]):
            if not factor.text.split("**")[0].isidentifier() or factor.size:
                special[Shape((factor,))] = _loose(Shape((factor,)), tuple(own), families)
    yield from families.products(parents.values(), families.monomials({1: TIMES[1] + VARIATION}))
    yield from families.products(special.values(), families.monomials(TIMES))
    plain = [term for term in special.values() if not term.shape.size]
    for term in families.products(parents.values(), plain):
        yield Term("", term.shape, term.constants, cost=(term.cost or 0) - VARIATION)


def _loose(shape: Shape, inner: tuple[Constant, ...], families: Families) -> Term:
    kept = (Constant(c.value, low=c.low, high=c.high) for c in inner)
    return Term("", shape, (Constant(), *kept), cost=families.costs.get(shape, FOREIGN_PARENT))
