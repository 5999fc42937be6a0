"""A shape taken apart for the grammar: its blocks, and its form whatever its variables are called.

A block is the factors that share variables: `x*y/(_a + x)` has the blocks `x/(_a + x)` and `y`.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, permutations

import sympy

from dolq_engine.model.functions import TIME, symbol
from dolq_engine.model.shapes import SLOTS, Factor, Shape

Block = tuple[Factor, ...]


@dataclass(frozen=True)
class Form:
    """The exponents of the blocks that are plain `powers`, and the other blocks' `families`.

    Those have `bound` variables other than time.
    """

    powers: tuple[int, ...]
    families: tuple[str, ...]
    blocks: tuple[Block, ...] = field(compare=False)
    bound: int = field(compare=False)
    stems: frozenset[str] = field(default=frozenset(), compare=False)

    def shapes(self, variables: int) -> int:
        """How many choices of variables it has, if none of its blocks is symmetric."""
        alike = (*Counter(self.powers).values(), *Counter(self.families).values())
        ways = math.perm(variables, self.bound + len(self.powers))
        return ways // math.prod(map(math.factorial, alike))


@lru_cache(maxsize=50_000)
def form(shape: Shape) -> Form:
    blocks: list[Block] = []
    for factor in shape.factors:
        joined = [b for b in blocks if any(factor.variables & f.variables for f in b)]
        blocks = [block for block in blocks if block not in joined]
        blocks.append(tuple(sorted((factor, *(f for block in joined for f in block)))))
    degrees = [Shape(block).degree for block in blocks]
    powers = tuple(sorted(int(degree) for degree in degrees if degree < math.inf))
    special = sorted((b for b, x in zip(blocks, degrees, strict=True) if x == math.inf), key=family)
    bound = len(shape.variables - {TIME}) - len(powers)
    return Form(powers, tuple(map(family, special)), tuple(special), bound, stems(shape))


@lru_cache(maxsize=50_000)
def family(block: Block) -> str:
    """Text that is equal for blocks that differ only in their variables or the origin of time."""
    names = sorted(frozenset().union(*(factor.variables for factor in block)) - {TIME})
    orders = islice(permutations(range(len(names))), 24)
    return min(" ".join(sorted(_renamed(block, dict(zip(names, o, strict=True))))) for o in orders)


def _renamed(block: Block, numbers: dict[str, int]) -> Iterator[str]:
    for factor in block:
        new = {symbol(name): symbol(f"x{numbers[name]}") for name in factor.variables - {TIME}}
        yield _text(unshifted(factor.expression).xreplace(new))


def unshifted(expression: sympy.Expr) -> sympy.Expr:
    if not expression.has(symbol(TIME)):
        return expression
    sums = (x for x in expression.atoms(sympy.Add) if x.as_coeff_Add()[1] == symbol(TIME))
    return expression.xreplace(dict.fromkeys(sums, symbol(TIME)))


@lru_cache(maxsize=10_000)
def _text(expression: sympy.Expr) -> str:
    """With the constants named by their places, which the variables' names may have changed."""
    variables = (x.name for x in expression.free_symbols if x.name not in SLOTS)
    return Shape.of(expression, variables)[0].key


def nodes(expression: sympy.Expr, place: str = "top") -> Iterator[tuple[str, str, sympy.Expr]]:
    """Each node of a formula's tree, with its place under its parent and its kind."""
    node = unshifted(expression) if place == "top" else expression
    if node.is_Symbol:
        yield (
            place,
            TIME if node.name == TIME else "constant" if node.name in SLOTS else "variable",
            node,
        )
    elif node.is_Number:
        yield place, "number", node
    elif node.is_Pow:
        yield place, "Pow", node
        yield from (*nodes(node.base, "base"), *nodes(node.exp, "exponent"))
    else:
        kind = node.func.__name__
        inside = kind if node.is_Add or node.is_Mul else "argument"
        yield place, kind, node
        yield from [(inside, kind, node)] * (len(node.args) - 2)  # as if it were nested
        yield from (found for argument in node.args for found in nodes(argument, inside))


@lru_cache(maxsize=10_000)
def stem(factor: Factor) -> tuple[str, int]:
    """What a factor is a whole power of, with a cosine for a sine, and that power.

    A sum or a variable counts as its reciprocal, which is how it is usually met. A plain power has
    no stem.
    """
    base, exponent = factor.expression.as_base_exp()
    if factor.is_power and TIME not in factor.variables:
        return "", int(exponent)
    if not exponent.is_Integer or factor.expression.func == sympy.exp:
        base, exponent = factor.expression, 1
    elif base.is_Add or base.is_Symbol:
        base, exponent = 1 / base, -exponent
    plain = Factor(str(base), base, factor.size, factor.variables)
    return family((plain,)).replace("cos(", "sin("), int(exponent)


@lru_cache(maxsize=50_000)
def stems(shape: Shape) -> frozenset[str]:
    return frozenset(filter(None, (stem(factor)[0] for factor in shape.factors)))
