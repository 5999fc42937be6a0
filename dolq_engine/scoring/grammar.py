"""The probability of a form, from counts in a corpus of published models.

A form is a monomial times some special blocks. A block is one that the corpus has, or else a new
product of factors. A factor is one that the corpus has, or else a new tree. Each level is a
distribution, so the probabilities of all forms sum to at most one.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

import sympy

from dolq_engine.model.functions import TIME
from dolq_engine.model.shapes import Factor
from dolq_engine.scoring.forms import Block, Form, family, nodes, stem

# The corpus was chosen for its variety, so its special forms count for this much.
SPECIAL = 0.5
# This share of the blocks, and of the factors in new blocks, are not taken from the corpus.
NOVELTY = 0.5
# In an echo, this share of the factors have a stem, and they come in these powers.
ECHO = 0.7
_POWERS = {1: 0.7, 2: 0.17, -1: 0.1, 3: 0.03}
# More than the kinds of node that the language has.
_KINDS = 24


@dataclass(frozen=True)
class Counts:
    """What the corpus has, and how often.

    A model has `shapes[0]` distinct shapes and `shapes[1]` more for each state. `special` counts
    them by their number of special blocks, and `degrees` by the degree of the monomial, without and
    with such a block. A rare form that is used has the chance `repeat` of being used again. A shape
    moves each of its own states with the odds `own`, and `foreign` other states.
    """

    shapes: list[float]
    special: list[int]
    degrees: list[list[int]]
    blocks: dict[str, int]
    factors: dict[str, int]
    nodes: dict[str, dict[str, int]]
    numbers: dict[str, int]
    repeat: float
    own: float
    foreign: float


@cache
def counts() -> Counts:
    return Counts(**json.loads(files(__package__).joinpath("counts.json").read_bytes()))


@lru_cache(maxsize=50_000)
def probability(form: Form, variables: int) -> float:
    """Among the forms in so many variables, time apart."""
    chance = _counted([n * SPECIAL**k for k, n in enumerate(counts().special)], len(form.blocks))
    blocks = (
        _mixed(counts().blocks, family(x), _composed(x, _factor), NOVELTY) for x in form.blocks
    )
    return max(chance * math.prod(blocks) * _arrangement(form, variables), 1e-300)


@lru_cache(maxsize=50_000)
def echo(form: Form, variables: int, stems: frozenset[str]) -> float:
    """Its probability among the special forms made of plain powers and of these stems alone."""
    if not form.blocks or not form.stems <= stems:
        return 0.0

    def chance(factor: Factor) -> float:
        text, power = stem(factor)
        share = (1 - ECHO) if not text else ECHO / len(stems) / 2 ** text.count("sin(")
        return share * _POWERS.get(power, 0)

    blocks = math.prod(_composed(block, chance) for block in form.blocks)
    return 2 / 3.0 ** len(form.blocks) * blocks * _arrangement(form, variables)


def _arrangement(form: Form, variables: int) -> float:
    """The orders of the special blocks, times the chance of the monomial beside them."""
    size, degree = len(form.blocks), sum(form.powers)
    orders = math.factorial(size) / math.prod(map(math.factorial, Counter(form.families).values()))
    # Every monomial of one degree, in the variables that are left, is as likely.
    left = max(variables - form.bound, len(form.powers), 1)
    monomials = Form(form.powers, (), (), 0).shapes(left) / math.comb(left + degree - 1, degree)
    return orders * _counted(counts().degrees[size > 0], degree) * monomials


def _counted(frequencies: Sequence[float], number: int) -> float:
    """With a few counts more, of which each number has half as many as the last."""
    seen = frequencies[number] if number < len(frequencies) else 0
    return float((seen + 8 * 0.5 ** (number + 1)) / (sum(frequencies) + 8))


def _composed(block: Block, chance: Callable[[Factor], float]) -> float:
    new, used = 0.5 ** len(block), set[str]()
    for factor in block:
        # Each variable of a further factor is one of the block's or a new one, but not all are new.
        choices = (len(used - {TIME}) + 1) ** len(factor.variables - {TIME}) - 1
        new *= chance(factor) / max(choices, 1)
        used |= factor.variables
    return new * (math.factorial(len(block)) if len(used) == 1 else 1)


@lru_cache(maxsize=10_000)
def _factor(factor: Factor) -> float:
    new, used = 1.0, dict[str, set[sympy.Expr]](variable=set(), constant=set())
    for place, kind, node in nodes(factor.expression):
        new *= _mixed(counts().nodes[place], kind, 1 / _KINDS, NOVELTY / 4)
        if kind in used:
            new /= len(used[kind]) + 1
            used[kind].add(node)
        elif kind in ("Add", "Mul") and len(node.args) == 2:
            new *= 2  # either order gives it
        elif kind == "number":
            # Either sign; and each step up in numerator or denominator halves the chance.
            fraction = sympy.Rational(node)
            steps = min(1 + max(abs(fraction.p), 1) + fraction.q, 200)
            new *= _mixed(counts().numbers, str(node), 0.5**steps, NOVELTY)
    return _mixed(counts().factors, family((factor,)), new, NOVELTY)


def _mixed(table: Mapping[str, int], key: str, new: float, novelty: float) -> float:
    return (1 - novelty) * table.get(key, 0) / sum(table.values()) + novelty * new
