"""Array types, and the factorisation on which all least squares here rests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dolq_engine.cores import pieces, side_by_side

# A tall matrix is cut into pieces, and each of those into so many blocks.
BLOCKS = 8

Array = NDArray[Any]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def triangle_of(matrix: Array) -> Array:
    """`R` of the QR factorisation of a matrix, or of each in a stack."""
    rows, width = matrix.shape[-2:]
    if matrix.ndim == 2 and len(cuts := pieces(rows, width, BLOCKS * 4 * width)) > 1:
        matrix = np.vstack(side_by_side(lambda own: _shortened(matrix[own]), cuts))
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _shortened(matrix: Array) -> Array:
    """Fewer rows with the same `R`. NumPy frees the interpreter's lock only for a stack."""
    even, width = len(matrix) // BLOCKS * BLOCKS, matrix.shape[1]
    triangles = np.linalg.qr(matrix[:even].reshape(BLOCKS, -1, width), mode="r")
    return np.vstack([*triangles, matrix[even:]])
