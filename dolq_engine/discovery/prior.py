"""What a system costs before any data are seen, in nats."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.discovery.pool import Pool
from dolq_engine.model.functions import symbol
from dolq_engine.model.shapes import Factor, Shape
from dolq_engine.model.terms import Term

# A state's rate usually depends on that state.
FOREIGN = 0.9
# What leaves one state often enters another, so a shape is cheap the second time.
REPEATED = 1.0
# One saturation or sine in a system makes another likelier.
FAMILIAR = 2.0
# A loss that goes on when a positive state is zero would drive it negative.
LEAK = 1.0
# The standard deviation of the logarithm of a term's size, below its equation's largest.
SIZE_SPREAD = 1.6
# An inner constant's prior spans this many times the change that would remake its shape.
INNER_SPREAD = 3.0
# Large terms that nearly cancel cost this much for each factor of e.
CANCELLATION = 0.4


class Prior:
    """`positive` names the states that never go below zero; `given` shapes cost nothing."""

    def __init__(self, pool: Pool, positive: Collection[str], given: Iterable[Term] = ()) -> None:
        self._pool, self._positive = pool, positive
        self._given = {(term.state, term.shape) for term in given}

    def costs(self, state: str, shapes: Iterable[Shape], beside: Collection[Shape]) -> list[float]:
        """The cost of each shape in `state`'s equation, in a system that has those `beside`."""
        familiar = {family for shape in beside for family in families(shape)}
        return [self._cost(state, shape, beside, familiar) for shape in shapes]

    def structure(self, terms: Iterable[Term]) -> float:
        total, earlier, familiar = 0.0, set[Shape](), set[str]()
        for term in sorted(terms, key=lambda term: self._pool.cost(term.shape)):
            if (term.state, term.shape) not in self._given:
                total += self._cost(term.state, term.shape, earlier, familiar)
            earlier.add(term.shape)
            familiar |= families(term.shape)
        return total

    def _cost(
        self, state: str, shape: Shape, beside: Collection[Shape], familiar: set[str]
    ) -> float:
        cost = self._pool.cost(shape)
        if shape in beside:
            cost = min(cost, REPEATED)
        elif familiar:
            cost -= FAMILIAR * len(familiar & families(shape))
        return cost + FOREIGN * (state not in shape.variables)

    def leaks(self, state: str, shapes: Sequence[Shape]) -> Array:
        """What each shape costs in `state`'s equation if it acts as a loss."""
        leak = LEAK * (state in self._positive)
        return np.array([0.0 if vanishes_with(shape, state) else leak for shape in shapes])


def size_cost(sizes: Array, rate: Array | float) -> Array:
    """The cost of the terms' sizes (last axis) in an equation whose rate has the size `rate`."""
    logs = np.log(sizes + 1e-300)
    largest = logs.max(-1, initial=-700)
    small = (((largest[..., None] - logs) / SIZE_SPREAD) ** 2).sum(-1) / 2
    return np.asarray(small + CANCELLATION * np.maximum(largest - np.log(rate + 1e-300), 0))


@lru_cache(maxsize=50_000)
def families(shape: Shape) -> frozenset[str]:
    return frozenset(filter(None, map(family, shape.factors)))


@lru_cache(maxsize=10_000)
def family(factor: Factor) -> str:
    """A factor's form whatever its variables; empty for a plain power."""
    base, exponent = factor.expression.as_base_exp()
    if base.is_Symbol and exponent.is_Integer and exponent > 0:
        return ""
    names = {symbol(name): symbol(f"x{k}") for k, name in enumerate(sorted(factor.variables))}
    return str(factor.expression.xreplace(names)).replace("cos", "sin")


@lru_cache(maxsize=50_000)
def vanishes_with(shape: Shape, state: str) -> bool:
    """Whether the shape is zero wherever `state` is."""
    return any(_vanishes(factor, state) for factor in shape.factors if state in factor.variables)


@lru_cache(maxsize=10_000)
def _vanishes(factor: Factor, state: str) -> bool:
    point = {name: np.float64(0 if name == state else 0.7) for name in factor.variables}
    with np.errstate(all="ignore"):
        value = factor.evaluate(point, [np.float64(1.3)] * factor.size)
    # A logarithm diverges, but too slowly to matter beside the state itself.
    return bool(value == 0) and factor.expression.func != sympy.log
