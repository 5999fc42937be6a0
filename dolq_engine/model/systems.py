"""A candidate is a whole system of equations: a sum of terms for each state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.model.functions import Values
from dolq_engine.model.terms import Term


@dataclass(frozen=True)
class Candidate:
    """The rate of each state is the sum of its terms; a state without terms is constant."""

    states: tuple[str, ...]
    terms: tuple[Term, ...]

    @staticmethod
    def of(states: Sequence[str], terms: Iterable[Term]) -> "Candidate":
        """A candidate with its terms in canonical order."""
        ordered = sorted(terms, key=lambda term: (states.index(term.state), term.shape.key))
        return Candidate(tuple(states), tuple(ordered))

    @cached_property
    def structure(self) -> tuple[tuple[str, str], ...]:
        """Equal for candidates that differ only in their constants."""
        return tuple((term.state, term.shape.key) for term in self.terms)

    @cached_property
    def values(self) -> Array:
        """Every constant of every term, in order."""
        return np.array([c.value for term in self.terms for c in term.constants], dtype=float)

    @cached_property
    def slots(self) -> tuple[slice, ...]:
        """Where each term's constants are in `values`."""
        ends = np.cumsum([0, *(len(term.constants) for term in self.terms)]).tolist()
        return tuple(map(slice, ends, ends[1:]))

    def equation(self, state: str) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.state == state)

    def with_equation(self, state: str, terms: Iterable[Term]) -> "Candidate":
        return Candidate.of(self.states, [*(t for t in self.terms if t.state != state), *terms])

    def with_values(self, values: Array) -> "Candidate":
        pairs = zip(self.terms, self.slots, strict=True)
        return Candidate(self.states, tuple(term.with_values(values[at]) for term, at in pairs))

    def frozen(self) -> "Candidate":
        """The candidate with every constant fixed at its value."""
        terms = (
            replace(term, constants=tuple(replace(c, fixed=True) for c in term.constants))
            for term in self.terms
        )
        return Candidate(self.states, tuple(terms))

    def rates(self, point: Values, values: Any = None, library: ModuleType = np) -> list[Any]:
        """The rate of each state at `point`, with the candidate's own constants or `values`."""
        values = self.values if values is None else values
        sums: dict[str, Any] = dict.fromkeys(self.states, 0.0)
        for term, at in zip(self.terms, self.slots, strict=True):
            own = values[at]
            value = own[0] * term.shape.evaluate(point, own[1:], library)
            sums[term.state] = sums[term.state] + value
        return list(sums.values())

    def equations(self, digits: int | None = None) -> dict[str, str]:
        """Each state's rate as text that SymPy reads, at full precision or `digits` digits."""
        return {state: _sum(self.equation(state), digits) for state in self.states}


def _sum(terms: Sequence[Term], digits: int | None) -> str:
    """Short terms first, as people write them."""
    ordered = sorted(terms, key=lambda term: len(term.shape.key))
    texts = [str(term.written(digits)) for term in ordered] or ["0"]
    rest = (f" - {text[1:]}" if text.startswith("-") else f" + {text}" for text in texts[1:])
    return texts[0] + "".join(rest)
