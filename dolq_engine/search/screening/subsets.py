"""One equation's columns, and the scores of the subsets of them tried so far."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dolq_engine.arrays import Array, Indices, Mask, triangle_of
from dolq_engine.inference.noise import EXACT
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.feedback import Regression
from dolq_engine.scoring.evidence import LEVEL_SPREAD, SIZE_SPREAD, sign_costs, size_cost
from dolq_engine.search.screening.columns import Columns, evaluate

Subset = tuple[int, ...]
Inner = tuple[float, ...]

# Keeps least squares defined on dependent columns, far below any real signal.
RIDGE = 1e-11
# Roughly what a constant costs, in nats, before it is fitted.
CONSTANT_COST = 2.0
# Beside each further constant an inner one is less sharply determined, and so costs less.
INNER_DISCOUNT = 2.0
# The nats that a parsimonious choice pays for a factor of e in the squared error.
PARSIMONY = 7.0


@dataclass(frozen=True, eq=False)
class Option:
    """An equation, its score but for its shapes' costs, and its squared error.

    A factor of e in that error is `worth` this many nats.
    """

    terms: tuple[Term, ...]
    score: float
    error: float
    worth: float
    exact: bool


class Outcome(NamedTuple):
    """`guessed` is the part of the score that is only a guess at the inner constants' cost."""

    score: float
    error: float
    coefficients: Array
    guessed: float


class Subsets:
    """Column `k` is shape `owners[k]` with the constants `inner[k]`, weighed and of length 1.

    Each shape has its cost in this equation, and its term there unless it is barred.
    """

    def __init__(
        self,
        regression: Regression,
        columns: Columns,
        terms: Sequence[Term | None],
        costs: Sequence[float],
    ) -> None:
        state, shapes = regression.state, columns.shapes
        self.regression = regression
        self.owners: Indices = np.zeros(0, dtype=int)
        self.inner: list[Inner] = []
        self.columns = np.zeros((0, len(regression.target)))
        self.outcomes: dict[Subset, Outcome] = {}
        self._shapes, self._source, self._terms = shapes, columns, terms
        self._costs = np.array(costs)
        leaks = (regression.positive and not shape.vanishes_with(state) for shape in shapes)
        self._leaks = np.fromiter(leaks, dtype=bool)
        self._constants = np.array([1 + shape.size for shape in shapes], dtype=int)
        limits = [(t.constants[0].low, t.constants[0].high) if t else (0, 0) for t in self._terms]
        self._limits = np.array(limits).reshape(-1, 2)
        self._facts = np.zeros((0, 3))
        self._append(columns.owners, columns.inner, columns.values)

    @property
    def costs(self) -> Array:
        """Each column's cost before it is fitted."""
        return np.asarray((self._costs + CONSTANT_COST * self._constants)[self.owners])

    @property
    def shape_costs(self) -> Array:
        return np.asarray(self._costs[self.owners])

    @property
    def curved(self) -> Mask:
        """Whether each column has inner constants."""
        return np.asarray(self._constants[self.owners] > 1)

    def constants(self, subset: Subset) -> int:
        return len(subset) + sum(len(self.inner[column]) for column in subset)

    def shape(self, column: int) -> Shape:
        return self._shapes[int(self.owners[column])]

    def term(self, column: int) -> Term:
        term = self._terms[self.owners[column]]
        assert term is not None
        return self._source.bounded(term)

    def is_exact(self, subset: Subset) -> bool:
        return self.outcomes[subset].error < EXACT * self.regression.floor

    def option(self, subset: Subset) -> Option:
        score, error, coefficients, _ = self.outcomes[subset]
        pairs = zip(subset, coefficients, strict=True)
        terms = tuple(self.term(k).with_values((value, *self.inner[k])) for k, value in pairs)
        cost = float(self._costs[self.owners[list(subset)]].sum())
        return Option(terms, score - cost, error, self.regression.count / 2, self.is_exact(subset))

    def best(self, count: int) -> list[Subset]:
        """The best subsets that differ in more than their inner constants."""
        found: dict[frozenset[int], Subset] = {}
        for subset in sorted(self.outcomes, key=lambda subset: self.outcomes[subset][0]):
            found.setdefault(frozenset(self.owners[list(subset)].tolist()), subset)
            if len(found) == count:
                break
        return list(found.values())

    def adopt(self, terms: Sequence[Term]) -> Subset:
        """Columns for these terms, where they are allowed."""
        known = [(self._shapes.index(t.shape), t.inner) for t in terms if t.shape in self._shapes]
        return tuple(sorted(column for column in self.add(known) if column >= 0))

    def add(self, wanted: Sequence[tuple[int, Inner]]) -> list[int]:
        """New columns by owner and inner constants: their positions, or -1 where undefined."""
        owners = np.array([owner for owner, _ in wanted], dtype=int)
        values = np.empty((len(wanted), len(self.regression.weights)))
        for owner in np.unique(owners):
            rows = np.flatnonzero(owners == owner)
            seeds = np.array([wanted[row][1] for row in rows.tolist()])
            values[rows] = evaluate(self._shapes[owner], self.regression.points, seeds)
        first = len(self.owners)
        usable = self._append(owners, [inner for _, inner in wanted], values)
        return list(np.where(usable, first + np.cumsum(usable) - 1, -1).tolist())

    def score(self, subsets: Iterable[Subset]) -> None:
        """The same description length as a whole system gets, for the linearised fit."""
        count, floor, rate = self.regression.count, self.regression.floor, self.regression.rate
        for level in by_size(subset for subset in subsets if subset not in self.outcomes):
            members = np.array(level, dtype=int)
            owners, triangles = self.owners[members], self.triangles(members)
            solved = np.linalg.solve(triangles[:, :-1, :-1], triangles[:, :-1, -1:])[..., 0]
            errors = triangles[:, -1, -1] ** 2 + floor
            norms, sizes, sums = self._facts[members].transpose(2, 0, 1)
            values = solved / norms
            sharpness = np.abs(solved) * np.sqrt(count / errors)[:, None]
            pivots, inner = (
                np.einsum("bkk->bk", triangles[:, :-1, :-1]),
                self._constants[owners] - 1,
            )
            each = np.log1p((SIZE_SPREAD * sharpness * pivots) ** 2) / 2
            guess = np.log1p(sharpness) - INNER_DISCOUNT * (inner + members.shape[1]) / 2
            guessed = inner * np.maximum(guess, 0.5)
            each += guessed
            each += self._costs[owners] + sign_costs(self._leaks[owners], values * sums < 0)
            low, high = self._limits[owners].transpose(2, 0, 1)
            each[(values < low) | (values > high)] = np.inf
            each[self._constants[owners].sum(1) > self.regression.room] = np.inf
            scores = count / 2 * np.log(errors) + size_cost(np.abs(values) * sizes, rate)
            scores += np.log1p(members.shape[1] * (LEVEL_SPREAD / SIZE_SPREAD) ** 2) / 2
            scores = np.fmin(scores + each.sum(1), np.inf)
            found = map(
                Outcome,
                scores.tolist(),
                errors.tolist(),
                values,
                guessed.sum(1).tolist(),
                strict=False,
            )
            self.outcomes.update(zip(level, found, strict=True))

    def triangles(self, members: Indices) -> Array:
        """For each row of `members`, the QR factor `R` of its columns followed by the target."""
        (count, size), target = members.shape, self.regression.target
        table = np.zeros((count, size + 1, len(target) + size + 1))
        table[:, :size, : len(target)], table[:, size, : len(target)] = (
            self.columns[members],
            target,
        )
        table[:, np.arange(size), len(target) + np.arange(size)] = RIDGE
        return triangle_of(table.transpose(0, 2, 1))

    def _append(self, owners: Indices, inner: Sequence[Inner], values: Array) -> Mask:
        weighed = values @ self.regression.weights
        norms = np.linalg.norm(weighed, axis=1)
        allowed = np.array([term is not None for term in self._terms], dtype=bool)
        usable: Mask = allowed[owners] & np.isfinite(norms) & (norms > 0)
        sizes = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])
        facts = np.column_stack([norms, sizes, values.sum(1)])
        self.owners = np.append(self.owners, owners[usable])
        self.inner += [own for own, use in zip(inner, usable.tolist(), strict=True) if use]
        self.columns = np.vstack([self.columns, weighed[usable] / norms[usable, None]])
        self._facts = np.vstack([self._facts, facts[usable]])
        return usable


def reductions(subsets: Iterable[Subset]) -> list[Subset]:
    """Each subset less each of its columns."""
    less = (subset[:k] + subset[k + 1 :] for subset in subsets for k in range(len(subset)))
    return list(dict.fromkeys(less))


def by_size(subsets: Iterable[Subset]) -> list[list[Subset]]:
    sizes: dict[int, list[Subset]] = {}
    for subset in dict.fromkeys(subsets):
        sizes.setdefault(len(subset), []).append(subset)
    return [sizes[size] for size in sorted(sizes)]
