"""One equation's share of the fit, as a small linear regression on the pool's columns."""

from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array

# The columns are smooth, so this many random blends of them span all that they can explain.
DIRECTIONS = 56


@dataclass(frozen=True, eq=False)
class Regression:
    """A rate `f` at the `points` leaves the squared error `|f @ weights - target|²`.

    `count` is the effective number of measurements, `floor` the error that counts as none, and
    `rate` the typical size of the rate. An equation with more constants than `room` fits anything.
    A `positive` state never goes below zero.
    """

    state: str
    points: dict[str, Array]
    weights: Array
    target: Array
    count: float
    floor: float
    rate: float
    room: int
    positive: bool


def blends(columns: Array, costs: Array) -> Array:
    """Random mixtures of the columns, richer in the cheap ones."""
    mixing = np.random.default_rng(0).standard_normal((DIRECTIONS, len(columns)))
    sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    return np.asarray((mixing * np.exp(-costs / 2) / sizes) @ columns)
