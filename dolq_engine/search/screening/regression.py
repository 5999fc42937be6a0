"""What keeps an equation's regression small: a few rates whose effects span all others'."""

import numpy as np

from dolq_engine.arrays import Array

# The columns are smooth, so this many random blends of them span all that they can explain.
DIRECTIONS = 56
# Rates that are not known beforehand need more, or a wiggly one could pass for the noise.
OPEN_DIRECTIONS = 120


def blends(columns: Array, costs: Array, states: int) -> Array:
    """Random mixtures of the columns, richer in the cheap ones. Many states need more."""
    mixing = np.random.default_rng(0).standard_normal((max(DIRECTIONS, 4 * states), len(columns)))
    sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    return np.asarray((mixing * np.exp(-costs / 2) / sizes) @ columns)


def noises(like: Array) -> Array:
    """White rates. Their effects span the directions in which any rate moves the residuals most."""
    return np.random.default_rng(0).standard_normal((OPEN_DIRECTIONS, len(like)))
