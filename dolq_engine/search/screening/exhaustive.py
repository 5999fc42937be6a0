"""Least squares on every small subset of a few columns, for many tables of them at once."""

from functools import cache
from itertools import combinations, product

import numpy as np

from dolq_engine.arrays import Array, Indices

RIDGE = 1e-10


class Regressions:
    """Each table's last `forced` columns are in every subset.

    The `subsets` are padded with the index after the last of the other columns.
    """

    def __init__(self, tables: Array, target: Array, subsets: Indices, forced: int = 0) -> None:
        self._count, self._subsets = tables.shape[1] - forced, subsets
        tables = np.insert(tables, self._count, 0, axis=1)
        self._norms = np.linalg.norm(tables, axis=2) + 1e-300
        tables = np.insert(tables / self._norms[..., None], tables.shape[1], target, axis=1)
        self._grams = tables @ tables.mT
        last, free = tables.shape[1] - 1, np.arange(self._count + 1)
        self._forced = np.arange(len(free), last)
        order = np.r_[self._forced, free, last]
        rest = _eliminated(self._grams.T[order[:, None], order], forced)
        members = np.vstack([subsets.T, np.full(len(subsets), -1)])
        errors = _eliminated(rest[members[:, None], members], subsets.shape[1])[0, 0]
        self._logs = np.log(np.maximum(errors, 1e-9 * target @ target)).T

    def best(self, costs: Array) -> tuple[float, int, Array, Array]:
        """The least of log squared error plus `costs`, its table, and the coefficients there.

        Those of the forced columns come apart.
        """
        merits = np.nan_to_num(self._logs + costs[self._subsets].sum(1), nan=np.inf)
        table, subset = divmod(int(merits.argmin()), len(self._subsets))
        members, gram = np.append(self._subsets[subset], self._forced), self._grams[table]
        own = gram[members[:, None], members] + RIDGE * np.eye(len(members))
        values = np.zeros(len(gram) - 1)
        values[members] = np.linalg.solve(own, gram[members, -1]) / self._norms[table, members]
        return float(merits[table, subset]), table, values[: self._count], values[self._forced]


def _eliminated(grams: Array, count: int) -> Array:
    """The products (first two axes) of what the first `count` columns leave of the others."""
    for _ in range(count):
        grams = grams[1:, 1:] - grams[1:, :1] * (grams[:1, 1:] / (grams[0, 0] + RIDGE))
    return grams


@cache
def subsets_of(count: int, most: int) -> Indices:
    sizes = (combinations(range(count), size) for size in range(most + 1))
    return np.array(
        [(*subset, *[count] * (most - len(subset))) for size in sizes for subset in size]
    )


@cache
def pairs_of_subsets(count: int) -> Indices:
    """At most two of the first `count` columns, with at most two of the next."""
    few = subsets_of(count, 2)
    return np.array(
        [(*a, *b) for a, b in product(np.where(few == count, 2 * count, few), few + count)]
    )
