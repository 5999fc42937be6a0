"""One step of beam search: the best ways to add a column to each of many subsets."""

from collections.abc import Sequence

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.search.screening.subsets import Subset, Subsets

# Besides the best subsets, the beam keeps cheap ones that fit worse for now: the best at each of
# these prices, in nats, for a factor of e in the squared error.
TRADE_OFFS = (4.0, 1.0)
# Columns closer than this (squared) to the span of a subset add nothing that can be computed.
DEPENDENT = 1e-13


class Beam:
    """Sees the columns that `subsets` has now. A subset holds each shape at most once."""

    def __init__(self, subsets: Subsets) -> None:
        self._subsets, self._costs = subsets, subsets.costs
        self._order = np.argsort(subsets.owners, kind="stable")
        self._sorted = subsets.columns[self._order].T.copy()
        _, self._first, self._group = np.unique(
            subsets.owners, return_index=True, return_inverse=True
        )
        self._edges = np.append(0, np.cumsum(np.bincount(self._group)))
        weight = subsets.regression.count / 2
        self._trade_offs = [weight, *(price for price in TRADE_OFFS if price < weight)]

    def extend(self, level: Sequence[Subset], width: int) -> list[Subset]:
        """The best subsets with one more column, `width` at each price. They get scored."""
        members, errors, logs = self._errors(level)
        costs = self._costs[members].sum(1)[:, None] + self._costs[self._first]
        found: dict[frozenset[int], Subset] = {}
        for price in self._trade_offs:
            keys = (price * logs + costs).ravel()
            count = min(3 * width, len(keys) - 1)
            best = np.argpartition(keys, count)[: count + 1]
            best = best[np.argsort(keys[best])]
            rows, groups = np.divmod(best[np.isfinite(keys[best])], logs.shape[1])
            earlier = self._group.take(members[rows])
            names = np.column_stack([earlier, groups]).tolist()
            limit = len(found) + width
            for row, name in zip(rows.tolist(), names, strict=True):
                if (key := frozenset(name)) not in found and len(found) < limit:
                    found[key] = self._joined(level[row], errors[row], name[-1])
        self._subsets.score(found.values())
        return list(found.values())

    def curved_additions(self, level: Sequence[Subset], count: int, worth: float) -> list[Subset]:
        """Each subset with each of its `count` best additions that have inner constants."""
        _, errors, logs = self._errors(level)
        keys = worth * logs + self._subsets.shape_costs[self._first]
        keys[:, ~self._subsets.curved[self._first]] = np.inf
        return [
            self._joined(subset, errors[row], group)
            for row, subset in enumerate(level)
            for group in np.argsort(keys[row])[:count]
            if np.isfinite(keys[row, group])
        ]

    def _joined(self, subset: Subset, errors: Array, group: int) -> Subset:
        start, end = self._edges[group : group + 2].tolist()
        place = start + errors[start:end].argmin() if end - start > 1 else start
        return tuple(sorted((*subset, int(self._order[place]))))

    def _errors(self, level: Sequence[Subset]) -> tuple[Indices, Array, Array]:
        """The squared error of each subset with each column, and its log with each shape's best."""
        members, regression = np.array(level, dtype=int), self._subsets.regression
        (count, size), target = members.shape, regression.target
        bases = np.linalg.qr(self._subsets.columns[members].transpose(0, 2, 1))[0]
        residuals = target - np.einsum("bij,bj->bi", bases, target @ bases)
        shadows = bases.transpose(0, 2, 1).reshape(-1, len(target)) @ self._sorted
        shadows = shadows.reshape(count, size, len(self._order))
        new = 1 - np.einsum("bkp,bkp->bp", shadows, shadows)
        new[new < DEPENDENT] = np.inf
        before = np.einsum("bi,bi->b", residuals, residuals)[:, None]
        errors = before - (residuals @ self._sorted) ** 2 / new
        least = np.minimum.reduceat(errors, self._edges[:-1], axis=1)
        logs = np.log(np.maximum(least, 1e-12 * before) + regression.floor)
        logs[least >= before] = np.inf
        logs[np.arange(count)[:, None], self._group[members]] = np.inf
        return members, errors, logs
