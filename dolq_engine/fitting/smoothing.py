"""A smooth path through the measurements, to stand in for the trajectory until a model does."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg.lapack import dpbtrf, dpbtrs
from scipy.ndimage import gaussian_filter1d

from dolq_engine.arrays import Array
from dolq_engine.fitting.differences import differences, stencils
from dolq_engine.fitting.noise import Noise
from dolq_engine.fitting.series import Series

ORDER = 3
DEGREE = 7
# The doubt about a state outside its measured times, in standard deviations of its values.
UNKNOWN = 3.0
# Ratios of roughness to noise among which the evidence chooses.
_ROUGHNESS = 10.0 ** np.arange(-9, 7)


@dataclass(frozen=True, eq=False)
class Path:
    """The states at the rows, and at the nodes (hops × nodes × states)."""

    rows: Array
    nodes: Array


@dataclass(frozen=True, eq=False)
class Smooth(Path):
    """`rates` are at the nodes; `doubt` is the likely error of interpolation in each hop."""

    rates: Array
    doubt: Array


def smooth(series: Series, noise: Noise) -> Smooth:
    """Where a state was not measured, it keeps its nearest or its mean value, in great doubt."""
    known = np.ma.masked_invalid(series.measured)
    rows = np.zeros_like(series.measured) + known.mean(0).filled(0)
    nodes = np.zeros((*series.offsets.shape, 1)) + rows[0]
    unknown = UNKNOWN * known.std(0).filled(0)
    rates, doubt = np.zeros_like(nodes), np.zeros_like(nodes[:, 0]) + unknown
    variance = noise.variance(series.measured)
    rate_of = {state: rate for rate, state in series.derivatives.items()}
    for number, own in enumerate(series.rows):
        hops = np.flatnonzero(series.experiment[series.left] == number)
        at = series.times[series.left[hops], None] + series.offsets[hops]
        for state in np.flatnonzero(series.seen[own].any(0)):
            seen = own[series.seen[own, state]]
            times, raw = series.times[seen], series.measured[seen, state]
            values = _denoise(times, raw, variance[seen, state])
            degree = _degree(times)
            spline = make_interp_spline(times, values, degree)
            rougher = make_interp_spline(times, values, max(degree - 2, min(degree, 1)))
            # Interpolation must not carry a positive quantity below zero.
            least = raw.min() / 2 if raw.min() > 0 else 0 if raw.min() == 0 else -np.inf
            at_rows = np.clip(series.times[own], times[0], times[-1])
            at_nodes = np.clip(at, times[0], times[-1])
            rows[own, state] = np.maximum(spline(at_rows), least)
            nodes[hops, :, state] = np.maximum(spline(at_nodes), least)
            rates[hops, :, state] = spline(at_nodes, 1)
            doubt[hops, state] = np.abs(spline(at_nodes) - rougher(at_nodes)).max(1)
            outside = (at[:, 0] < times[0]) | (at[:, 0] > times[-1])
            doubt[hops[outside], state] = unknown[state]
            if (rate := rate_of.get(int(state))) is not None:
                rows[own, rate], nodes[hops, :, rate] = spline(at_rows, 1), spline(at_nodes, 1)
                rates[hops, :, rate] = spline(at_nodes, 2)
                doubt[hops, rate] = np.abs(spline(at_nodes, 1) - rougher(at_nodes, 1)).max(1)
    return Smooth(rows, nodes, rates, doubt)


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
        local = gaussian_filter1d((roughness * solved) ** 2 / widths, max(2, count / 40))
        profile = (local + 1e-3 * np.median(local)) * widths
        _, solved, roughness = best([profile * ratio for ratio in (1, 4, 16)])
    pull = sum(np.pad(weights[:, k] * solved, (k, ORDER - k)) for k in range(ORDER + 1))
    return np.asarray(values - variance * pull)
