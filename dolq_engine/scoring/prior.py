"""Minus the log of the prior probability of a model's structure, in nats. No fitted value counts.

Each form of the grammar is in a model or not. One that is has some number of shapes, which are a
choice of variables for it, and each shape moves some of the states. So a process is paid for once,
plus a little for each state that it moves. A special factor makes more forms with the same
stem likely. What a user, a plugin or an LLM named has half the mass.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, lru_cache

import numpy as np

from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term
from dolq_engine.scoring.forms import Form, form
from dolq_engine.scoring.grammar import counts, echo, probability

Placed = frozenset[tuple[str, Shape]]
_NONE = frozenset[str]()

# Of the mass of the names, this share goes to those given after a fit was seen.
HINDSIGHT = 0.25
# A named mechanism keeps each of its terms with this chance, and lacks so many shapes on average.
# So models that are nearly the same share in its mass.
KEPT, MISSING = 0.8, 0.5
# Each stem brings this many further forms, on average.
ECHOES = 0.5


class Names:
    """The shapes and whole mechanisms that were named, each with whether a fit had been seen.

    If an LLM has a say, they are `hearsay`, which may choose a model but not rule out its rivals.
    Nor may the `spelling` of a mechanism: the nats by which it beats the search's form of it.
    """

    def __init__(self, hearsay: bool = False) -> None:
        self.hearsay, self.spelling = hearsay, 0.0
        self.shapes: dict[Shape, bool] = {}
        self.mechanisms: dict[Placed, bool] = {}

    def __len__(self) -> int:
        return len(self.shapes) + len(self.mechanisms)

    def add(self, terms: Collection[Term], hindsight: bool, whole: bool = False) -> None:
        for term in terms:
            self.shapes.setdefault(term.shape, hindsight)
        if whole:
            self.mechanisms.setdefault(_placed(terms), hindsight)


class Prior:
    """Over the terms that may be added to some equations, among so many `variables` besides time.

    `states` gives, for the state of each of those equations, the variables that are its own.
    Without a mean number of `shapes`, the corpus gives one.
    """

    def __init__(
        self,
        states: Mapping[str, Collection[str]],
        variables: int,
        names: Names,
        base: float = 0.0,
        shapes: float | None = None,
    ) -> None:
        self._states, self._variables, self._names, self._base = states, variables, names, base
        self._intensity = shapes or counts().shapes[0] + counts().shapes[1] * len(states)
        self._form = lru_cache(maxsize=None)(self._form_cost)
        self._moves = lru_cache(maxsize=None)(self._move_costs)
        self._named: tuple[int, dict[Shape, float]] = (0, {})

    def total(self, terms: Iterable[Term]) -> float:
        """The normalised cost of a model that has these terms beside the given ones."""
        terms, names = list(terms), self._names
        if not self._states:
            return self._base
        cost = self.structure(terms) + self._intensity + math.log(2) * bool(names.shapes)
        if not names.mechanisms:
            return self._base + cost
        placed, shares = _placed(terms), _shares(names.mechanisms.values())
        costs = [
            self._unnamed.total(term for term in terms if (term.state, term.shape) not in whole)
            - math.log(
                shares[late] * KEPT ** len(placed & whole) * (1 - KEPT) ** len(whole - placed)
            )
            for whole, late in names.mechanisms.items()
        ]
        return self._base + math.log(2) - float(np.logaddexp.reduce(np.negative([cost, *costs])))

    @cached_property
    def _unnamed(self) -> Prior:
        """Over what a named mechanism lacks."""
        return Prior(self._states, self._variables, Names(), shapes=MISSING)

    def structure(self, terms: Iterable[Term]) -> float:
        """What the terms cost beyond a model that has none, apart from named mechanisms."""
        moved: dict[Shape, set[str]] = {}
        for term in terms:
            moved.setdefault(term.shape, set()).add(term.state)
        total, forms, named = 0.0, Counter[Form](), self._cheaper_by_name()
        for shape, states in moved.items():
            base, each = self._moves(shape.variables)
            total += base + sum(each[state] for state in states if state in each)
            if shape in named:
                total += named[shape]
            else:
                forms[form(shape)] += 1
        # Forms are decided in one fixed order, so each may depend on those before it.
        stems = frozenset[str]()
        for own in sorted(forms, key=self._order):
            total += self._form(own, forms[own], stems if own.stems else _NONE)
            stems |= own.stems
        return total

    def cost(self, shape: Shape) -> float:
        """What a shape costs in a model that has nothing like it, before it is placed."""
        named = self._cheaper_by_name()
        return named[shape] if shape in named else self._form(form(shape), 1, _NONE)

    def costs(self, state: str, shapes: Iterable[Shape], beside: Iterable[Term]) -> list[float]:
        """What each shape adds in `state`'s equation, to a model with the terms `beside`."""
        present = {term.shape for term in beside}
        forms, costs = Counter(map(form, present)), []
        stems = _NONE.union(*(own.stems for own in forms))
        for shape in shapes:
            (base, each), own = self._moves(shape.variables), form(shape)
            count, known = forms.get(own, 0), stems if own.stems <= stems else _NONE
            cost = self._form(own, count + 1, known) - (count and self._form(own, count, known))
            # A form that a large model is all but sure to have is a gain once, not for each shape.
            new = base + max(min(cost, self.cost(shape)), 0)
            costs.append(each[state] + (0 if shape in present else new))
        return costs

    def _order(self, own: Form) -> tuple[float, tuple[str, ...], tuple[int, ...]]:
        return self._form(own, 1, _NONE), own.families, own.powers

    def _form_cost(self, own: Form, count: int, stems: frozenset[str]) -> float:
        """For the form to be there after these `stems`, with this many of its shapes."""
        intensity = self._intensity * probability(own, self._variables)
        intensity += ECHOES * echo(own, self._variables, stems)
        shapes = max(own.shapes(self._variables), count, 1)
        again = (counts().repeat + intensity) / (1 + intensity)
        number = (1 - again) * again ** (count - 1) / (1 - again**shapes)
        odds = number / math.comb(shapes, count) * math.expm1(intensity)
        return ECHOES * bool(own.stems - stems) - math.log(odds)

    def _move_costs(self, variables: frozenset[str]) -> tuple[float, dict[str, float]]:
        """A shape moves each state or not, and at least one: a cost for all, and one for each."""
        own = {state: bool(variables.intersection(x)) for state, x in self._states.items()}
        # An own state gets even odds, not the corpus's better ones, so that no move is a gain.
        foreign = counts().foreign / counts().own / max(len(own) - sum(own.values()), 1)
        odds = {state: 1 if is_own else foreign for state, is_own in own.items()}
        base = math.log(math.prod(1 + x for x in odds.values()) - 1) if odds else 0.0
        return base, {state: -math.log(x) for state, x in odds.items()}

    def _cheaper_by_name(self) -> dict[Shape, float]:
        """Each named shape is there or not, with odds such that none is with even chance."""
        if self._named[0] != len(shapes := self._names.shapes):
            shares = _shares(shapes.values())
            costs = {shape: -math.log(2 ** shares[late] - 1) for shape, late in shapes.items()}
            self._named = (
                len(shapes),
                {s: c for s, c in costs.items() if c < self._form(form(s), 1, _NONE)},
            )
        return self._named[1]


def mechanism_cost(turn: int, rivals: int, unnamed: float) -> float:
    """Of one among so many `rivals`, named after `turn` looks at a fit; `unnamed` by the grammar.

    What is named after a look may be a copy of what fitted, so it gets half the discount.
    """
    named = math.log(2 * rivals / (1 - HINDSIGHT) / HINDSIGHT**turn)
    return min((named + unnamed) / 2 if turn else named, unnamed + math.log(2))


def _shares(hindsight: Iterable[bool]) -> dict[bool, float]:
    """The mass of each name given before and after a fit was seen."""
    masses = {False: 1 - HINDSIGHT, True: HINDSIGHT}
    return {late: masses[late] / count for late, count in Counter(hindsight).items()}


def _placed(terms: Iterable[Term]) -> Placed:
    return frozenset((term.state, term.shape) for term in terms)
