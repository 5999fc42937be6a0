"""The probability of a form, from counts in a corpus of published models.

A form is a number of blocks. A block is one that the corpus has, or else a new product of factors.
A factor is one that the corpus has, or else a new tree. Each level is a distribution, so the
probabilities of all forms sum to at most one.
"""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

import sympy

from dolq_engine.model.functions import TIME
from dolq_engine.model.shapes import Factor
from dolq_engine.scoring.forms import Block, Form, family, nodes

# Each thing seen gives up this much of a count to things not yet seen (absolute discounting).
DISCOUNT = 0.5


@dataclass(frozen=True)
class Counts:
    """How often the corpus has each number of blocks, block, factor and kind of node.

    It has `shapes` distinct shapes a state. A form that is used has the chance `repeat` of being
    used again. A shape moves each of its own states with the odds `own`, and `foreign` others.
    """

    lengths: list[int]
    blocks: dict[str, int]
    factors: dict[str, int]
    nodes: dict[str, int]
    shapes: float
    repeat: float
    own: float
    foreign: float


@cache
def counts() -> Counts:
    return Counts(**json.loads(files(__package__).joinpath("counts.json").read_bytes()))


@lru_cache(maxsize=50_000)
def probability(form: Form) -> float:
    lengths, size = counts().lengths, len(form.blocks)
    seen = lengths[size] if size < len(lengths) else 0
    orders = math.factorial(size) / math.prod(map(math.factorial, Counter(form.families).values()))
    chance = (seen + 0.5 ** (size + 1)) / (sum(lengths) + 1) * orders
    return max(chance * math.prod(map(_block, form.blocks)), 1e-300)


def _block(block: Block) -> float:
    new, used = 0.5 ** len(block), set[str]()
    for factor in block:
        # Each variable of a further factor is one of the block's or a new one, but not all are new.
        choices = (len(used - {TIME}) + 1) ** len(factor.variables - {TIME}) - 1
        new *= _factor(factor) / max(choices, 1)
        used |= factor.variables
    return _smoothed(counts().blocks, family(block), new)


@lru_cache(maxsize=10_000)
def _factor(factor: Factor) -> float:
    table, new = counts().nodes, 1.0
    used: dict[str, set[sympy.Expr]] = {"variable": set(), "constant": set()}
    for kind, node in nodes(factor.expression):
        new *= (table.get(kind, 0) + 1) / (sum(table.values()) + _KINDS)
        if kind in used:
            new /= len(used[kind]) + 1
            used[kind].add(node)
        elif kind == "number":
            new *= _number(node)
    return _smoothed(counts().factors, family((factor,)), new)


# More than the kinds of node that the language has.
_KINDS = 24


def _number(number: sympy.Expr) -> float:
    """Either sign; and each step up in numerator or denominator halves the chance."""
    fraction = sympy.Rational(number)
    return float(0.5 ** min(1 + max(abs(fraction.p), 1) + fraction.q, 200))


def _smoothed(table: Mapping[str, int], key: str, new: float) -> float:
    seen = max(table.get(key, 0) - DISCOUNT, 0)
    return (seen + DISCOUNT * len(table) * new) / sum(table.values())
