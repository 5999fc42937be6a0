"""The noise model, and the weights that it gives the observations."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import log_ndtr

from dolq_engine.arrays import Array
from dolq_engine.inference.differences import differences, evened, stencils
from dolq_engine.inference.record import Record

Kind = Literal["fitted", "additive", "equal", "log", "counts"]

# No data are taken to be more precise than this, relative to a column's size.
PRECISION = 1e-7
# A fit is exact if its squared error is within this factor of that precision's.
EXACT = 30.0
# The additive part over the proportional part at a column's typical size.
_KNEES = np.array([np.inf, 1, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-5])
# Below this share of the measurement a logarithm goes on straight, so that it stays defined.
_STRAIGHT = 1e-5
# Where hardly any are expected, a count still has the variance of this many.
FEWEST = 0.1
# The noise and what it implies of censored values are adjusted to each other this often.
_IMPUTATIONS = 8


@dataclass(frozen=True, eq=False)
class Noise:
    """For each column, an additive part and a part proportional to the value.

    If `log`, the proportional part is the standard deviation of the value's logarithm. If
    `counts`, it goes with the root of the value, and is 1 for Poisson's noise.
    """

    additive: Array
    proportional: Array
    log: bool = False
    counts: bool = False

    def deviations(self, record: Record, expected: Array) -> Array:
        """The standard deviation of each observation. One that is known is in the data's units."""
        sizes = np.sqrt(np.maximum(expected, FEWEST)) if self.counts else expected
        parts = self.additive[record.column], self.proportional[record.column] * sizes
        known = record.sd * expected / record.value if self.log else record.sd
        return np.where(np.isnan(known), np.hypot(*parts), known)


@dataclass(frozen=True, eq=False)
class Weights:
    """Turns predictions of the observed `value`s into errors of unit variance.

    `floor` is the mean squared error that the limit of precision gives, and `floors` each column's.
    `relative` is the least noise of any column as a share of its size. The square of a censored
    value's error is minus twice the logarithm of the chance to lie on its `side`. That takes the
    size of the noise, so `tentative` weights only count a prediction on the wrong side as a miss.
    """

    value: Array
    deviation: Array
    log: bool
    floor: float
    floors: Array
    relative: float
    side: Array
    tentative: bool = False

    @staticmethod
    def of(noise: Noise, record: Record, expected: Array) -> Weights:
        scales = np.ones_like(expected) if noise.log else expected
        deviation = noise.deviations(record, scales)
        shares = deviation / (1 if noise.log else _sizes(record)[record.column])
        relative = min(_size(shares[own]) for own in record.columns.values())
        least = (PRECISION / shares) ** 2
        floors = np.array([least[own].mean() for own in record.columns.values()])
        floor = float(least.mean())
        return Weights(record.value, deviation, noise.log, floor, floors, relative, record.side)

    def errors(self, predicted: Array) -> Array:
        errors = _errors(self.value, predicted, self.log) / self.deviation
        if (at := np.flatnonzero(self.side)).size:
            beyond = self.side[at] * errors[at]
            misses = np.maximum(-beyond, 0) if self.tentative else np.sqrt(-2 * log_ndtr(beyond))
            errors[at] = -self.side[at] * misses
        return errors

    def slopes(self, predicted: Array) -> Array:
        """The derivative of each error by its prediction."""
        scale = np.maximum(predicted, _STRAIGHT * self.value) if self.log else 1
        slopes = np.asarray(1 / (self.deviation * scale))
        if (at := np.flatnonzero(self.side)).size:
            beyond = (self.side * _errors(self.value, predicted, self.log) / self.deviation)[at]
            soft = _hazard(beyond) / np.sqrt(1e-300 - 2 * log_ndtr(beyond))
            slopes[at] *= np.maximum(beyond < 0 if self.tentative else soft, _STRAIGHT)
        return slopes

    def log_likelihood(self, predicted: Array) -> float:
        """The density is that of the values themselves, so that kinds of noise can be compared."""
        widths = np.sqrt(2 * np.pi) * self.deviation * (self.value if self.log else 1)
        return float(-np.sum(self.errors(predicted) ** 2 / 2 + np.log(widths) * (self.side == 0)))


def noise_from_differences(record: Record) -> Noise:
    """A first estimate that needs no model. Coarse sampling makes it too large."""
    parts = np.zeros((len(record.data.states), 2))
    for name, own in record.columns.items():
        runs = [run[record.side[run] == 0] for run in record.series(name)]
        runs = [run[np.diff(record.row[run], prepend=-1) > 0] for run in runs]
        estimates = []
        for order in (2, 3, 6):
            usable = [run for run in runs if len(run) > order]
            if sum(len(run) - order for run in usable) >= 2 * order:
                pairs = [
                    (stencils(evened(record.times[record.row[r]])[0], order), record.value[r])
                    for r in usable
                ]
                errors = np.concatenate([differences(w, values) for w, values in pairs])
                sizes = np.concatenate([differences(w**2, values**2) for w, values in pairs])
                estimates.append(_fit(errors, np.sqrt(sizes), 1 / order, robust=True))
        size, guess = _size(record.value[own]), (record.value[own].std() / 10, 0.0)
        least = min(estimates, key=lambda e: np.hypot(e[0], e[1] * size), default=guess)
        parts[record.column[own.start]] = least
    return Noise(np.hypot(parts[:, 0], PRECISION * _sizes(record)), parts[:, 1])


def noise_from_residuals(record: Record, predicted: Array, kind: Kind, share: float) -> Noise:
    """The likeliest noise of its kind. `share` of the residuals count as independent."""
    errors, limits = _errors(record.value, predicted, kind == "log"), record.side != 0
    noise = _likeliest(record, errors * (record.side * errors <= 0), predicted, kind, share)
    for _ in range(_IMPUTATIONS if limits.any() else 0):  # expectation and maximisation
        deviation = noise.deviations(record, np.ones_like(errors) if noise.log else predicted)
        beyond = record.side * errors / deviation
        expected = deviation * np.sqrt(1 - beyond * _hazard(beyond))
        noise = _likeliest(record, np.where(limits, expected, errors), predicted, kind, share)
    return noise


def _hazard(beyond: Array) -> Array:
    """The normal density over the normal distribution function."""
    # Far in the tail the two logarithms cancel, and the limit is the better value.
    near = np.exp(-(beyond**2) / 2 - log_ndtr(beyond)) / np.sqrt(2 * np.pi)
    return np.where(beyond < -1e3, -beyond, near)


def _likeliest(record: Record, errors: Array, predicted: Array, kind: Kind, share: float) -> Noise:
    known = record.sd / record.value if kind == "log" else record.sd
    errors = np.where(np.isnan(known), errors, known)
    if kind == "counts":
        errors = errors / np.sqrt(np.maximum(predicted, FEWEST))
    parts, unknown = np.zeros((len(record.data.states), 2)), np.isnan(record.sd)
    for whole in record.columns.values():
        own = np.arange(whole.start, whole.stop)
        own = own[unknown[own]] if unknown[own].any() else own
        pool = errors[unknown | ~unknown.any()] if kind == "equal" else errors[own]
        found = _fit(errors[own], predicted[own], share, robust=False) if kind == "fitted" else None
        parts[record.column[whole.start]] = found or (np.sqrt(np.mean(pool**2)), 0)
    if kind == "log":
        return Noise(parts[:, 1], np.hypot(parts[:, 0], PRECISION), log=True)
    if kind == "counts":
        return Noise(PRECISION * _sizes(record), parts[:, 0], counts=True)
    sizes = _sizes(record).max() if kind == "equal" else _sizes(record)
    return Noise(np.hypot(parts[:, 0], PRECISION * sizes), parts[:, 1])


def are_counts(record: Record) -> bool:
    """Whether all values are whole numbers, none below zero."""
    return bool(record.value.min() >= 0 and not (record.value % 1).any())


def independent_share(residuals: Array) -> float:
    """The effective sample size as a share of the count, from the residuals' autocorrelation."""
    count = len(residuals)
    spectrum = np.abs(np.fft.rfft(residuals, 2 * count)) ** 2
    covariance = np.fft.irfft(spectrum)[:count]
    if count < 3 or not covariance[0] > 0:
        return 1.0
    # Correlation that chance explains does not count.
    excess = covariance[1:] / covariance[0] - 2 / np.sqrt(count)
    return float(1 / (1 + 2 * excess[: np.argmax(np.append(excess, 0) <= 0)].sum()))


def _errors(value: Array, predicted: Array, log: bool) -> Array:
    if not log:
        return np.asarray(predicted - value)
    ratios = predicted / value
    return np.asarray(np.log(np.maximum(ratios, _STRAIGHT)) + np.minimum(ratios / _STRAIGHT - 1, 0))


def _fit(errors: Array, sizes: Array, share: float, robust: bool) -> tuple[float, float]:
    size = _size(sizes)
    if not errors.any():
        return 0.0, 0.0
    kneed = np.hypot(_KNEES[1:, None], sizes / size)
    shapes = np.vstack([np.ones(len(sizes)), kneed])
    ratios = np.abs(errors) / shapes
    scales = np.sqrt(np.mean(ratios**2, axis=1))
    misfit = np.zeros(len(shapes))
    if robust:
        # Fast transients leave large differences, so they are given Student's tails.
        medians = np.median(ratios, axis=1) / 0.6745
        scales = np.where(medians > 0, medians, scales)
        misfit = 2.5 * np.log1p((ratios / scales[:, None]) ** 2 / 4).sum(1)
    misfit += np.log(shapes * scales[:, None]).sum(1)
    # A proportional part is one more constant, which Akaike's criterion charges one nat.
    best = int(np.argmin(misfit * share + np.isfinite(_KNEES)))
    return (scales[0], 0.0) if best == 0 else (scales[best] * _KNEES[best], scales[best] / size)


def _size(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2))) if values.any() else 1.0


def _sizes(record: Record) -> Array:
    own = (record.columns.get(name, slice(0)) for name in record.data.state_names)
    return np.array([_size(record.value[observations]) for observations in own])
