"""What an optimizer is given to solve."""

from abc import ABC, abstractmethod

import numpy as np

from dolq_engine.arrays import Array, Mask


class Problem(ABC):
    """Minimise the sum of squares of `residuals(values)` between `lower` and `upper`.

    The residuals are linear in the values marked `linear`. If `warm`, `start` is near the optimum.
    """

    start: Array
    lower: Array
    upper: Array
    linear: Mask
    warm: bool

    @abstractmethod
    def residuals(self, values: Array) -> Array:
        """NaN where the model is undefined."""

    @abstractmethod
    def jacobian(self, values: Array) -> Array:
        """The derivative of each residual (row) by each value (column)."""

    @abstractmethod
    def separate(self, trials: Array) -> tuple[Array, Array]:
        """For each row of `trials`, the `A` and `b` of `residuals = A @ values[linear] - b`."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """`count` rows of values whose nonlinear entries suit the ranges of the data."""

    def loss(self, values: Array) -> float:
        """The sum of squares, or infinity where the model is undefined."""
        residuals = self.residuals(values)
        total = float(residuals @ residuals)
        return total if total == total else np.inf


class Step(ABC):
    """An objective near one path of the states, which need not yet be a trajectory.

    `problem` approximates the objective there, and costs no integration. Its `start` has `loss`.
    """

    problem: Problem
    loss: float

    @abstractmethod
    def distance(self, values: Array) -> float:
        """How far the path would move for these values, in standard deviations of the states."""

    @abstractmethod
    def take(self, values: Array, share: float = 1.0, slack: float = 0.0) -> Step | None:
        """Go a `share` of the way to `values` and their path. None if that cannot be integrated.

        With `slack`, the path may stray at each row by so many times the variance of the noise.
        """

    @abstractmethod
    def settled(self, values: Array) -> bool:
        """Whether the path is a trajectory, and the way to `values` gains too little to matter."""


class Objective(Problem):
    """The likelihood of the measurements: each one's error over its noise, on the best trajectory.

    Every evaluation integrates the model. A fit whose loss stays above `ceiling` is of no use.
    """

    ceiling: float

    @abstractmethod
    def step(self, values: Array, slack: float = 0.0) -> Step | None:
        """The objective near these values and a first path, for multiple shooting."""

    @abstractmethod
    def rough_losses(self, trials: Array) -> Array:
        """A quick figure by which to order many rows of values."""
