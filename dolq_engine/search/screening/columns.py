"""The pool's shapes evaluated along a path, at several values of their inner constants."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy

from dolq_engine.arrays import Array, Indices, Mask
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import numeric
from dolq_engine.model.seeding import draw_constants
from dolq_engine.model.shapes import SLOTS, Factor, Shape
from dolq_engine.model.terms import Term
from dolq_engine.scoring.forms import family
from dolq_engine.search.pool import Pool

# How many sets of values are tried, by the number of inner constants.
SEEDS = {1: 8, 2: 24}
MOST_SEEDS = 48
# Far beyond its seeds an inner constant turns a shape into a spike or a step that fits one row.
REACH = 2.5
# A constant with a lower bound, such as a half-saturation, may go this much further up.
ONE_SIDED = 10.0


@dataclass(frozen=True, eq=False)
class Columns:
    """Column `k` is `shapes[owners[k]]` with the constants `inner[k]`."""

    shapes: list[Shape]
    owners: Indices
    inner: list[tuple[float, ...]]
    values: Array
    bounded: Callable[[Term], Term]


class ColumnMaker:
    """Draws each factor's seeds once, from the ranges in `points`."""

    def __init__(self, pool: Pool, points: dict[str, Array]) -> None:
        self._pool, self._ranges = pool, points
        self._seeds: dict[Shape, Array] = {}

    def make(self, points: dict[str, Array], known: Iterable[Term] = ()) -> Columns:
        """A factor is also tried with the constants that its family has in the `known` terms."""
        borrowed: dict[str, list[tuple[float, ...]]] = {}
        for term in known:
            for factor, own in term.shape.split(term.inner):
                borrowed.setdefault(family((factor,)), []).append(tuple(own))
        ones = np.ones((1, len(next(iter(points.values())))))
        evaluated: dict[Shape, tuple[Array, Array]] = {}

        def part(factors: tuple[Factor, ...]) -> tuple[Array, Array]:
            shape = Shape(factors)
            if shape not in evaluated:
                lent = borrowed.get(family(factors), []) if len(factors) == 1 and shape.size else []
                seeds = np.vstack([self._drawn(shape), *lent])
                evaluated[shape] = seeds, evaluate(shape, points, seeds) * ones
            return evaluated[shape]

        shapes, blocks, inner = list(self._pool), [], list[tuple[float, ...]]()
        for shape in shapes:
            seeds, block = part(tuple(factor for factor in shape.factors if factor.size))
            for factor in shape.factors:
                block = block if factor.size else block * part((factor,))[1]
            inner += map(tuple, seeds.tolist())
            if remembered := self._pool.values(shape):
                block = np.vstack([block, evaluate(shape, points, np.array(remembered)) * ones])
                inner += remembered
            blocks.append(block)
        owners = np.repeat(np.arange(len(shapes)), [len(block) for block in blocks]).astype(int)
        values = np.vstack([ones[:0], *blocks])
        sizes = np.einsum("ij,ij->i", values, values)
        usable = np.flatnonzero(np.isfinite(sizes) & (sizes > 0))
        return Columns(
            shapes, owners[usable], [inner[k] for k in usable], values[usable], self.bounded
        )

    def bounded(self, term: Term) -> Term:
        """The term with its unbounded inner constants kept near the seeds and proposed values."""
        if not term.shape.size:
            return term
        curved = Shape(tuple(factor for factor in term.shape.factors if factor.size))
        seeds = np.vstack([self._drawn(curved), *self._pool.proposed(term.shape)])
        reaches = (REACH * np.fmax.reduce(np.abs(seeds))).tolist()
        inner = map(_within, term.constants[1:], reaches, strict=False)
        return replace(term, constants=(term.constants[0], *inner))

    def _drawn(self, shape: Shape) -> Array:
        if shape not in self._seeds:
            count = SEEDS.get(shape.size, MOST_SEEDS) if shape.size else 1
            self._seeds[shape] = draw_constants(shape, self._ranges, _spread(count, shape.size))
        return self._seeds[shape]


def _within(constant: Constant, reach: float) -> Constant:
    if constant.high < np.inf or not reach > 0:
        return constant
    if constant.low > -np.inf:
        return replace(constant, high=abs(constant.low) + ONE_SIDED * reach)
    return replace(constant, low=-reach, high=reach)


def evaluate(shape: Shape, points: dict[str, Array], seeds: Array) -> Array:
    """The shape for each row of `seeds`; NaN if a denominator passes through zero."""
    constants = list(seeds.T[..., None])
    broken: Mask = np.zeros((len(seeds), 1), dtype=bool)
    for factor, own in shape.split(constants):
        for denominator in _denominators(factor):
            value = np.atleast_2d(
                numeric(denominator)({**points, **dict(zip(SLOTS, own, strict=False))})
            )
            broken |= (value.min(1) * value.max(1) <= 0)[:, None]
    return np.asarray(np.where(broken, np.nan, shape.evaluate(points, constants)))


@lru_cache(maxsize=10_000)
def _denominators(factor: Factor) -> list[sympy.Expr]:
    powers = factor.expression.atoms(sympy.Pow)
    tangents = factor.expression.atoms(sympy.tan)
    return [p.base for p in powers if p.exp.is_Number and p.exp < 0] + [
        sympy.cos(tangent.args[0]) for tangent in tangents
    ]


def _spread(count: int, size: int) -> Array:
    """Evenly spread points of the unit cube: a regular first axis, and irrational steps."""
    steps = np.array([1 / count, 0.618034, 0.414214, 0.732051, 0.236068, 0.645751] * 3)[:size]
    return np.asarray((np.arange(count)[:, None] + 0.5) * steps % 1)
