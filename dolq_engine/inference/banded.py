"""A banded linear system, factored once by LAPACK and solved for many right-hand sides."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg.lapack import dgbtrf, dgbtrs, dtrtri

from dolq_engine.arrays import Array, Indices
from dolq_engine.cores import pieces, side_by_side

# LAPACK solves one side at a time. From this width and so many sides, dense blocks are faster.
WIDE, MANY = 32, 16


class Banded:
    """`band` is in LAPACK's storage, with `width` diagonals on either side, and is overwritten."""

    def __init__(self, band: Array, width: int) -> None:
        self._width = width
        self._factor, self._pivots, failed = dgbtrf(band, width, width, overwrite_ab=1)
        self.log_determinant = float(np.log(np.abs(self._factor[2 * width])).sum())
        if failed or not np.isfinite(self.log_determinant):
            raise np.linalg.LinAlgError

    def solver(self, count: int) -> Callable[[Array], Array]:
        """For `count` sides in all. It solves for each row of an array, which it may overwrite."""
        width = self._width
        if width < WIDE or count < MANY:
            return self._one_by_one
        cuts = pieces(-(-len(self._pivots) // width), 5 * width**2, 4 * MANY)
        parts = side_by_side(self._blocks, cuts)
        return partial(
            self._at_once, [block for part in parts for block in zip(*part, strict=True)]
        )

    def _one_by_one(self, sides: Array) -> Array:
        width = self._width
        solved = dgbtrs(self._factor, width, width, sides.T, self._pivots, overwrite_b=1)
        return np.asarray(solved[0].T)

    def _at_once(self, blocks: list[tuple[Indices, Array, Array]], sides: Array) -> Array:
        width, size = self._width, len(self._pivots)
        x = np.zeros(((len(blocks) + 2) * width, len(sides)))
        x[:size] = sides.T
        for k, (order, lower, _) in enumerate(blocks):
            rows = x[k * width : (k + 2) * width]
            swapped = rows[order]
            rows[:width] = lower[:width] @ swapped[:width]
            rows[width:] = swapped[width:] - lower[width:] @ rows[:width]
        for k, (_, _, upper) in reversed(list(enumerate(blocks))):
            rows = x[k * width : (k + 1) * width]
            rows[:] = upper[2 * width :] @ rows
            before = x[max(k - 2, 0) * width : k * width]
            before -= upper[2 * width - len(before) : 2 * width] @ rows
        return x[:size].T

    def _blocks(self, chosen: slice) -> tuple[Indices, Array, Array]:
        """For each `width` columns: the order of their rows, and their parts of `L` and `U`.

        The triangles on the diagonal are inverted.
        """
        width, count = self._width, chosen.stop - chosen.start
        orders, blocks = np.tile(np.arange(2 * width), (count, 1)), np.arange(count)
        lowers, uppers = (np.zeros((count, width, k * width)).mT for k in (2, 3))
        uppers[:, 2 * width :] = lowers[:, :width] = np.eye(width)
        for j in range(width):
            columns = self._factor.T[j::width][chosen]
            own = blocks[: len(columns)]
            other = self._pivots[j::width][chosen] - width * (chosen.start + own)
            orders[own, j], orders[own, other] = orders[own, other], orders[own, j]
            lowers[own, j, :j], lowers[own, other, :j] = lowers[own, other, :j], lowers[own, j, :j]
            lowers[: len(own), j + 1 : j + 1 + width, j] = columns[:, 2 * width + 1 :]
            uppers[: len(own), j : j + 1 + 2 * width, j] = columns[:, : 2 * width + 1]
        for lower, upper in zip(lowers[:, :width], uppers[:, 2 * width :], strict=True):
            lower[:], upper[:] = dtrtri(lower, lower=1)[0], dtrtri(upper)[0]
        return orders, lowers, uppers
