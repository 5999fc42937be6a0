"""A shape taken apart for the grammar: its blocks, and its form whatever its variables are called.

A block is the factors that share variables: `x*y/(_a + x)` has the blocks `x/(_a + x)` and `y`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, permutations

import sympy

from dolq_engine.model.functions import TIME, symbol
from dolq_engine.model.shapes import SLOTS, Factor, Shape

Block = tuple[Factor, ...]


@dataclass(frozen=True, slots=True)
class Form:
    """The `families` of the `blocks`, in order, and how many variables other than time they have."""

    families: tuple[str, ...]
    blocks: tuple[Block, ...] = field(compare=False)
    variables: int = field(compare=False)


@lru_cache(maxsize=50_000)
def form(shape: Shape) -> Form:
    blocks: list[Block] = []
    for factor in shape.factors:
        joined = [b for b in blocks if any(factor.variables & f.variables for f in b)]
        blocks = [block for block in blocks if block not in joined]
        blocks.append(tuple(sorted((factor, *(f for block in joined for f in block)))))
    blocks.sort(key=family)
    return Form(tuple(map(family, blocks)), tuple(blocks), len(shape.variables - {TIME}))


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


def nodes(expression: sympy.Expr) -> Iterable[tuple[str, sympy.Expr]]:
    """Each node of a formula's tree, with its kind. A long sum or product counts as several."""
    for node in sympy.preorder_traversal(unshifted(expression)):
        if node.is_Symbol:
            yield (
                TIME if node.name == TIME else "constant" if node.name[0] == "_" else "variable",
                node,
            )
        elif node.is_Number:
            yield "number", node
        else:
            yield from [(node.func.__name__, node)] * max(len(node.args) - 1, 1)


@lru_cache(maxsize=50_000)
def special_families(shape: Shape) -> frozenset[str]:
    """The families of the shape's factors that are no plain powers."""
    return frozenset(family((f,)).replace("cos", "sin") for f in shape.factors if not f.is_power)
