"""Every shape ever proposed, open to every equation."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from dolq_engine.model.constants import Constant
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term

# How many sets of proposed inner constants are kept for a shape, and how many tuned ones.
PROPOSED_VALUES, TUNED_VALUES = 12, 4


class Pool:
    """`allow` decides whether a term may stand in its equation, and may bound its constants.

    Columns that the model has `defined` are measured but drive nothing, so no shape has them.
    """

    def __init__(
        self, allow: Callable[[Term], Term | None] = lambda term: term, defined: Iterable[str] = ()
    ) -> None:
        self._allow, self._defined = allow, frozenset(defined)
        self._terms: dict[Shape, Term] = {}
        self._placed: dict[tuple[str, Shape], Term | None] = {}
        self._proposed: dict[Shape, list[tuple[float, ...]]] = {}
        self._tuned: dict[Shape, list[tuple[float, ...]]] = {}
        self._bans: set[str] = set()

    def __len__(self) -> int:
        return len(self._terms)

    @property
    def version(self) -> tuple[int, int]:
        """Changes whenever there is something new to screen."""
        return len(self._terms), len(self._bans)

    def __iter__(self) -> Iterator[Shape]:
        return iter(self._terms)

    def add(self, terms: Iterable[Term], origin: str) -> None:
        """The first proposer keeps the credit, unless another says why."""
        for term in (term for term in terms if self._defined.isdisjoint(term.shape.variables)):
            known = self._terms.get(term.shape)
            if known is None:
                blank = tuple(Constant(low=c.low, high=c.high) for c in term.constants)
                known = Term("", term.shape, blank, origin, term.reason)
            elif term.reason and not known.reason:
                known = replace(known, origin=origin, reason=term.reason)
            self._terms[term.shape] = known
            _keep(self._proposed, term, PROPOSED_VALUES)

    def remember(self, term: Term) -> None:
        """Keep values of the inner constants that have served well."""
        _keep(self._tuned, term, TUNED_VALUES)

    def proposed(self, shape: Shape) -> list[tuple[float, ...]]:
        return self._proposed.get(shape, [])

    def values(self, shape: Shape) -> list[tuple[float, ...]]:
        """The values of the shape's inner constants that were proposed or have served well."""
        return self.proposed(shape) + self._tuned.get(shape, [])

    def term(self, state: str, shape: Shape) -> Term | None:
        """The shape as a term of `state`'s equation, or None if it is not allowed there."""
        if (state, shape) not in self._placed:
            self._placed[state, shape] = self._allow(
                Term(state, shape, self._terms[shape].constants)
            )
        return self._placed[state, shape]

    def refused(self, state: str) -> list[Shape]:
        """The shapes that were ruled out of `state`'s equation."""
        return [shape for (x, shape), term in self._placed.items() if x == state and term is None]

    def ban(self, term: Term) -> None:
        self._bans.add(term.id)
        self._placed[term.state, term.shape] = None

    def source(self, shape: Shape) -> Term | None:
        """The proposal that brought the shape in."""
        return self._terms.get(shape)


def _keep(store: dict[Shape, list[tuple[float, ...]]], term: Term, most: int) -> None:
    if term.inner and all(map(math.isfinite, term.inner)):
        others = (
            values
            for values in store.get(term.shape, [])
            if not all(
                math.isclose(a, b, rel_tol=1e-3) for a, b in zip(values, term.inner, strict=True)
            )
        )
        store[term.shape] = [term.inner, *others][:most]
