"""The trajectory nearest to the measurements, for dynamics that are linear about a path.

A path need not be a trajectory: at each row, the model arrives off it by a defect `d`. A shift `s`
of the path closes the defects if `A s = s[i] - Φ s[i-1] = d`, and turns the errors `e` of the
observations into `e + H s`. Where the dynamics may drift with variance `Q`, the best shift solves

    [ -Q    A  ] [ λ ]   [   d   ]
    [  A'  H'H ] [ s ] = [ -H' e ]

which is a Kalman smoother written as one banded system. A free start is a large drift at the first
row. Each hop is short, so chaos and long oscillations cannot derail it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.inference.banded import Banded

# The prior of a free start has this many times the state's size for its standard deviation.
START_SPREAD = 10.0


@dataclass(frozen=True, eq=False)
class Links:
    """`slopes[k, i, j]` is the slope of state `i` at `rows[k]` by state `j` at `sources[k]`."""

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
        sides = np.zeros((len(defects), *self._shape))
        sides[:, :, 0] = defects / self._sizes
        flat = sides.reshape(len(defects), 2 * defects[0].size if len(defects) else 0)
        if errors is not None:
            flat -= self._gathered(errors / self._unit)
        solved = self._system.solve(flat)
        moved = (solved[:, self._seen] * self._slopes).sum(2) * self._unit
        drifted = solved[:, self._drifting] * self._roots * self._unit**2
        residuals = np.hstack([moved if errors is None else moved + errors, drifted])
        return residuals, solved.reshape(sides.shape)[:, :, 1] * self._sizes

    def adjoint(self, directions: Array) -> Array:
        """The derivative by the defects of the residuals' part along each of the `directions`."""
        seen = len(self._seen)
        flat = self._gathered(directions[:, :seen] * self._unit)
        flat[:, self._drifting] = directions[:, seen:] * self._roots * self._unit**2
        return np.asarray(self._system.solve(flat).reshape(-1, *self._shape)[:, :, 0] / self._sizes)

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
        for link in links:
            i, j = multipliers[link.rows, :, None], shifts[link.sources, None]
            slopes = -link.slopes * self._sizes / self._sizes[:, None]
            entries += [(i, j, slopes), (j, i, slopes)]
        band = np.zeros(2 * count * size * height)
        for i, j, values in entries:
            np.add.at(band, j * (height - 1) + i + 2 * self._width, values)
        return band.reshape(-1, height).T


def _log_determinant(links: Sequence[Links]) -> float:
    """Of `A`. It is zero unless a lag is so short that a row draws on itself."""
    blocks: dict[int, Array] = {}
    for link in links:
        for k in np.flatnonzero(link.rows == link.sources):
            row, slopes = int(link.rows[k]), link.slopes[k]
            blocks[row] = blocks.get(row, np.eye(len(slopes))) - slopes
    return float(np.linalg.slogdet(list(blocks.values()))[1].sum()) if blocks else 0.0
