"""What a system costs before any data are seen, in nats."""

import math
import re
from collections.abc import Collection, Iterable, Sequence, Set
from functools import lru_cache

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.discovery.pool import Pool
from dolq_engine.model.functions import symbol
from dolq_engine.model.shapes import Factor, Shape
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term

# A state's rate usually depends on that state.
FOREIGN = 1.3
# What leaves one state often enters another, so a shape is cheap the second time.
REPEATED = 1.0
# Like parts obey like equations, so a shape is cheap too if another state has its image.
MIRRORED = 1.5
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
    """`positive` names the states that never go below zero; the `known` terms cost nothing."""

    def __init__(self, pool: Pool, positive: Collection[str], known: Candidate) -> None:
        self._pool, self._positive = pool, positive
        self._given = {(term.state, term.shape) for term in known.terms}
        self._choice = math.log(max(len(known.states) - 1, 1))

    def costs(self, state: str, shapes: Iterable[Shape], beside: Iterable[Term]) -> list[float]:
        """The cost of each shape in `state`'s equation, in a system with the terms `beside`."""
        seen = {mark for term in beside for mark in _marks(term.state, term.shape)}
        return [self._cost(state, shape, seen) for shape in shapes]

    def structure(self, terms: Iterable[Term]) -> float:
        total, seen = 0.0, set[object]()
        for term in sorted(terms, key=lambda term: self._pool.cost(term.shape)):
            if (term.state, term.shape) not in self._given:
                total += self._cost(term.state, term.shape, seen)
            seen.update(_marks(term.state, term.shape))
        return total

    def _cost(self, state: str, shape: Shape, seen: Set[object]) -> float:
        cost = self._pool.cost(shape) - FAMILIAR * len(families(shape) & seen)
        if shape in seen:
            cost = min(cost, REPEATED)
        elif (role(state, shape),) in seen:
            cost = min(cost, MIRRORED + self._choice * len(shape.variables - {state}))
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


def _marks(state: str, shape: Shape) -> tuple[object, ...]:
    """What a term makes cheaper: its shape, its role in other equations, its families."""
    return (shape, (role(state, shape),), *families(shape))


@lru_cache(maxsize=200_000)
def role(state: str, shape: Shape) -> str:
    """The shape as `state` sees it, so that `x*y**2` for `x` equals `y*x**2` for `y`."""

    def mask(word: re.Match[str]) -> str:
        return "@" if word[0] == state else "#" if word[0] in shape.variables else word[0]

    return " ".join(sorted(re.sub(r"\w+", mask, factor.text) for factor in shape.factors))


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
