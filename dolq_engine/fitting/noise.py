"""The noise model: for each state, an additive part and a part proportional to its value."""

from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.fitting.differences import differences, stencils
from dolq_engine.fitting.series import Series

# No data are taken to be more precise than this, relative to a state's size.
PRECISION = 1e-7
# A fit is exact if its squared error is within this factor of that precision's.
EXACT = 30.0
# The additive part over the proportional part at a state's typical size; 0 is purely additive.
_KNEES = np.array([np.inf, 1, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-5])
# The evidence, in nats, that a proportional part needs.
PROPORTIONAL_COST = 1.0


@dataclass(frozen=True, eq=False)
class Noise:
    additive: Array
    proportional: Array

    def variance(self, states: Array) -> Array:
        return np.asarray(self.additive**2 + (self.proportional * states) ** 2)


def noise_from_differences(series: Series) -> Noise:
    """A first estimate that needs no model. Coarse sampling makes it too large."""
    parts = []
    for column, seen in zip(series.measured.T, series.seen.T, strict=True):
        runs = [rows[seen[rows]] for rows in series.rows]
        estimates = [(np.nanstd(column) / 10, 0.0)] if seen.any() else [(0.0, 0.0)]
        for order in (2, 3, 6):
            usable = [(stencils(series.times[r], order), column[r]) for r in runs if len(r) > order]
            if sum(len(weights) for weights, _ in usable) >= 2 * order:
                errors = np.concatenate([differences(w, values) for w, values in usable])
                sizes = np.concatenate([differences(w**2, values**2) for w, values in usable])
                estimates.append(_fit(errors, np.sqrt(sizes), 1 / order, robust=True))
        size = _size(column[seen])
        parts.append(min(estimates[1:] or estimates, key=lambda e: np.hypot(e[0], e[1] * size)))
    return _floored(series, parts)


def noise_from_residuals(series: Series, fitted: Array, independent: float) -> Noise:
    """The noise that explains what a fit leaves; `independent` is the rows' effective share."""
    parts = [
        _fit((data - model)[seen], model[seen], independent, robust=False)
        for data, model, seen in zip(series.measured.T, fitted.T, series.seen.T, strict=True)
    ]
    return _floored(series, parts)


def independent_share(residuals: Array) -> float:
    """The effective sample size as a share of the rows, from the residuals' autocorrelation."""
    count = len(residuals)
    spectrum = np.abs(np.fft.rfft(residuals, 2 * count)) ** 2
    covariance = np.fft.irfft(spectrum)[:count]
    if count < 3 or not covariance[0] > 0:
        return 1.0
    # Correlation that chance explains does not count.
    excess = covariance[1:] / covariance[0] - 2 / np.sqrt(count)
    return float(1 / (1 + 2 * excess[: np.argmax(np.append(excess, 0) <= 0)].sum()))


def _fit(errors: Array, sizes: Array, independent: float, robust: bool) -> tuple[float, float]:
    size = _size(sizes)
    if not errors.any():
        return 0.0, 0.0
    knees = _KNEES[1:, None]
    shapes = np.vstack([np.ones(len(sizes)), np.hypot(knees, sizes / size)])
    ratios = np.abs(errors) / shapes
    scales = np.sqrt(np.mean(ratios**2, axis=1))
    misfit = np.zeros(len(shapes))
    if robust:
        # Fast transients leave large differences, so they are given Student's tails.
        medians = np.median(ratios, axis=1) / 0.6745
        scales = np.where(medians > 0, medians, scales)
        misfit = 2.5 * np.log1p((ratios / scales[:, None]) ** 2 / 4).sum(1)
    misfit += np.log(shapes * scales[:, None]).sum(1)
    best = int(np.argmin(misfit * independent + PROPORTIONAL_COST * np.isfinite(_KNEES)))
    return (scales[0], 0.0) if best == 0 else (scales[best] * _KNEES[best], scales[best] / size)


def _size(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2))) if values.any() else 1.0


def _floored(series: Series, parts: list[tuple[float, float]]) -> Noise:
    additive, proportional = np.array(parts).T
    sizes = np.array([_size(c[s]) for c, s in zip(series.measured.T, series.seen.T, strict=True)])
    return Noise(np.hypot(additive, PRECISION * sizes), proportional)
