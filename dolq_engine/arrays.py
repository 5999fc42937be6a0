"""Array types, and the factorisation on which all least squares here rests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def triangle_of(matrix: Array) -> Array:
    """`R` of the QR factorisation of a matrix, or of each in a stack."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))
