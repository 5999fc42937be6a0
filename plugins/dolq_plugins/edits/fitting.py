"""How well laws fit one equation's regression: at a glance, or with their constants tuned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg.lapack import dgelsy

from dolq_engine.api import Array, Regression
from dolq_plugins.edits.formulas import (
    Factor,
    Free,
    Law,
    Product,
    constants,
    evaluate,
    intricacy,
    with_values,
)

STEPS = 25
# Tuning ends when a step promises less than this share of the error.
SETTLED = 0.005
# No step changes a term by more than this share of its size.
TRUST = 0.7
# Keeps least squares defined on dependent columns, far below any real signal.
RIDGE = 1e-10
# The relative step of the finite differences.
NUDGE = 1e-7
# The columns of so many terms without constants are kept.
REMEMBERED = 1000


@dataclass(frozen=True, eq=False)
class Fit:
    """`slopes[i, j]` is how the residuals move with inner constant `j` by way of term `i`."""

    law: Law
    coefficients: Array
    slopes: Array
    error: float
    cost: float

    def score(self, worth: float) -> float:
        """In nats, if a factor of e in the squared error is `worth` so many."""
        return worth * math.log(self.error) + self.cost


class Fitter:
    def __init__(self, regression: Regression) -> None:
        self.regression = regression
        self._ones = np.ones(len(regression.weights))
        self._values: dict[Factor, Array] = {}
        self._column = lru_cache(REMEMBERED)(lambda term: self.columns([term])[0])

    def values(self, term: Product) -> Array:
        for factor in term:
            if factor not in self._values:
                self._values[factor] = evaluate(factor, self.regression.points)
        return math.prod((self._values[factor] for factor in term), start=self._ones)

    def columns(self, terms: Sequence[Product]) -> Array:
        values = np.reshape([self.values(term) for term in terms], (-1, len(self._ones)))
        return np.asarray(values @ self.regression.weights)

    def forget(self) -> None:
        self._values.clear()

    def errors(self, common: Array, trials: Array) -> Array:
        """The error with the `common` columns beside each trial's own. Infinite if undefined."""
        basis = np.linalg.qr(_unit(common).T)[0]
        sizes = np.einsum("ijk,ijk->ij", trials, trials)
        broken = ~np.isfinite(sizes).all(1)
        trials = trials / np.sqrt(sizes + 1e-300)[..., None]
        trials[broken] = 0
        flat = trials.reshape(-1, len(basis))
        trials = (flat - flat @ basis @ basis.T).reshape(trials.shape)
        target = self.regression.target - basis @ (self.regression.target @ basis)
        left = np.tile(target, (len(trials), 1))
        for k in range(trials.shape[1]):  # Gram-Schmidt, on all trials at once
            column, later = trials[:, k], trials[:, k + 1 :]
            column /= np.sqrt(np.einsum("ij,ij->i", column, column) + RIDGE**2)[:, None]
            left -= np.einsum("ij,ij->i", left, column)[:, None] * column
            later -= np.einsum("ikj,ij->ik", later, column)[..., None] * column[:, None]
        return np.asarray(
            np.where(broken, np.inf, np.einsum("ij,ij->i", left, left) + self.regression.floor)
        )

    def errors_with_one(self, common: Array, columns: Array) -> Array:
        """The same for trials of one column, far more quickly and to half of the digits."""
        basis = np.linalg.qr(_unit(common).T)[0]
        target = self.regression.target - basis @ (self.regression.target @ basis)
        sizes, shadows = np.einsum("ij,ij->i", columns, columns), columns @ basis
        new = sizes * (1 + RIDGE**1.5) - np.einsum("ij,ij->i", shadows, shadows)
        errors = np.abs(target @ target - (columns @ target) ** 2 / new)
        return np.asarray(np.where(new > 0, errors + self.regression.floor, np.inf))

    def fit(self, law: Law, bar: float = math.inf) -> Fit | None:
        """By variable projection, for as long as there is hope of an error below the `bar`."""
        names = constants(law)
        values, step = np.array(names), np.zeros(len(names))
        best, hope, failures = None, math.inf, 0
        for count in range(STEPS):
            trial = self._linearized(law, names, values + step)
            if trial and (best is None or trial[0] < best[0]):
                best, values = trial, values + step
                hope, step = trial[1], trial[2]
            elif best is None or (failures := failures + 1) > 3:
                break
            else:
                step = step / 4
            # An error that is falling fast will likely fall as far again.
            if hope > (1 - SETTLED) * best[0] or (count > 1 and hope**2 / best[0] > bar):
                break
        if best is None:
            return None
        tuned = dict(zip(names, map(Free, values), strict=True))
        law = tuple(with_values(term, tuned) for term in law)
        return Fit(law, best[3], best[4], best[0], intricacy(law))

    def _linearized(
        self, law: Law, names: list[Free], values: Array
    ) -> tuple[float, float, Array, Array, Array] | None:
        """The error, that after a Gauss-Newton step, the step, the coefficients and the slopes."""
        regression, size = self.regression, len(law)
        nudges = NUDGE * np.abs(values)
        table = self._table(law, names, values + np.vstack([0 * values, np.diag(nudges)]))
        columns, slopes = table[:, 0], (table[:, 1:] - table[:, :1]) / nudges[:, None]
        sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns))
        if not (np.isfinite(sizes).all() and np.isfinite(slopes).all() and sizes.all()):
            return None
        coefficients, error = _solved(columns, regression.target)
        slopes = slopes * coefficients[:, None, None]
        step, hope = values, error
        if names:
            solution, hope = _solved(np.vstack([columns, slopes.sum(0)]), regression.target)
            step = solution[size:]
            change = np.linalg.norm(step @ slopes, axis=1) / np.abs(coefficients * sizes)
            step = step * TRUST / max(change.max(), TRUST)
        return error + regression.floor, hope + regression.floor, step, coefficients, slopes

    def _table(self, law: Law, names: list[Free], rows: Array) -> Array:
        """Each term's column for each row of constants. Only a curved term needs that anew."""
        points, weights = self.regression.points, self.regression.weights
        numbers = dict(zip(names, rows.T[..., None], strict=True))
        curved = [k for k, term in enumerate(law) if constants([term])]
        factors = {x: evaluate(x, points, numbers) for x in {x for k in curved for x in law[k]}}
        values = np.empty((len(curved), len(rows), len(weights)))
        for own, k in zip(values, curved, strict=True):
            own[:] = math.prod(factors[x] for x in law[k])
        table = np.empty((len(law), len(rows), weights.shape[1]))
        table[curved] = (values.reshape(-1, len(weights)) @ weights).reshape(-1, *table.shape[1:])
        for k in set(range(len(law))).difference(curved):
            table[k] = self._column(law[k])
        return table


def _unit(columns: Array) -> Array:
    sizes = np.linalg.norm(columns, axis=1)
    return np.asarray(columns[sizes > 0] / sizes[sizes > 0, None])


def _solved(columns: Array, target: Array) -> tuple[Array, float]:
    """The least-squares coefficients, and the squared error that they leave."""
    if not 0 < len(columns) <= len(target):  # nothing to fit, or nothing to learn from a fit
        return np.zeros(len(columns)), float(target @ target)
    sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns)) + 1e-300
    # The problem is so small that NumPy's wrapper would cost more than the work.
    pivots = np.zeros(len(columns), dtype=np.int32)
    solved = dgelsy(columns.T / sizes, target, pivots, RIDGE, 100 * len(columns) + 100)[1]
    solution = solved[: len(columns)] / sizes
    left = target - solution @ columns
    return solution, float(left @ left)
