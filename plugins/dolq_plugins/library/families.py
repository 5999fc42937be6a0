"""The families of terms and their prior costs, in nats.

A form's cost is for a system of one variable; choosing among more adds the log of their number.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, permutations

import numpy as np

from dolq_engine.api import Array, Constant, Context, Shape, Term, parse_equation
from dolq_plugins.library.forcing import forcing

CONSTANT = 1.0
DEGREES = {1: 0.7, 2: 1.5, 3: 2.8, 4: 5.0, 5: 5.5}
# What it costs to multiply a form by a monomial of each degree.
TIMES = {1: 1.0, 2: 2.5}

# Form, cost, and what the variable must be. `k` is a positive constant; `a`, `b`, `c` are any.
PLAIN = [
    ("1/{x}", 4.5, "signed"),
    ("1/{x}**2", 6.0, "signed"),
    ("sqrt({x})", 4.5, "positive"),
    ("log({x})", 5.5, "positive"),
    ("{x}*log({x})", 4.5, "positive"),
    ("{x}*abs({x})", 4.5, "crossing"),
    ("abs({x})", 6.5, "crossing"),
    ("sin({x})", 3.0, "angle"),
    ("cos({x})", 4.0, "angle"),
    ("sin({x})*cos({x})", 4.5, "angle"),
    ("sin({x})**2", 6.0, "angle"),
    ("cot({x})", 6.5, "angle"),
    ("tan({x})", 6.5, "angle"),
    ("exp(-{x})", 5.0, "pure"),
    ("exp({x})", 6.0, "pure"),
    ("tanh({x})", 6.0, "pure"),
]
PLAIN_PAIRS = [("sin({x} - {y})", 4.5, "angle")]
CURVED = [
    ("{x}/(k + {x})", 3.0, "positive"),
    ("{x}**2/(k + {x}**2)", 3.5, "any"),
    ("1/(k + {x}**2)", 4.5, "any"),
    ("{x}/(k + {x}**2)", 4.5, "any"),
    ("1/(k + {x})", 4.5, "positive"),
    ("{x}**a/(k**a + {x}**a)", 5.0, "positive"),
    ("1/(k**a + {x}**a)", 5.5, "positive"),
    ("{x}**a", 4.5, "positive"),
    ("(1 - {x})**a", 5.5, "fraction"),
    ("exp(a*{x})", 5.0, "any"),
    ("exp(a/{x})", 6.0, "positive"),
    ("1/(1 + exp(a*{x} + b))", 4.5, "any"),
    ("tanh(a*{x})", 6.0, "crossing"),
    ("sin(a*{x})", 7.0, "any"),
]
CURVED_PAIRS = [("1/(1 + exp(a*{x} + b*{y} + c))", 5.5, "any")]
RATIOS = [("{x}*{y}/({x} + k*{y})", 6.0, "positive"), ("{x}*sqrt({x}**2 + {y}**2)", 7.0, "any")]


class Families:
    """The forms that make sense for the ranges of these variables."""

    def __init__(self, points: Mapping[str, Array], context: Context) -> None:
        self._points, self._context = points, context
        varied = {name: x[np.isfinite(x)] for name, x in points.items() if name != "t"}
        self._kinds = {name: _kinds(x) for name, x in varied.items() if x.size and np.ptp(x) > 0}
        self.names = list(self._kinds)
        self.costs: dict[Shape, float] = {}

    def plain(self) -> Iterator[Term]:
        yield Term.of(Shape(), cost=CONSTANT)
        yield from self.monomials(DEGREES)
        forms = self._forms(PLAIN, 1)
        yield from forms + self._forms(PLAIN_PAIRS, 2)
        yield from self.products(forms, self.monomials({1: TIMES[1] + 0.5}))
        waves = [
            term
            for term in forms
            if term.shape.key[:3] in ("sin", "cos") and len(term.shape.factors) == 1
        ]
        ratios = [
            term for term in forms if term.shape.key.startswith("1/") or "1/sin" in term.shape.key
        ]
        yield from self.products(waves, [replace(t, cost=_cost(t) - 2.0) for t in waves + ratios])

    def curved(self) -> list[Term]:
        forms = self._forms(CURVED, 1)
        pairs = self._forms(CURVED_PAIRS, 2) + self._forms(RATIOS, 2, ordered=True)
        timed = list(forcing(self._points, self._context))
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
            for names in choices[:200]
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
    return math.prod(powers[1:], start=powers[0])  # type: ignore[type-var, return-value]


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
