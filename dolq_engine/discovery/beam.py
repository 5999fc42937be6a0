"""Beam search for the few columns that explain a target best."""

from collections.abc import Iterable, Sequence

import numpy as np

from dolq_engine.arrays import Array, Indices

Subset = tuple[int, ...]

# Besides the best subsets, lanes keep cheap ones that fit worse for now. Each number is the nats
# that a lane pays for a factor of e in the squared error.
LANES = (4.0, 1.0)
# Columns closer than this (squared) to the span of a subset add nothing that can be computed.
DEPENDENT = 1e-13


class Beam:
    """Rows of `columns` have length 1; `owners` are sorted, and a subset holds each at most once.

    `costs` are by column. `weight` is the nats that a factor of e in the squared error is worth.
    """

    def __init__(
        self,
        columns: Array,
        target: Array,
        owners: Indices,
        costs: Array,
        weight: float,
        floor: float,
    ) -> None:
        self._columns, self._target, self._floor = columns, target, floor
        self._starts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._ends = np.append(self._starts[1:], len(owners))
        self._group = np.repeat(np.arange(len(self._starts)), self._ends - self._starts)
        self._costs = costs
        self._lanes = [weight, *(lane for lane in LANES if lane < weight)]

    def extend(self, subsets: Sequence[Subset], width: int) -> list[Subset]:
        """The best subsets with one more column, `width` or so for each lane."""
        members, errors, groups = self._errors(subsets)
        logs = np.log(groups)
        costs = self._costs[members].sum(1)[:, None] + self._costs[self._starts]
        found: dict[frozenset[int], Subset] = {}
        for lane in self._lanes:
            keys = (lane * logs + costs).ravel()
            count = min(3 * width, len(keys) - 1)
            best = np.argpartition(keys, count)[: count + 1]
            best = best[np.argsort(keys[best])]
            limit = len(found) + width
            rows, picks = np.divmod(best[np.isfinite(keys[best])], groups.shape[1])
            names = np.column_stack([self._group[members[rows]], picks]).tolist()
            for row, group, name in zip(rows.tolist(), picks.tolist(), names, strict=True):
                if (key := frozenset(name)) not in found:
                    found[key] = self._joined(subsets[row], errors[row], group)
                    if len(found) == limit:
                        break
        return list(found.values())

    def best_additions(self, subsets: Sequence[Subset], among: Array, count: int) -> list[Subset]:
        """Each subset with each of its `count` best additions `among` the marked columns."""
        _, errors, groups = self._errors(subsets)
        keys = self._lanes[-2] * np.log(groups) + self._costs[self._starts]
        keys[:, ~among[self._starts]] = np.inf
        return [
            self._joined(subset, errors[row], group)
            for row, subset in enumerate(subsets)
            for group in np.argsort(keys[row])[:count]
            if np.isfinite(keys[row, group])
        ]

    def _joined(self, subset: Subset, errors: Array, group: int) -> Subset:
        start, end = self._starts[group], self._ends[group]
        column = start + errors[start:end].argmin() if end - start > 1 else start
        return tuple(sorted((*subset, int(column))))

    def _errors(self, subsets: Sequence[Subset]) -> tuple[Indices, Array, Array]:
        """The squared error of each subset with each column, and with the best of each owner."""
        members = np.array(subsets, dtype=int)
        count, size = members.shape
        bases = np.linalg.qr(self._columns[members].transpose(0, 2, 1))[0]
        residuals = self._target - np.einsum("bij,bj->bi", bases, self._target @ bases)
        shadows = bases.transpose(0, 2, 1).reshape(-1, len(self._target)) @ self._columns.T
        shadows = shadows.reshape(count, size, len(self._columns))
        new = 1 - np.einsum("bkp,bkp->bp", shadows, shadows)
        new[new < DEPENDENT] = np.inf
        before = np.einsum("bi,bi->b", residuals, residuals)[:, None]
        errors = before - (residuals @ self._columns.T) ** 2 / new
        groups = np.minimum.reduceat(errors, self._starts, axis=1)
        useless = groups >= before
        groups = np.maximum(groups, 1e-12 * before) + self._floor
        groups[useless] = np.inf
        groups[np.arange(count)[:, None], self._group[members]] = np.inf
        return members, errors, groups


def reductions(subsets: Iterable[Subset]) -> list[Subset]:
    """Each subset less each of its columns."""
    less = (subset[:k] + subset[k + 1 :] for subset in subsets for k in range(len(subset)))
    return list(dict.fromkeys(less))


def by_size(subsets: Iterable[Subset]) -> list[list[Subset]]:
    sizes: dict[int, list[Subset]] = {}
    for subset in dict.fromkeys(subsets):
        sizes.setdefault(len(subset), []).append(subset)
    return [sizes[size] for size in sorted(sizes)]
