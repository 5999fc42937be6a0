"""The families of terms and their prior costs, in nats.

A cost is the log of the odds against a term in a system of one variable. Choosing among more
variables adds the log of the number of choices.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, permutations

import numpy as np

from dolq_engine.api import Array, Constant, Context, Feedback, Shape, Term, parse_equation
from dolq_plugins.library.forcing import forcing

CONSTANT = -0.3
DEGREES = {1: -1.0, 2: 0.2, 3: 3.2, 4: 6.0, 5: 6.0}
# What it costs to multiply a form by a monomial of each degree.
TIMES = {1: 1.0, 2: 2.5}

# Form, cost, and what the variable must be. `k` is a positive constant; `a`, `b`, `c` are any.
# Where a form is listed twice, the first row that applies counts.
RECIPROCALS = [("1/{x}", 5.0, "signed"), ("1/{x}**2", 6.0, "signed"), ("1/{x}**3", 7.0, "signed")]
WAVES = [("sin({x})", 4.0, "angle"), ("cos({x})", 5.0, "angle")]
PLAIN = [
    ("sqrt({x})", 5.0, "positive"),
    ("log({x})", 6.5, "positive"),
    ("{x}*log({x})", 5.0, "positive"),
    ("{x}*abs({x})", 5.0, "crossing"),
    ("abs({x})", 7.5, "crossing"),
    ("sin({x})*cos({x})", 5.5, "angle"),
    ("tan({x})", 8.0, "angle"),
    ("exp(-{x})", 5.5, "pure"),
    ("exp({x})", 7.0, "pure"),
    ("tanh({x})", 7.5, "pure"),
]
MORE_WAVES = [("sin({x})**2", 6.5, "angle"), ("cot({x})", 7.5, "angle")]
PLAIN_PAIRS = [("sin({x} - {y})", 5.5, "angle")]
CURVED = [
    ("{x}/(k + {x})", 3.5, "positive"),
    ("{x}/(k + {x})", 6.0, "any"),
    ("{x}**2/(k + {x}**2)", 4.5, "any"),
    ("1/(k + {x}**2)", 5.5, "any"),
    ("{x}/(k + {x}**2)", 5.5, "any"),
    ("1/(k + {x})", 5.5, "positive"),
    ("{x}**a/(k**a + {x}**a)", 5.5, "positive"),
    ("1/(k**a + {x}**a)", 6.5, "positive"),
    ("{x}**a", 5.0, "positive"),
    ("(1 - {x})**a", 7.0, "fraction"),
    ("exp(a*{x})", 5.5, "any"),
    ("exp(a/{x})", 7.0, "positive"),
    ("1/(1 + exp(a*{x} + b))", 5.0, "any"),
    ("tanh(a*{x})", 6.5, "any"),
    ("sin(a*{x})", 7.5, "any"),
]
CURVED_PAIRS = [("1/(1 + exp(a*{x} + b*{y} + c))", 6.0, "any")]
RATIOS = [("{x}*{y}/({x} + k*{y})", 7.0, "positive"), ("{x}*sqrt({x}**2 + {y}**2)", 8.0, "any")]
# Two special factors in one term cost this much less than the two apart.
TOGETHER = 3.5
# With more variables than this, curved forms in two of them would cost too much to be chosen.
MOST_FOR_PAIRS = 6


class Families:
    """The forms that make sense for the ranges of these variables."""

    def __init__(self, feedback: Feedback, context: Context) -> None:
        """`feedback` is that of the first round, when all of each rate is still unexplained."""
        self._points = points = feedback.points or context.data.columns()
        self._rates, self._context = feedback.unexplained, context
        varied = {name: x[np.isfinite(x)] for name, x in points.items() if name != "t"}
        self._kinds = {name: _kinds(x) for name, x in varied.items() if x.size and np.ptp(x) > 0}
        self.names = list(self._kinds)
        self.costs: dict[Shape, float] = {}

    def plain(self) -> Iterator[Term]:
        yield Term.of(Shape(), cost=CONSTANT)
        yield from self.monomials(DEGREES)
        reciprocals, waves = self._forms(RECIPROCALS, 1), self._forms(WAVES, 1)
        more = self._forms(MORE_WAVES, 1)
        forms = reciprocals + waves + more + self._forms(PLAIN, 1)
        yield from forms + self._forms(PLAIN_PAIRS, 2)
        yield from self.products(forms, self.monomials({1: TIMES[1]}))
        yield from self.products(self._forms(RECIPROCALS[:1], 1), self.monomials({2: TIMES[2]}))
        seconds = (replace(t, cost=_cost(t) - TOGETHER) for t in waves + reciprocals + more)
        yield from self.products(waves, seconds)

    def curved(self) -> list[Term]:
        forms = self._forms(CURVED, 1)
        pairs = []
        if len(self.names) <= MOST_FOR_PAIRS:
            pairs = self._forms(CURVED_PAIRS, 2) + self._forms(RATIOS, 2, ordered=True)
        timed = list(forcing(self._points, self._rates, self._context))
        scaled = self.products(forms + timed, self.monomials({1: TIMES[1]}))
        return [*forms, *pairs, *timed, *scaled]

    def monomials(self, costs: Mapping[int, float]) -> Iterator[Term]:
        for degree, cost in costs.items():
            choices = math.comb(len(self.names) + degree - 1, degree)
            if 0 < choices <= 2000:
                for names in combinations_with_replacement(self.names, degree):
                    yield Term.of(_monomial(names), cost=cost + math.log(choices))

    def products(self, forms: Iterable[Term], others: Iterable[Term]) -> Iterator[Term]:
        """Each form times each of the `others`, which have no inner constants."""
        for other in others:
            for form in forms:
                # A form times its own variable is rarely more than a blend of simpler terms.
                odd = 1.5 * bool(form.shape.variables & other.shape.variables)
                shape = form.shape * other.shape
                if shape.factors:
                    yield Term("", shape, form.constants, cost=_cost(form) + _cost(other) + odd)

    def cheapest(self, terms: Iterable[Term], count: int) -> list[Term]:
        """The cheapest terms whose shapes were not yet proposed."""
        chosen, fresh = [], dict[Shape, float]()
        for term in sorted(terms, key=_cost):
            if term.shape not in self.costs and (len(fresh) < count or term.shape in fresh):
                chosen.append(replace(term, cost=fresh.setdefault(term.shape, _cost(term))))
        self.costs |= fresh
        return chosen

    def _forms(
        self, table: Sequence[tuple[str, float, str]], arity: int, ordered: bool = False
    ) -> list[Term]:
        choices = list((permutations if ordered else combinations)(self.names, arity))
        return [
            replace(form(text, names), cost=cost + math.log(len(choices)))
            for text, cost, kind in table
            for names in choices
            if all(kind in self._kinds[name] for name in names)
        ]


@lru_cache(maxsize=10_000)
def form(text: str, names: tuple[str, ...]) -> Term:
    """A form from the tables above, for these variables."""
    private = re.sub(r"\b([abck])\b", r"_\1", text)  # so that no variable has a constant's name
    (term,) = parse_equation(private.format(x=names[0], y=names[-1]), "", names)
    inner = (Constant(low=0 if c.name == "_k" else -math.inf) for c in term.constants[1:])
    return Term("", term.shape, (Constant(), *inner))


@lru_cache(maxsize=10_000)
def _monomial(names: tuple[str, ...]) -> Shape:
    powers = [form(f"{{x}}**{names.count(name)}", (name,)).shape for name in dict.fromkeys(names)]
    return math.prod(powers[1:], start=powers[0])


def _cost(term: Term) -> float:
    return term.cost or 0.0


def _kinds(values: Array) -> set[str]:
    low, high, size = values.min(), values.max(), np.abs(values).max()
    tests = {
        "any": True,
        "positive": low >= 0,
        "signed": low > 0 or high < 0,
        "crossing": low < -0.02 * size and high > 0.02 * size,
        "fraction": low >= 0 and 0.2 < high <= 1,
        # Unscaled functions are for angles in radians and other pure numbers.
        "angle": size > 0.1 and high - low < 100 and np.abs(values).min() < 2 * np.pi,
        "pure": 0.3 < size < 20,
    }
    return {kind for kind, holds in tests.items() if holds}
