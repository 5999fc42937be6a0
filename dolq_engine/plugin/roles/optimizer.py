"""Optimizers solve the least-squares problems that fit a candidate's constants."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from dolq_engine.arrays import Array, Mask
from dolq_engine.plugin.roles.component import Component

if TYPE_CHECKING:
    from dolq_engine.plugin.roles.context import Context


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


class Optimizer(Component):
    @abstractmethod
    def minimize(self, problem: Problem, context: "Context") -> Array:
        """The best values found."""
