"""Variations on the terms that are doing well."""

from collections.abc import Iterator, Sequence

from dolq_engine.api import Constant, Feedback, Shape, Term
from dolq_plugins.library.families import Families, products


def grow(feedback: Feedback, families: Families) -> Iterator[Term]:
    """The best terms times a variable, and their special factors times monomials and each other."""
    leaders = [scored.candidate for scored in (feedback.best, *feedback.rivals[:2]) if scored]
    parents: dict[Shape, Term] = {}
    special: dict[Shape, Term] = {}
    for term in (term for candidate in leaders for term in candidate.terms):
        parents[term.shape] = _loose(term.shape, term.constants[1:])
        for factor, own in term.shape.split(term.constants[1:]):
            if not factor.is_power:
                special[Shape((factor,))] = _loose(Shape((factor,)), own)
    yield from products(parents.values(), families.monomials([1]))
    yield from products(special.values(), families.monomials([1, 2]))
    yield from products(parents.values(), [t for t in special.values() if not t.shape.size])


def _loose(shape: Shape, inner: Sequence[Constant]) -> Term:
    kept = (Constant(c.value, low=c.low, high=c.high) for c in inner)
    return Term("", shape, (Constant(), *kept))
