"""The trajectory nearest to the measurements, for dynamics that are linear about a path.

A path need not be a trajectory: at each row, the model arrives off it by a defect `d`. A shift `s`
of the path closes the defects if `A s = s[i] - Φ s[i-1] = d`, and turns the errors `e` of the
observations into `e + H s`. Where the dynamics may drift with variance `Q`, the best shift solves

    [ -Q    A  ] [ λ ]   [   d   ]
    [  A'  H'H ] [ s ] = [ -H' e ]

which is a Kalman smoother written as one banded system. A free start is a large drift at the first
row. Each hop is short, so chaos and long oscillations cannot derail it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.cores import pieces, side_by_side
from dolq_engine.inference.banded import MANY, Banded

# The prior of a free start has this many times the state's size for its standard deviation.
START_SPREAD = 10.0


@dataclass(frozen=True, eq=False)
class Links:
    """`slopes[k, i, j]` is the slope of state `i` at `rows[k]` by state `j` at `sources[k]`.

    No row comes twice.
    """

    rows: Indices
    sources: Indices
    slopes: Array


@dataclass(frozen=True, eq=False)
class Sensors:
    """The error of observation `k` has the `slopes[k]` by the `states[k]` at `rows[k]`."""

    rows: Indices
    states: Indices
    slopes: Array


class Smoother:
    """`free` marks the starts (rows × states) that may move, and `drift` has each row's variance.

    Residuals are the observations' errors, followed by the drift that was needed, if any is
    allowed. Raises `LinAlgError` if the system is singular or not finite.
    """

    def __init__(
        self,
        links: Sequence[Links],
        sensors: Sensors,
        sizes: Array,
        free: Array,
        drift: Array | None = None,
    ) -> None:
        count, size = free.shape
        self._shape, self._sizes, self.starts = (count, 2, size), sizes, int(free.sum())
        # In units of the states' sizes and of the typical weight, pivoting compares like with like.
        slopes = sensors.slopes * sizes[sensors.states]
        self._unit = float(np.median(np.abs(slopes).max(1))) or 1.0
        self._slopes = slopes / self._unit
        self._seen = (2 * sensors.rows[:, None] + 1) * size + sensors.states
        variance = np.zeros(free.shape) if drift is None else drift / sizes**2
        rows, states = np.nonzero(variance)
        self._drifting, self._roots = 2 * rows * size + states, np.sqrt(variance[rows, states])
        self.rows = np.append(sensors.rows, rows)
        self._width = (2 * max(int((k.rows - k.sources).max(initial=1)) for k in links)) * size - 1
        band = self._band(links, (variance + START_SPREAD**2 * free) * self._unit**2)
        self._system = Banded(band, self._width)
        # By how many nats the data narrow the prior of the free starts.
        self.volume = self._system.log_determinant / 2 - _log_determinant(links)

    def solve(self, defects: Array, errors: Array | None = None) -> tuple[Array, Array]:
        """The residuals and the shift, for each of a stack of `defects` and their `errors`."""
        solve, seen = self._system.solver(len(defects)), len(self._seen)
        residuals, shifts = np.empty((len(defects), len(self.rows))), np.empty(defects.shape)

        def fill(own: slice) -> None:
            sides = np.zeros((own.stop - own.start, *self._shape))
            np.divide(defects[own], self._sizes, out=sides[:, :, 0])
            flat = sides.reshape(len(sides), -1)
            if errors is not None:
                flat -= self._gathered(errors[own] / self._unit)
            solved = solve(flat)
            moved = (solved[:, self._seen] * self._slopes).sum(2) * self._unit
            residuals[own, :seen] = moved if errors is None else moved + errors[own]
            residuals[own, seen:] = solved[:, self._drifting] * self._roots * self._unit**2
            np.multiply(solved.reshape(sides.shape)[:, :, 1], self._sizes, out=shifts[own])

        side_by_side(fill, pieces(len(defects), math.prod(self._shape), 2 * MANY))
        return residuals, shifts

    def adjoint(self, directions: Array) -> Array:
        """The derivative by the defects of the residuals' part along each of the `directions`."""
        solve, seen = self._system.solver(len(directions)), len(self._seen)
        pulls = np.empty((len(directions), *self._shape[::2]))

        def fill(own: slice) -> None:
            flat = self._gathered(directions[own, :seen] * self._unit)
            flat[:, self._drifting] = directions[own, seen:] * self._roots * self._unit**2
            pulls[own] = solve(flat).reshape(-1, *self._shape)[:, :, 0] / self._sizes

        side_by_side(fill, pieces(len(directions), math.prod(self._shape), 2 * MANY))
        return pulls

    def _gathered(self, errors: Array) -> Array:
        """`H' e` for each row of `errors`."""
        length = int(np.prod(self._shape))
        places = self._seen + length * np.arange(len(errors))[:, None, None]
        sums = np.bincount(
            places.ravel(), (errors[..., None] * self._slopes).ravel(), length * len(errors)
        )
        return sums.reshape(len(errors), length)

    def _band(self, links: Sequence[Links], variance: Array) -> Array:
        """The system in LAPACK's band storage."""
        count, _, size = self._shape
        height, own = 3 * self._width + 1, np.arange(size)
        multipliers = 2 * size * np.arange(count)[:, None] + own
        shifts, seen = multipliers + size, self._seen
        entries: list[tuple[Array, Array, Array | float]] = [
            (multipliers, multipliers, -variance),
            (multipliers, shifts, 1.0),
            (shifts, multipliers, 1.0),
            (seen[..., None], seen[:, None], self._slopes[..., None] * self._slopes[:, None]),
        ]
        band = np.zeros(2 * count * size * height)

        def place(i: Array, j: Array) -> Array:
            return np.asarray(j * (height - 1) + 2 * self._width + i)

        def couple(link: Links, own: slice) -> None:
            i, j = multipliers[link.rows[own], :, None], shifts[link.sources[own], None]
            slopes = link.slopes[own] * (self._sizes / self._sizes[:, None])
            band[place(i, j)] -= slopes
            band[place(j, i)] -= slopes

        for i, j, values in entries:
            np.add.at(band, place(i, j), values)
        for link in links:
            side_by_side(partial(couple, link), pieces(len(link.rows), 4 * size**2))
        return band.reshape(-1, height).T


def _log_determinant(links: Sequence[Links]) -> float:
    """Of `A`. It is zero unless a lag is so short that a row draws on itself."""
    blocks: dict[int, Array] = {}
    for link in links:
        for k in np.flatnonzero(link.rows == link.sources):
            row, slopes = int(link.rows[k]), link.slopes[k]
            blocks[row] = blocks.get(row, np.eye(len(slopes))) - slopes
    return float(np.linalg.slogdet(list(blocks.values()))[1].sum()) if blocks else 0.0
