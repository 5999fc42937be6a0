"""What a fit leaves: how much evidence that holds, and whether it is only noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.noise import (
    EXACT,
    Kind,
    Noise,
    Weights,
    noise_from_residuals,
)
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.smoothing import Smooth

# However smooth the residuals, each column has this many independent values beyond the constants.
LEAST_FREEDOM = 10
# Residuals count as noise above this effective share, and as none below this share of the spread.
WHITE = 0.7
PRECISE = 1e-3
# The noise estimated from differences can be off by this factor in variance.
EXCESS = 3.0
# Tiny but smooth residuals are a solver's or an instrument's error, which extra terms could mimic.
# Misfits up to this many times the closest one then count as about equal.
SMOOTH_ERROR = 10.0
# A model explains a column if, noise apart, it leaves less than this share of its variance.
UNEXPLAINED = 0.1
# Data that are noisier than this, as a share of their variance, support no model.
MOSTLY_NOISE = 0.7
# Each constant needs this many measurements before the data can be said to determine a model.
MEASUREMENTS_A_CONSTANT = 5


@dataclass(frozen=True, eq=False)
class Calibration:
    """What all fits of one record are measured by, so that their scores compare.

    So many of each column's observations count as independent as `counts` says, and its misfits
    below `floors` as equal.
    """

    kind: Kind
    weights: Weights
    counts: Array
    floors: Array

    @staticmethod
    def of(smooth: Smooth, kind: Kind) -> Calibration:
        """Before any model."""
        record, noise = smooth.record, smooth.noise
        if kind == "counts":
            noise = Noise(0 * noise.additive, np.ones_like(noise.additive), counts=True)
        elif kind != "fitted":
            expected = np.maximum(smooth.expected, record.value / 2)
            deviations = noise.deviations(record, expected) / (expected if kind == "log" else 1)
            level = np.full_like(noise.additive, np.median(deviations))
            noise = Noise(0 * level, level, log=True) if kind == "log" else Noise(level, 0 * level)
        weights = replace(Weights.of(noise, record, smooth.expected), tentative=True)
        counts = np.array([own.stop - own.start for own in record.columns.values()])
        return Calibration(kind, weights, counts, weights.floors)

    @property
    def effective(self) -> float:
        return float(self.counts.sum())

    @property
    def floor(self) -> float:
        return float(self.floors.mean())

    @property
    def pooled(self) -> bool:
        """Whether all columns have one scale of noise."""
        return self.kind == "equal"

    def noise(self, fit: Fit) -> Noise:
        return noise_from_residuals(fit.record, fit.predicted, self.kind, share(fit))

    def weights_on(self, smooth: Smooth, fit: Fit) -> Weights:
        """For other observations of the same columns, under the noise that the fit shows."""
        return Weights.of(self.noise(fit), smooth.record, smooth.expected)

    def log_likelihood(self, fit: Fit) -> float:
        """Under the noise of this kind that suits the fit best."""
        return Weights.of(self.noise(fit), fit.record, fit.predicted).log_likelihood(fit.predicted)

    def reweighed(self, fit: Fit) -> tuple[Calibration, float]:
        """With the noise that the fit's residuals show, and the nats by which that is likelier."""
        weights = Weights.of(self.noise(fit), fit.record, fit.predicted)
        old, new = (
            np.sum(w.side == 0) * np.log(np.mean(w.errors(fit.predicted) ** 2) + w.floor) / 2
            + np.log(w.deviation[w.side == 0]).sum()
            for w in (self.weights, weights)
        )
        gain = float(old - new) * self.effective / len(weights.value)
        return replace(self, weights=weights, floors=weights.floors), gain

    def recounted(self, fit: Fit) -> Calibration:
        """With the effective count and the floor that the fit's residuals show."""
        sizes, shares = _independent(fit)
        least = LEAST_FREEDOM + len(fit.vector) / len(sizes)
        smooth = is_precise(fit) & (shares < WHITE)
        independent = np.where(smooth, 0, shares) * sizes
        counts = independent.clip(least, sizes)
        floors = self.weights.floors + smooth * SMOOTH_ERROR * fit.misfits
        if np.allclose((counts, floors), (self.counts, self.floors), 0.02, 0):
            return self
        return replace(self, counts=counts, floors=floors)


def errors(fit: Fit) -> dict[str, float]:
    """Each column's mean squared error over its variance."""
    record, found = fit.record, {}
    for name, own in record.columns.items():
        variance = record.value[own].var()
        error = np.mean(record.misses(fit.predicted)[own] ** 2)
        found[name] = float(error / variance) if variance > 0 else 0.0
    return found


def share(fit: Fit) -> float:
    """The share of the residuals that count as independent."""
    sizes, shares = _independent(fit)
    return float(sizes @ shares / sizes.sum())


def _independent(fit: Fit) -> tuple[Array, Array]:
    """Each column's count and effective share. Errors below the precision floor are independent."""
    least = fit.weights.floors / (fit.weights.floors + fit.misfits)
    sizes = [own.stop - own.start for own in fit.record.columns.values()]
    return np.array(sizes), np.maximum(fit.independent, least)


def is_exact(fit: Fit) -> bool:
    return fit.converged and bool((fit.misfits < EXACT * fit.weights.floors).all())


def is_adequate(fit: Fit) -> bool:
    """Whether what the fit leaves is noise, or too small to matter."""
    return is_noise_limited(fit) or (fit.converged and is_precise(fit))


def is_established(fit: Fit) -> bool:
    """Whether the fit is adequate, on so many measurements that this is no accident."""
    enough = len(fit.residuals) >= MEASUREMENTS_A_CONSTANT * fit.spent
    return is_exact(fit) or (enough and is_adequate(fit))


def is_noise_limited(fit: Fit) -> bool:
    """Whether the fit leaves plain noise, no larger than the data showed by themselves."""
    modest = all(error <= EXCESS * noise for error, noise in _shares(fit, fit.predicted))
    return modest and fit.converged and not is_precise(fit) and share(fit) > WHITE


def explains(fit: Fit) -> bool:
    """Whether the fit accounts for nearly all that varies in the data and is not noise."""
    return all(
        error < UNEXPLAINED + min(2 * noise, MOSTLY_NOISE)
        or (error < MOSTLY_NOISE + UNEXPLAINED / 2 and is_adequate(fit))
        for error, noise in _shares(fit, fit.smooth.expected)
    )


def _shares(fit: Fit, expected: Array) -> Iterator[tuple[float, float]]:
    """The shares of each column's variance that the fit leaves, and that look like noise."""
    record = fit.record
    values, misses = record.value, record.misses(fit.predicted)
    noise = fit.smooth.noise.deviations(record, expected)
    if fit.weights.log:
        misses = fit.residuals * fit.weights.deviation
        values, noise = np.log(values), np.minimum(noise / values, 1)
    for own in record.columns.values():
        variance = values[own].var() or np.inf
        yield np.mean(misses[own] ** 2) / variance, np.mean(noise[own] ** 2) / variance


def missed_time_scale(fit: Fit) -> tuple[str, float] | None:
    """A column that the fit does not follow in the first tenth, hundredth, ... of an experiment.

    Also the length of that stretch of time.
    """
    record = fit.record
    noise = fit.smooth.noise.deviations(record, record.value) ** 2
    if is_noise_limited(fit):
        noise = np.maximum(noise, fit.weights.slopes(fit.predicted) ** -2)
    elapsed = (record.times - record.times[record.firsts][record.experiment])[record.row]
    for name, own in record.columns.items():
        span = elapsed[own].max() / 10
        while (
            span > 0
            and len(np.unique(elapsed[own][early := elapsed[own] < span])) > LEAST_FREEDOM / 2
        ):
            values, misses = record.value[own][early], record.misses(fit.predicted)[own][early]
            excused = UNEXPLAINED * values.var() + EXCESS**2 * noise[own][early].mean()
            if np.mean(misses**2) > excused + (PRECISE * values.mean()) ** 2:
                return name, float(span)
            span /= 10
    return None


def is_precise(fit: Fit) -> bool:
    return max(errors(fit).values()) < PRECISE**2
