"""Families of terms, for the variables whose ranges they suit. The prior says what each costs."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, permutations

import numpy as np

from dolq_engine.api import Array, Constant, Context, Feedback, Shape, Term, parse_equation
from dolq_plugins.library.forcing import forcing

HIGHEST_DEGREE = 5
# With more variables than this, curved forms in two of them would cost too much to be chosen.
MOST_FOR_PAIRS = 6
# With more than this, the monomials alone fill the first round.
MOST_FOR_PRODUCTS = 16

# Forms, by what their variables must be. `k` is a positive constant; `a`, `b`, `c` are any.
Table = dict[str, Sequence[str]]
RECIPROCALS: Table = {"signed": ["1/{x}", "1/{x}**2", "1/{x}**3"]}
WAVES: Table = {"angle": ["sin({x})", "cos({x})"]}
PLAIN: Table = {
    "positive": ["sqrt({x})", "log({x})"],
    "crossing": ["abs({x})"],
    "pure": ["exp(-{x})", "exp({x})", "tanh({x})"],
}
PLAIN_PAIRS: Table = {"angle": ["sin({x} - {y})"]}
CURVED: Table = {
    "any": [
        "{x}/(k + {x})",
        "{x}**2/(k + {x}**2)",
        "1/(k + {x}**2)",
        "{x}/(k + {x}**2)",
        "exp(a*{x})",
        "1/(1 + exp(a*{x} + b))",
        "tanh(a*{x})",
        "sin(a*{x})",
    ],
    "positive": [
        "1/(k + {x})",
        "{x}**a/(k**a + {x}**a)",
        "1/(k**a + {x}**a)",
        "{x}**a",
        "exp(a/{x})",
    ],
}
CURVED_PAIRS: Table = {"any": ["1/(1 + exp(a*{x} + b*{y} + c))"]}
ORDERED_PAIRS: Table = {"positive": ["{x}*{y}/({x} + k*{y})"], "any": ["{x}*sqrt({x}**2 + {y}**2)"]}


class Families:
    def __init__(self, feedback: Feedback, context: Context) -> None:
        """`feedback` is that of the first round, when all of each rate is still unexplained."""
        self._points = points = feedback.points or context.data.columns()
        self._rates, self._context = feedback.unexplained, context
        varied = {name: x[np.isfinite(x)] for name, x in points.items() if name != "t"}
        self._kinds = {name: _kinds(x) for name, x in varied.items() if x.size and np.ptp(x) > 0}
        self.names = list(self._kinds)
        self._offered: set[Shape] = set()

    def plain(self) -> Iterator[Term]:
        yield from self.monomials(range(HIGHEST_DEGREE + 1))
        reciprocals, waves = self._forms(RECIPROCALS), self._forms(WAVES)
        # Any product or quotient of a variable's two waves.
        inverses = self._forms({"angle": ["1/sin({x})", "1/cos({x})"]})
        pairs = (t for t in products(waves, waves + inverses) if len(t.shape.variables) == 1)
        more = list({term.shape: term for term in pairs}.values())
        forms = reciprocals + waves + more + self._forms(PLAIN)
        yield from forms
        if len(self.names) > MOST_FOR_PRODUCTS:
            return
        yield from self._forms(PLAIN_PAIRS, combinations(self.names, 2))
        yield from products(forms, self.monomials([1]))
        yield from products(reciprocals, self.monomials([2]))
        yield from products(waves, waves + reciprocals + more)

    def curved(self) -> list[Term]:
        forms, pairs = self._forms(CURVED), []
        # What is left of a fraction is as good a variable as the fraction.
        positive = CURVED["positive"]
        rests = self._forms({"fraction": [text.replace("{x}", "(1 - {x})") for text in positive]})
        if len(self.names) <= MOST_FOR_PAIRS:
            pairs = self._forms(CURVED_PAIRS, combinations(self.names, 2))
            pairs += self._forms(ORDERED_PAIRS, permutations(self.names, 2))
        forms += [*rests, *forcing(self._points, self._rates, self._context)]
        return [*forms, *pairs, *products(forms, self.monomials([1]))]

    def monomials(self, degrees: Iterable[int]) -> Iterator[Term]:
        for degree in degrees:
            if math.comb(len(self.names) + degree, degree) <= 2000:
                for names in combinations_with_replacement(self.names, degree):
                    yield Term.of(_monomial(names))

    def cheapest(self, terms: Iterable[Term], count: int) -> list[Term]:
        """The cheapest terms whose shapes were not yet proposed."""
        fresh = [term for term in terms if term.shape not in self._offered]
        shapes = sorted(dict.fromkeys(term.shape for term in fresh), key=self._context.cost)
        rank = {shape: k for k, shape in enumerate(shapes[:count])}
        self._offered.update(rank)
        return sorted((term for term in fresh if term.shape in rank), key=lambda t: rank[t.shape])

    def _forms(self, table: Table, choices: Iterable[tuple[str, ...]] | None = None) -> list[Term]:
        return [
            form(text, names)
            for names in (zip(self.names) if choices is None else choices)
            for kind, texts in table.items()
            if all(kind in self._kinds[name] for name in names)
            for text in texts
        ]


def products(forms: Iterable[Term], others: Iterable[Term]) -> Iterator[Term]:
    """Each form times each of the `others`, which have no inner constants."""
    for other in others:
        for one in forms:
            if (shape := one.shape * other.shape).factors:
                yield Term("", shape, one.constants)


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
    return math.prod(powers, start=Shape())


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
