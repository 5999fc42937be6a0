"""Array types, and the factorisation on which all least squares here rests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dgeqrf

from dolq_engine.cores import pieces, side_by_side

# A piece of a tall matrix has at least so many times as many rows as columns.
TALL = 10

Array = NDArray[Any]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def triangle_of(matrix: Array) -> Array:
    """`R` of the QR factorisation of a matrix, or of each in a stack."""
    rows, width = matrix.shape[-2:]
    if matrix.ndim == 2 and len(cuts := pieces(rows, width, TALL * width)) > 1:
        matrix = np.vstack(side_by_side(lambda own: _shortened(matrix[own]), cuts))
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _shortened(matrix: Array) -> Array:
    """Fewer rows with the same `R`. Unlike NumPy's, this call frees the interpreter's lock."""
    width = matrix.shape[1]
    return np.triu(dgeqrf(matrix, lwork=64 * width)[0][:width])
