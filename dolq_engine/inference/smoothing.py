"""A smooth curve through each column, to stand in for the trajectory until a model does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg.lapack import dpbtrf, dpbtrs
from scipy.ndimage import gaussian_filter1d

from dolq_engine.arrays import Array
from dolq_engine.inference.differences import differences, evened, stencils
from dolq_engine.inference.noise import noise_from_differences
from dolq_engine.inference.record import Record
from dolq_engine.model.model import Model

ORDER = 3
DEGREE = 7
# The doubt about a column outside its measured times, in standard deviations of its values.
UNKNOWN = 3.0
# Ratios of roughness to noise among which the evidence chooses.
_ROUGHNESS = 10.0 ** np.arange(-9, 7)


@dataclass(frozen=True, eq=False)
class Curve:
    """Values at the rows and at the nodes (hops × nodes), and the `rates` at the nodes.

    `doubt` is the likely error of interpolation in each hop.
    """

    rows: Array
    nodes: Array
    rates: Array
    doubt: Array


class Smooth:
    """What a record shows by itself: its `noise`, and the value `expected` of each observation.

    Where a column was not measured, it keeps its nearest or its mean value, in great doubt.
    """

    def __init__(self, record: Record) -> None:
        self.record, self.noise = record, noise_from_differences(record)
        self._variance = self.noise.deviations(record, record.value) ** 2
        self._curves = {name: self._smoothed(record, name) for name in record.columns}
        at_rows = (self._curves[name][0].rows[record.row[k]] for name, k in record.columns.items())
        self.expected = np.concatenate(list(at_rows))

    @cached_property
    def positive(self) -> frozenset[str]:
        """The columns that go below zero by no more than noise would take them."""
        record = self.record
        reach = 4 * np.sqrt(self._variance)
        return frozenset(
            name
            for name, own in record.columns.items()
            if record.value[own].min() >= 0
            or ((record.value + reach)[own].min() > 0 and (record.value - reach)[own].max() > 0)
        )

    def curves(self, model: Model) -> dict[str, Curve]:
        """For the model's states that were measured, and those that are the rate of one."""
        rates = {v: self._curves[x][1] for v, x in model.velocities.items() if x in self._curves}
        known = rates | {name: curve for name, (curve, _) in self._curves.items()}
        return {state: known[state] for state in model.states if state in known}

    def path(self, model: Model) -> Array:
        """The states at the rows, with NaN for those of which the data show nothing."""
        curves, blank = self.curves(model), self.record.times * np.nan
        return np.column_stack([curves[x].rows if x in curves else blank for x in model.states])

    def _smoothed(self, record: Record, name: str) -> tuple[Curve, Curve]:
        """The column's curve, and that of its rate."""
        own = record.value[record.columns[name]]
        rows = np.zeros((2, len(record.times)))
        nodes = np.zeros((3, *record.node_times.shape))
        doubt = np.zeros((2, len(record.left)))
        rows[0], nodes[0], doubt[0] = own.mean(), own.mean(), UNKNOWN * own.std()
        for stretch, seen in zip(record.stretches, record.series(name), strict=True):
            if not seen.size:
                continue
            where, first, counts = np.unique(
                record.row[seen], return_index=True, return_counts=True
            )
            times, raw = record.times[where], np.add.reduceat(record.value[seen], first) / counts
            even = evened(times)[0]
            values = _denoise(even, raw, self._variance[seen[first]] / counts)
            degree, hops = _degree(even), stretch[:-1] - record.experiment[stretch[0]]
            at_rows = np.clip(record.times[stretch], times[0], times[-1])
            at_nodes = np.clip(record.node_times[hops], times[0], times[-1])
            at = evened(times, np.append(at_rows, at_nodes))
            fine, rough = (
                _spline(even, values, k, at) for k in (degree, max(degree - 2, min(degree, 1)))
            )
            rows[:, stretch] = fine[:2, : len(stretch)]
            nodes[:, hops] = fine[:, len(stretch) :].reshape(3, *at_nodes.shape)
            errors = np.abs(fine - rough)[:2, len(stretch) :].reshape(2, *at_nodes.shape).max(2)
            inside = at_nodes[:, 0] == record.node_times[hops, 0]
            doubt[:, hops[inside]] = errors[:, inside]
            # Interpolation must not carry a positive quantity below zero.
            least = raw.min() / 2 if raw.min() >= 0 else -np.inf
            rows[0, stretch] = rows[0, stretch].clip(least)
            nodes[0, hops] = nodes[0, hops].clip(least)
        return Curve(rows[0], nodes[0], nodes[1], doubt[0]), Curve(
            rows[1], nodes[1], nodes[2], doubt[1]
        )


def _spline(even: Array, values: Array, degree: int, at: Array) -> Array:
    """The spline through the values on an `even` clock, and its first two derivatives by time."""
    spline, (clock, pace, change) = make_interp_spline(even, values, degree), at
    value, slope, bend = (spline(clock, k) for k in range(3))
    return np.array([value, slope * pace, bend * pace**2 + slope * change])


def _degree(times: Array) -> int:
    """High degrees are precise, but swing wildly over few or very uneven steps."""
    if len(times) < 4:
        return min(len(times) - 1, 1)
    steps = np.diff(times)
    return (
        DEGREE
        if len(times) > 30 and steps.max() < 5 * np.median(steps)
        else (5 if len(times) > 30 else 3)
    )


def _denoise(times: Array, values: Array, variance: Array) -> Array:
    """Whittaker's smoother, with a penalty that relaxes where the signal moves fast.

    Differences `D y` have covariance `D R D' + Q`: `R` is the noise, and `Q` the signal's
    roughness, chosen by its evidence. The smooth values are `y - R D' (D R D' + Q)^-1 D y`.
    """
    if len(times) <= 2 * ORDER:
        return values
    weights = stencils(times, ORDER)
    count = len(weights)
    rough = differences(weights, values)
    shifted = np.column_stack([variance[k : k + count] for k in range(ORDER + 1)])
    band = np.zeros((ORDER + 1, count))
    for lag in range(ORDER + 1):
        overlap = (weights * shifted)[: count - lag, lag:] * weights[lag:, : ORDER + 1 - lag]
        band[lag, : count - lag] = overlap.sum(1)
    # A smooth signal's differences grow with the width of their stencil.
    widths = (times[ORDER:] - times[:-ORDER]) ** (2 * ORDER)
    widths /= np.median(widths)

    def attempt(roughness: Array) -> tuple[float, Array, Array]:
        total = band.copy()
        total[0] += roughness
        factor, failed = dpbtrf(total, lower=1)
        solved = dpbtrs(factor, rough, lower=1)[0]
        evidence = np.inf if failed else rough @ solved + 2 * np.log(factor[0]).sum()
        return evidence, solved, roughness

    def best(trials: list[Array]) -> tuple[float, Array, Array]:
        return min(map(attempt, trials), key=lambda outcome: outcome[0])

    _, solved, roughness = best([widths * band[0].mean() * ratio for ratio in _ROUGHNESS])
    for _ in range(3):
        local = gaussian_filter1d((roughness * solved) ** 2 / widths, np.clip(count / 40, 2, 60))
        profile = (local + 1e-3 * np.median(local)) * widths
        _, solved, roughness = best([profile * ratio for ratio in (1, 4, 16)])
    places = np.add.outer(np.arange(count), np.arange(ORDER + 1))
    pull = np.bincount(places.ravel(), (weights * solved[:, None]).ravel())
    noise: Array = variance * pull
    return np.asarray(values - noise)
