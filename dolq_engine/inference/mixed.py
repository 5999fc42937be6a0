"""A linear mixed model: each subject's constants are a centre plus normal deviations of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dolq_engine.arrays import Array, Mask, triangle_of

# Each step keeps the centres within about this many units, so that open ones stay finite.
LOOSE = 30.0
# The spreads have settled when an update gains less than this many nats, or after so many.
SETTLED, UPDATES = 1e-4, 60


@dataclass(frozen=True, eq=False)
class Subjects:
    """Subject `i` with the constants `u` has the errors `triangles[i] @ (u - at[i]) + errors[i]`.

    No constants remove the further `squares`, which have `freedom` degrees of freedom.
    """

    at: Array
    triangles: Array
    errors: Array
    squares: float
    freedom: float


@dataclass(frozen=True, eq=False)
class Mixed:
    """The centre of subject `i` is the mean of `at` plus `design[i] @ effects`.

    `ratios` are the variances between subjects over that of the noise. `squares` is the whole sum
    of squares, `volume` what the deviations cost, and `cost` minus the restricted log-likelihood.
    """

    subjects: Subjects
    design: Array
    ratios: Array
    effects: Array
    root: Array
    whitened: Array
    deviations: Array
    squares: float
    noise: float
    volume: float
    cost: float

    @staticmethod
    def of(subjects: Subjects, varying: Mask, design: Array | None = None) -> Mixed:
        """With the likeliest spreads for the `varying` constants, by MacKay's updates."""
        count, size = subjects.at.shape
        design = np.tile(np.eye(size), (count, 1, 1)) if design is None else design
        noise = subjects.squares / subjects.freedom
        best = _solved(subjects, design, varying / noise / 4, noise)
        for _ in range(UPDATES if varying.any() else 0):
            moved = np.sum(best.deviations**2, axis=0) / np.maximum(best.determined, 1e-12)
            ratios = varying * np.clip(moved, 1e-20, LOOSE) / best.noise
            last, best = best, _solved(subjects, design, ratios, noise)
            if abs(last.cost - best.cost) < SETTLED:
                break
        return best

    @cached_property
    def determined(self) -> Array:
        """For each constant, how many subjects' worth of deviations the data determine."""
        own = self.whitened.swapaxes(1, 2) @ self.whitened
        shared = np.sum((own @ self.design @ self.root.T) ** 2, axis=2)
        return np.asarray(self.ratios * (own.diagonal(axis1=1, axis2=2) - shared).sum(0))

    @property
    def centres(self) -> Array:
        return np.asarray(self.subjects.at.mean(0) + self.design @ self.effects)

    @property
    def spreads(self) -> Array:
        return np.asarray(np.sqrt(self.ratios * self.noise))

    @cached_property
    def between(self) -> Array:
        """The covariance between subjects, with the correlations that their deviations show."""
        own = self.whitened.swapaxes(1, 2) @ self.whitened
        unseen = np.diag(self.ratios) - np.outer(self.ratios, self.ratios) * own.mean(0)
        moments = self.deviations.T @ self.deviations / len(own) + self.noise * unseen
        scales = self.spreads / np.sqrt(np.maximum(moments.diagonal(), 1e-300))
        return np.asarray(moments * np.outer(scales, scales))


def _solved(subjects: Subjects, design: Array, ratios: Array, noise: float) -> Mixed:
    (count, size), width = subjects.at.shape, design.shape[2]
    triangles, away = subjects.triangles, subjects.at - subjects.at.mean(0)
    # Factoring and never squaring keeps the digits of data that are all but exact.
    stacked = [np.tile(np.eye(size), (count, 1, 1)), (triangles * np.sqrt(ratios)).swapaxes(1, 2)]
    lower = triangle_of(np.concatenate(stacked, axis=1)).swapaxes(1, 2)
    targets = triangles @ away[..., None] - subjects.errors[..., None]
    both = np.linalg.solve(lower, np.concatenate([triangles, targets], axis=2))
    whitened, targets = both[..., :size], both[..., size]
    rows = np.concatenate([whitened @ design, targets[..., None]], axis=2).reshape(-1, width + 1)
    loose = np.eye(width + 1)[:width] * np.sqrt(noise) / LOOSE
    triangle = triangle_of(np.vstack([rows, loose]))
    root = np.linalg.inv(triangle[:width, :width]).T
    effects = triangle[:width, width] @ root
    left = targets - whitened @ design @ effects
    squares = subjects.squares + float(np.sum(left**2))
    freedom = subjects.freedom + count * size - width
    volume = float(np.log(np.abs(lower.diagonal(axis1=1, axis2=2))).sum())
    cost = volume - np.log(np.abs(root.diagonal())).sum() + freedom / 2 * np.log(squares)
    deviations = ratios * (left[:, None] @ whitened)[:, 0]
    found = effects, root, whitened, deviations, squares, squares / freedom
    return Mixed(subjects, design, ratios, *found, volume, float(cost))
