"""The shortlist for one equation: search the subsets, tune their constants, and search again."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.beam import Beam, Subset, by_size, reductions
from dolq_engine.discovery.columns import Columns, evaluate
from dolq_engine.discovery.pool import Pool
from dolq_engine.discovery.prior import SIZE_SPREAD, Prior, size_cost
from dolq_engine.discovery.regression import Regression
from dolq_engine.discovery.tuning import RIDGE, Trial, tune
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term

MAX_TERMS = 9
WIDTH = 16
SHORTLIST = 14
# The search goes this many terms past the size of the best subset.
OVERSHOOT = 2
# Roughly what a constant costs, in nats, before it is fitted.
CONSTANT_COST = 2.0
# Subsets of the cheapest columns up to this size are pruned, and serve as bases for tuning.
CHEAPEST = 20
TUNING_BASES = 8
TUNED_ADDITIONS = 4
TUNING_WORTH = 10.0


@dataclass(frozen=True)
class Option:
    """An equation, its score but for its shapes' costs, and its squared error."""

    terms: tuple[Term, ...]
    score: float
    error: float


class Screen:
    """`beside` are the shapes that the other equations use; `taken` are barred from this one."""

    def __init__(
        self,
        regression: Regression,
        columns: Columns,
        pool: Pool,
        prior: Prior,
        beside: Collection[Shape],
        taken: Collection[Shape],
    ) -> None:
        self.regression, self._pool = regression, pool
        state, shapes = regression.state, columns.shapes
        self._terms = [None if shape in taken else pool.term(state, shape) for shape in shapes]
        self._shapes = shapes
        self._costs = np.array(prior.costs(state, shapes, beside))
        self._leaks = prior.leaks(state, shapes)
        self._constants = np.array([1 + shape.size for shape in shapes], dtype=int)
        self._limits = np.array(
            [(t.constants[0].low, t.constants[0].high) if t else (0, 0) for t in self._terms]
        ).reshape(-1, 2)
        self._owners = np.zeros(0, dtype=int)
        self._inner: list[tuple[float, ...]] = []
        self._columns = np.zeros((0, len(regression.target)))
        self._facts = np.zeros((0, 3))
        self._scored: dict[Subset, tuple[float, float, Array]] = {}
        allowed = np.flatnonzero(
            np.array([bool(t) for t in self._terms], dtype=bool)[columns.owners]
        )
        self._append(
            columns.owners[allowed], [columns.inner[k] for k in allowed], columns.values[allowed]
        )

    def search(self, incumbent: Sequence[Term] = ()) -> list[Option]:
        """The best equations; the first is the `incumbent` one as this regression scores it."""
        start = self._adopt(incumbent)
        self._score([(), start])
        if len(self._owners):
            bases = self._grow([start])
            tuned = self._tune(bases)
            if tuned:
                self._improve(tuned + reductions(tuned))
                self._improve(self._tune([]))
        best = self._best(SHORTLIST)
        # Larger equations that fit far better show whether the residuals are really noise.
        for size in (len(best[0]), len(best[0]) + 1, len(best[0]) + 2):
            sized = [s for s in self._scored if len(s) == size]
            closest = min(sized, key=lambda s: self._scored[s][1], default=best[0])
            if self._scored[closest][1] < self._scored[best[0]][1] / 4:
                best.append(closest)
        return [self._option(subset) for subset in dict.fromkeys([start, *best])]

    def _grow(self, starts: list[Subset]) -> list[Subset]:
        """Search forwards from nothing and backwards from the cheapest columns.

        Returns the subsets to which a tuned column might be all that is missing.
        """
        beam, order = self._beam()
        plain = np.flatnonzero(self._constants[self._owners] == 1)
        cheapest = plain[np.argsort(self._costs[self._owners[plain]], kind="stable")].tolist()
        cheapest = cheapest[: min(CHEAPEST, len(self.regression.target) // 3)]
        pruned = self._prune(cheapest)
        bases: list[Subset] = [(), *(tuple(sorted(cheapest[:k])) for k in (2, 3, 4, 6))]
        level: list[Subset] = [()]
        while level and len(level[0]) < min(len(self._best(1)[0]) + OVERSHOOT + 1, MAX_TERMS):
            level = self._extend(
                beam, order, level + [s for s in pruned if len(s) == len(level[0])]
            )
            simple = [s for s in level if self._count(s) == len(s)]
            simple.sort(key=self._cost)
            bases += simple[:TUNING_BASES] if level and len(level[0]) <= 3 else []
        self._improve(starts + reductions(starts))
        return bases + starts + reductions(starts + self._best(3))

    def _improve(self, starts: list[Subset]) -> None:
        """Add, drop and swap columns in the best subsets and in `starts`, while that helps."""
        beam, order = self._beam()
        self._score(starts)
        for _ in range(3):
            leaders = self._best(4)
            fewer = reductions(leaders)
            self._score(fewer)
            for level in by_size(
                [*starts, *leaders[:2], *fewer, *reductions(reductions(leaders[:1]))]
            ):
                if len(level[0]) < MAX_TERMS:
                    self._extend(beam, order, level)
            starts = []
            if self._best(1) == leaders[:1]:
                break

    def _prune(self, columns: list[int]) -> list[Subset]:
        """Drop the least useful column, again and again."""
        subsets = []
        while len(columns) > 1:
            triangle = self._triangles(np.array([columns]))[0]
            inverse = np.linalg.inv(triangle[:-1, :-1])
            losses = (inverse @ triangle[:-1, -1]) ** 2 / (inverse**2).sum(1)
            columns = columns.copy()
            del columns[int(losses.argmin())]
            subsets += [tuple(sorted(columns))] if len(columns) <= MAX_TERMS else []
        self._score(subsets)
        return subsets

    def _tune(self, bases: list[Subset]) -> list[Subset]:
        """Tune the best subsets, and each base with its best additions that have constants."""
        subsets = self._best(2 * SHORTLIST)
        curved = self._constants[self._owners] > 1
        if not curved.any():
            return []
        beam, order = self._beam()
        rank = np.argsort(order)
        for level in by_size(bases):
            ranked = [tuple(rank[list(subset)]) for subset in level]
            found = beam.best_additions(ranked, curved[order], TUNED_ADDITIONS)
            subsets += [tuple(sorted(order[list(subset)].tolist())) for subset in found]
        subsets = [s for s in dict.fromkeys(subsets) if self._count(s) > len(s)]
        subsets = [s for s in subsets if self._count(s) < len(self.regression.target) - 2]
        if not subsets:
            return []
        parts = [([k for k in s if not curved[k]], [k for k in s if curved[k]]) for s in subsets]
        trials = [
            Trial(
                self._columns[plain],
                [self._term(k) for k in bent],
                [self._inner[k] for k in bent],
                self._cost(subset),
            )
            for subset, (plain, bent) in zip(subsets, parts, strict=True)
        ]
        r = self.regression
        tuned = tune(trials, r.points, r.weights, r.target, min(TUNING_WORTH, r.count / 2), r.floor)
        pairs = [
            pair for row, new in tuned.items() for pair in zip(parts[row][1], new, strict=True)
        ]
        added = iter(self._add([(int(self._owners[k]), inner) for k, inner in pairs]))
        found = [(*parts[row][0], *(next(added) for _ in new)) for row, new in tuned.items()]
        return [tuple(sorted(subset)) for subset in found if min(subset) >= 0]

    def _beam(self) -> tuple[Beam, np.ndarray]:
        order = np.argsort(self._owners, kind="stable")
        owners, r = self._owners[order], self.regression
        costs = (self._costs + CONSTANT_COST * self._constants)[owners]
        return Beam(self._columns[order], r.target, owners, costs, r.count / 2, r.floor), order

    def _extend(self, beam: Beam, order: np.ndarray, level: list[Subset]) -> list[Subset]:
        ranked = np.argsort(order)[np.array(level, dtype=int)].tolist()
        found = beam.extend(ranked, WIDTH)
        subsets = list(map(tuple, np.sort(order[np.array(found, dtype=int)], axis=-1).tolist()))
        self._score(subsets)
        return subsets

    def _score(self, subsets: Iterable[Subset]) -> None:
        """The same description length as a whole system gets, for the linearised fit."""
        r = self.regression
        for level in by_size(subset for subset in subsets if subset not in self._scored):
            members = np.array(level, dtype=int)
            owners, triangles = self._owners[members], self._triangles(members)
            solved = np.linalg.solve(triangles[:, :-1, :-1], triangles[:, :-1, -1:])[..., 0]
            errors = triangles[:, -1, -1] ** 2 + r.floor
            norms, sizes, means = self._facts[members].transpose(2, 0, 1)
            coefficients = solved / norms
            precision = np.abs(solved * np.einsum("bkk->bk", triangles[:, :-1, :-1]))
            occam = np.log1p((SIZE_SPREAD * precision) ** 2 * (r.count / errors)[:, None]) / 2
            scores = r.count / 2 * np.log(errors) + size_cost(np.abs(coefficients) * sizes, r.rate)
            scores += (occam + (self._constants[owners] - 1) * np.maximum(occam - 1, 0.5)).sum(1)
            scores += (self._costs[owners] + self._leaks[owners] * (coefficients * means < 0)).sum(
                1
            )
            low, high = self._limits[owners].transpose(2, 0, 1)
            scores[((coefficients < low) | (coefficients > high)).any(1) | np.isnan(scores)] = (
                np.inf
            )
            self._scored.update(
                zip(
                    level,
                    zip(scores.tolist(), errors.tolist(), coefficients, strict=True),
                    strict=True,
                )
            )

    def _triangles(self, members: np.ndarray) -> Array:
        count, size = members.shape
        rows = len(self.regression.target)
        table = np.zeros((count, size + 1, rows + size + 1))
        table[:, :size, :rows], table[:, size, :rows] = (
            self._columns[members],
            self.regression.target,
        )
        table[:, np.arange(size), rows + np.arange(size)] = RIDGE
        return np.linalg.qr(table.transpose(0, 2, 1), mode="r")

    def _best(self, count: int) -> list[Subset]:
        """The best subsets that differ in more than their inner constants."""
        found: dict[frozenset[int], Subset] = {}
        for subset in sorted(self._scored, key=lambda subset: self._scored[subset][0]):
            found.setdefault(frozenset(self._owners[list(subset)].tolist()), subset)
            if len(found) == count:
                break
        return list(found.values())

    def _adopt(self, terms: Sequence[Term]) -> Subset:
        wanted = [(self._shapes.index(t.shape), t.inner) for t in terms if t.shape in self._shapes]
        columns = self._add([(owner, inner) for owner, inner in wanted if self._terms[owner]])
        return tuple(sorted(column for column in columns if column >= 0))

    def _add(self, wanted: list[tuple[int, tuple[float, ...]]]) -> list[int]:
        """The positions of new columns; -1 where the shape is not defined along the path."""
        points = self.regression.points
        values = np.empty((len(wanted), len(self.regression.weights)))
        owners = np.array([owner for owner, _ in wanted], dtype=int)
        for owner in set(owners.tolist()):
            rows = np.flatnonzero(owners == owner)
            values[rows] = evaluate(
                self._shapes[owner], points, np.array([wanted[k][1] for k in rows])
            )
        first = len(self._owners)
        usable = self._append(owners, [inner for _, inner in wanted], values)
        return list(np.where(usable, first + np.cumsum(usable) - 1, -1).tolist())

    def _append(
        self, owners: np.ndarray, inner: list[tuple[float, ...]], values: Array
    ) -> np.ndarray:
        weighed = values @ self.regression.weights
        norms = np.linalg.norm(weighed, axis=1)
        usable = np.isfinite(norms) & (norms > 0)
        sizes = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])
        self._owners = np.append(self._owners, owners[usable])
        self._inner += [own for own, use in zip(inner, usable, strict=True) if use]
        self._columns = np.vstack([self._columns, weighed[usable] / norms[usable, None]])
        self._facts = np.vstack(
            [self._facts, np.column_stack([norms, sizes, values.sum(1)])[usable]]
        )
        return np.asarray(usable)

    def _count(self, subset: Subset) -> int:
        return len(subset) + sum(len(self._inner[k]) for k in subset)

    def _cost(self, subset: Subset) -> float:
        return float(
            self._costs[self._owners[list(subset)]].sum() + CONSTANT_COST * self._count(subset)
        )

    def _term(self, column: int) -> Term:
        term = self._terms[self._owners[column]]
        assert term is not None
        return term

    def _option(self, subset: Subset) -> Option:
        score, error, coefficients = self._scored[subset]
        pairs = zip(subset, coefficients, strict=True)
        terms = tuple(self._term(k).with_values((c, *self._inner[k])) for k, c in pairs)
        return Option(terms, score - float(self._costs[self._owners[list(subset)]].sum()), error)
