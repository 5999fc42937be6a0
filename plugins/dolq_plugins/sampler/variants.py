"""Terms that cost no tokens, offered beside those that the model names."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement, islice, permutations

import sympy

from dolq_engine.api import Context, Shape, Term, symbol

MOST_SWAPS = 12  # for one term: every way to place two of four variables
MOST_PIECES = 60  # that are paired
PRODUCTS_A_ROUND = 120
MOST_FACTORS = 3  # in a product


def _linear(context: Context) -> list[Term]:
    """The constant and linear terms, from which the DoLQ paper starts too."""
    names = ("1", *context.data.variables[1:])
    return [term for name in names for term in context.parse(name)]


def trimmed(terms: Iterable[Term]) -> Iterator[Term]:
    """Each term without one of its factors, and without the factors of one of its variables."""
    for shape in (term.shape for term in terms):
        cuts = [{factor} for factor in shape.factors]
        cuts += [{f for f in shape.factors if x in f.variables} for x in sorted(shape.variables)]
        for cut in cuts:
            yield Term.of(Shape(tuple(factor for factor in shape.factors if factor not in cut)))


class Variants:
    """A model often knows the pieces of a term, but misplaces a name or never joins them."""

    def __init__(self, context: Context) -> None:
        self._variables = context.data.variables
        self.linear = _linear(context)
        self._mentions: Counter[Shape] = Counter()
        self._offered: set[Shape] = set()

    def of(self, terms: Iterable[Term]) -> list[Term]:
        """The terms and their factors in any variables, and new products of all named so far."""
        named = dict.fromkeys(term.shape for term in terms)
        named |= dict.fromkeys(Shape((factor,)) for shape in named for factor in shape.factors)
        pieces = dict.fromkeys(other for shape in named for other in self._swapped(shape))
        self._mentions.update(shape for shape in pieces if "t" not in shape.variables)
        self._offered |= pieces.keys()
        return [Term.of(shape) for shape in (*pieces, *islice(self._products(), PRODUCTS_A_ROUND))]

    def _swapped(self, shape: Shape) -> Iterator[Shape]:
        symbols = [symbol(name) for name in self._variables[1:]]
        used = [variable for variable in symbols if variable.name in shape.variables]
        form = shape.expression([sympy.Symbol(f"_{n}", real=True) for n in range(shape.size)])
        for others in islice(permutations(symbols, len(used)), MOST_SWAPS):
            yield Shape.of(form.xreplace(dict(zip(used, others, strict=True))), self._variables)[0]

    def _products(self) -> Iterator[Shape]:
        """Pairs of the pieces named most often come first, and a variable counts as often named."""
        weights = dict(self._mentions.most_common(MOST_PIECES))
        plain = (term.shape for term in self.linear if term.shape.variables)
        weights |= dict.fromkeys(plain, max(weights.values(), default=0))
        pairs = combinations_with_replacement(weights, 2)
        for first, second in sorted(pairs, key=lambda pair: -weights[pair[0]] * weights[pair[1]]):
            if first.size and second.size:
                continue
            shape = first * second
            if 0 < len(shape.factors) <= MOST_FACTORS and shape not in self._offered:
                self._offered.add(shape)
                yield shape
