"""Terms that cost no tokens, offered beside those that the model names."""

from collections.abc import Iterable, Iterator
from itertools import islice, permutations

import sympy

from dolq_engine.api import Context, Shape, Term

MOST_SWAPS = 12  # for one term: every way to place two of four variables


def linear(context: Context) -> list[Term]:
    """The constant and linear terms, from which the DoLQ paper starts too."""
    return [term for name in ("1", *context.data.variables[1:]) for term in context.parse(name)]


def swapped(terms: Iterable[Term], context: Context) -> Iterator[Term]:
    """Each form in the other variables: a model often knows the form and misplaces a name."""
    variables = context.data.variables
    symbols = [sympy.Symbol(name, real=True) for name in variables[1:]]
    for shape in dict.fromkeys(term.shape for term in terms):
        used = [symbol for symbol in symbols if symbol.name in shape.variables]
        form = shape.expression([sympy.Symbol(f"_{n}", real=True) for n in range(shape.size)])
        for others in islice(permutations(symbols, len(used)), MOST_SWAPS):
            yield Term.of(
                Shape.of(form.xreplace(dict(zip(used, others, strict=True))), variables)[0]
            )
