"""What the data can tell: their noise, how much evidence they hold, and whether a fit will do."""

import numpy as np

from dolq_engine.fitting.noise import (
    EXACT,
    Noise,
    independent_share,
    noise_from_differences,
    noise_from_residuals,
)
from dolq_engine.fitting.series import Series
from dolq_engine.fitting.shooting import Fit, Shooting
from dolq_engine.fitting.smoothing import Path, smooth
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.optimizer import Optimizer

# However smooth the residuals, each state has this many independent values beyond the constants.
LEAST_FREEDOM = 10
# Residuals count as noise above this effective share, and as none below this share of the spread.
WHITE = 0.7
PRECISE = 1e-3
# The noise estimated from differences can be off by this factor in variance.
EXCESS = 3.0
# Tiny but smooth residuals are a solver's or an instrument's error, which extra terms could mimic.
# Misfits up to this many times the closest one then count as about equal.
SMOOTH_ERROR = 10.0
# A model explains a state if, noise apart, it leaves less than this share of its variance.
UNEXPLAINED = 0.1
# Data that are noisier than this, as a share of their variance, support no model.
MOSTLY_NOISE = 0.7


class Yardstick:
    """`effective` is how many of the measurements count as independent, `share` the same as a
    share, and `floor` the misfit below which differences mean nothing."""

    def __init__(
        self, series: Series, optimizer: Optimizer, context: Context, equal_noise: bool
    ) -> None:
        self.series, self._equal_noise = series, equal_noise
        self.first_noise = noise_from_differences(series)
        self.smooth = smooth(series, self.first_noise)
        noise = self._allowed(self.first_noise)
        self.shooting = Shooting(series, noise, self.smooth, optimizer, context)
        self.effective, self.share = float(self.shooting.count), 1.0
        self.floor = self.shooting.floor

    def adopt(self, path: Path) -> None:
        """Take the sizes of the unmeasured states from `path`."""
        old = self.shooting
        self.shooting = Shooting(self.series, old.noise, path, old.optimizer, old.context)

    def noise_of(self, fit: Fit) -> Noise:
        return self._allowed(noise_from_residuals(self.series, fit.path.rows, self.share))

    def errors(self, fit: Fit) -> dict[str, float]:
        """Each measured state's mean squared error over its variance."""
        errors = {}
        for k, state in enumerate(fit.candidate.states):
            data = self.series.measured[self.series.seen[:, k], k]
            if data.size:
                error = np.mean((data - fit.path.rows[self.series.seen[:, k], k]) ** 2)
                errors[state] = float(error / data.var()) if data.var() > 0 else 0.0
        return errors

    def is_exact(self, fit: Fit) -> bool:
        return fit.converged and fit.misfit < EXACT * self.shooting.floor

    def is_adequate(self, fit: Fit) -> bool:
        """Whether what the fit leaves is noise, or too small to matter."""
        return self.is_noise_limited(fit) or (fit.converged and self._is_precise(fit))

    def is_noise_limited(self, fit: Fit) -> bool:
        """Whether the fit leaves plain noise, no larger than the data showed by themselves."""
        seen, variance = self.series.seen, self.first_noise.variance(fit.path.rows)
        errors = np.where(seen, self.series.measured - fit.path.rows, 0)
        modest = ((errors**2).sum(0) <= EXCESS * (variance * seen).sum(0)).all()
        return bool(
            modest and fit.converged and self._share(fit) > WHITE and not self._is_precise(fit)
        )

    def _is_precise(self, fit: Fit) -> bool:
        return max(self.errors(fit).values()) < PRECISE**2

    def explains(self, fit: Fit) -> bool:
        """Whether the fit accounts for nearly all that varies in the data and is not noise."""
        noise = self.first_noise.variance(self.smooth.rows)
        for state, error in self.errors(fit).items():
            k = fit.candidate.states.index(state)
            seen = self.series.seen[:, k]
            noise_share = noise[seen, k].mean() / (self.series.measured[seen, k].var() + 1e-300)
            excused = error < UNEXPLAINED + min(2 * noise_share, MOSTLY_NOISE)
            if not (excused or (error < MOSTLY_NOISE + UNEXPLAINED / 2 and self.is_adequate(fit))):
                return False
        return True

    def _weigh_evidence(self, fit: Fit) -> bool:
        """Take the effective sample size and the floor from `fit`; say whether they changed."""
        count = self.shooting.count
        self.share = self._share(fit)
        least = len(fit.solution) + LEAST_FREEDOM * int(self.series.is_measured.sum())
        smooth = self._is_precise(fit) and self.share < WHITE
        effective = min(least if smooth else max(self.share * count, least), count)
        floor = self.shooting.floor + (SMOOTH_ERROR * fit.misfit if smooth else 0)
        if changed := not np.allclose((effective, floor), (self.effective, self.floor), 0.02, 0):
            self.effective, self.floor = effective, floor
        return changed

    def _share(self, fit: Fit) -> float:
        """The residuals' effective share; errors below the precision floor count as independent."""
        scaled = (self.series.measured - fit.path.rows) / np.sqrt(self.shooting.variance)
        columns = [column[seen] for column, seen in zip(scaled.T, self.series.seen.T, strict=True)]
        share = sum(len(c) * independent_share(c) for c in columns if len(c)) / self.shooting.count
        return float(max(share, self.shooting.floor / (self.shooting.floor + fit.misfit)))

    def _surprise(self, shooting: Shooting, fit: Fit) -> float:
        """The residuals' negative log-likelihood under a noise model, at its best overall scale."""
        variance = shooting.variance[self.series.seen]
        misfit = np.mean((self.series.measured - fit.path.rows)[self.series.seen] ** 2 / variance)
        return float(len(variance) * np.log(misfit + shooting.floor) + np.log(variance).sum()) / 2

    def _allowed(self, noise: Noise) -> Noise:
        if not self._equal_noise:
            return noise
        level = np.sqrt(noise.variance(self.smooth.rows)[self.series.seen].mean())
        return Noise(np.full_like(noise.additive, level), np.zeros_like(noise.additive))
