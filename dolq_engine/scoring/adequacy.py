"""What a fit leaves: how much evidence that holds, and whether it is only noise."""

from dataclasses import dataclass, replace

import numpy as np

from dolq_engine.inference.noise import (
    EXACT,
    Kind,
    Noise,
    Weights,
    independent_share,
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


@dataclass(frozen=True, eq=False)
class Calibration:
    """What all fits of one record are measured by, so that their scores compare.

    `effective` observations count as independent, and misfits below `floor` as equal.
    """

    kind: Kind
    weights: Weights
    effective: float
    floor: float

    @staticmethod
    def of(smooth: Smooth, kind: Kind) -> "Calibration":
        """Before any model."""
        record, noise = smooth.record, smooth.noise
        if kind != "fitted":
            expected = np.maximum(smooth.expected, record.value / 2)
            deviations = noise.deviations(record, expected) / (expected if kind == "log" else 1)
            level = np.full_like(noise.additive, np.median(deviations))
            noise = Noise(0 * level, level, log=True) if kind == "log" else Noise(level, 0 * level)
        weights = Weights.of(noise, record, smooth.expected)
        return Calibration(kind, weights, len(record.value), weights.floor)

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

    def reweighed(self, fit: Fit) -> tuple["Calibration", float]:
        """With the noise that the fit's residuals show, and the nats by which that is likelier."""
        weights = Weights.of(self.noise(fit), fit.record, fit.predicted)
        old, new = (
            len(w.value) * np.log(np.mean(w.errors(fit.predicted) ** 2) + w.floor) / 2
            + np.log(w.deviation).sum()
            for w in (self.weights, weights)
        )
        gain = float(old - new) * self.effective / len(weights.value)
        return replace(self, weights=weights, floor=weights.floor), gain

    def recounted(self, fit: Fit) -> "Calibration":
        """With the effective count and the floor that the fit's residuals show."""
        count, independent = len(fit.residuals), share(fit)
        least = len(fit.vector) + LEAST_FREEDOM * len(fit.record.columns)
        smooth = _is_precise(fit) and independent < WHITE
        effective = min(least if smooth else max(independent * count, least), count)
        floor = self.weights.floor + (SMOOTH_ERROR * fit.misfit if smooth else 0)
        if np.allclose((effective, floor), (self.effective, self.floor), 0.02, 0):
            return self
        return replace(self, effective=effective, floor=floor)


def errors(fit: Fit) -> dict[str, float]:
    """Each column's mean squared error over its variance."""
    record, found = fit.record, {}
    for name, own in record.columns.items():
        variance = record.value[own].var()
        error = np.mean((record.value[own] - fit.predicted[own]) ** 2)
        found[name] = float(error / variance) if variance > 0 else 0.0
    return found


def share(fit: Fit) -> float:
    """The residuals' effective share; errors below the precision floor count as independent."""
    columns, floor = (fit.residuals[own] for own in fit.record.columns.values()), fit.weights.floor
    found = sum(len(column) * independent_share(column) for column in columns) / len(fit.residuals)
    return max(found, floor / (floor + fit.misfit))


def is_exact(fit: Fit) -> bool:
    return fit.converged and fit.misfit < EXACT * fit.weights.floor


def is_adequate(fit: Fit) -> bool:
    """Whether what the fit leaves is noise, or too small to matter."""
    return is_noise_limited(fit) or (fit.converged and _is_precise(fit))


def is_noise_limited(fit: Fit) -> bool:
    """Whether the fit leaves plain noise, no larger than the data showed by themselves."""
    record = fit.record
    squares = np.bincount(record.column, (record.value - fit.predicted) ** 2)
    noise = np.bincount(record.column, fit.smooth.noise.deviations(record, fit.predicted) ** 2)
    modest = (squares <= EXCESS * noise).all()
    return bool(modest and fit.converged and not _is_precise(fit) and share(fit) > WHITE)


def explains(fit: Fit) -> bool:
    """Whether the fit accounts for nearly all that varies in the data and is not noise."""
    record = fit.record
    noise = fit.smooth.noise.deviations(record, fit.smooth.expected) ** 2
    for error, own in zip(errors(fit).values(), record.columns.values(), strict=True):
        noise_share = noise[own].mean() / (record.value[own].var() + 1e-300)
        excused = error < UNEXPLAINED + min(2 * noise_share, MOSTLY_NOISE)
        if not (excused or (error < MOSTLY_NOISE + UNEXPLAINED / 2 and is_adequate(fit))):
            return False
    return True


def missed_time_scale(fit: Fit) -> tuple[str, float] | None:
    """A column that the fit does not follow in the first tenth, hundredth, ... of an experiment.

    Also the length of that stretch of time.
    """
    record = fit.record
    noise = fit.smooth.noise.deviations(record, record.value) ** 2
    elapsed = (record.times - record.times[record.firsts][record.experiment])[record.row]
    for name, own in record.columns.items():
        span = elapsed[own].max() / 10
        while (
            span > 0
            and len(np.unique(elapsed[own][early := elapsed[own] < span])) > LEAST_FREEDOM / 2
        ):
            values, predicted = record.value[own][early], fit.predicted[own][early]
            excused = UNEXPLAINED * values.var() + EXCESS**2 * noise[own][early].mean()
            if np.mean((values - predicted) ** 2) > excused + (PRECISE * values.mean()) ** 2:
                return name, float(span)
            span /= 10
    return None


def _is_precise(fit: Fit) -> bool:
    return max(errors(fit).values()) < PRECISE**2
