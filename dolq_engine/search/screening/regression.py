"""What keeps an equation's regression small: blends of the pool's columns."""

import numpy as np

from dolq_engine.arrays import Array

# The columns are smooth, so this many random blends of them span all that they can explain.
DIRECTIONS = 56


def blends(columns: Array, costs: Array) -> Array:
    """Random mixtures of the columns, richer in the cheap ones."""
    mixing = np.random.default_rng(0).standard_normal((DIRECTIONS, len(columns)))
    sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    return np.asarray((mixing * np.exp(-costs / 2) / sizes) @ columns)
