"""One equation's share of the fit, as a small linear regression on the pool's columns."""

from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.fitting.linearization import Linearization

# The columns are smooth, so this many random blends of them span all that they can explain.
DIRECTIONS = 56


@dataclass(frozen=True, eq=False)
class Regression:
    """A rate `f` at the `points` leaves the squared error `|f @ weights - target|²`.

    `count` is the effective number of measurements, `floor` the error that counts as none, and
    `rate` the typical size of the part of the rate that is sought.
    """

    state: str
    points: dict[str, Array]
    weights: Array
    target: Array
    count: float
    floor: float
    rate: float


def blends(columns: Array, costs: Array) -> Array:
    """Random mixtures of the columns, richer in the cheap ones."""
    mixing = np.random.default_rng(0).standard_normal((DIRECTIONS, len(columns)))
    sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    return np.asarray((mixing * np.exp(-costs / 2) / sizes) @ columns)


def compress(
    linear: Linearization, state: str, rates: Array, target: Array, free: Array
) -> tuple[Array, Array]:
    """The weights and target, in few directions, with the `free` directions projected out.

    The directions span the target and the effects of the given `rates`.
    """
    spanning = np.vstack([free, target, linear.weigh([state], rates)])
    directions = np.linalg.qr(spanning.T)[0][:, len(free) :]
    return linear.weights(state, directions), target @ directions
