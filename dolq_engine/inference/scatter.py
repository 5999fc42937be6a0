"""Where a fit's errors come from, by the evidence, and what that means for its constants.

Few rows cannot settle whether errors are independent, so no source is picked: the intervals
hold under each that is plausible. The likelihood is the restricted one, with the constants, the
starts and the size of the noise integrated out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, softmax

from dolq_engine.arrays import Array, triangle_of
from dolq_engine.inference.accounts import Account, Accounts, Source
from dolq_engine.inference.filtering import DIFFUSE, Filtered, filtered
from dolq_engine.inference.prediction import Scores, r_squared
from dolq_engine.inference.uncertainty import Posterior, Uncertainty

# Before the data, the logarithm of the noise's size lies anywhere in a range this wide.
SIZE_RANGE = 6.0
# Occam's window: a source that is this many times less likely than another has no say.
WINDOW = 5.0


@dataclass(frozen=True, eq=False)
class Scatter:
    """For each of the `tried` accounts: its probability, and the noise's size under it.

    `steps` lead from the fit to the best constants, along the directions of an `Uncertainty`.
    `roots` are those of their covariances, if the noise had the size 1.
    """

    accounts: Accounts
    tried: list[Account]
    chances: Array
    scales: Array
    freedom: Array
    steps: Array
    roots: Array
    filtered: Filtered

    @staticmethod
    def of(accounts: Accounts, plain: Uncertainty, odds: dict[Account, float]) -> Scatter | None:
        """None if no account can be worked out."""
        fit, tried = accounts.fit, list(odds)
        series = np.column_stack([plain.basis, fit.residuals])
        found = filtered(fit.tangent, series, accounts.variances(tried))
        whitened = found.innovations / np.sqrt(found.variances)[..., None]
        measured, size = fit.record.side == 0, plain.basis.shape[1]
        freedom = measured.sum() - size - fit.tangent.smoother.starts
        sound = np.isfinite(whitened).all((1, 2))
        if freedom < 1 or not sound.any():
            return None
        whitened[~sound] = series
        triangles = triangle_of(whitened)
        roots = np.linalg.pinv(triangles[:, :size, :size], 0)
        steps = -(roots @ triangles[:, :size, size:])[..., 0]
        errors = whitened[..., size] + (whitened[..., :size] @ steps[..., None])[..., 0]
        squares = np.sum(errors[:, measured] ** 2, axis=1) + 1e-300
        counted = np.array([account.counted for account in tried])
        fitting = np.where(
            counted,
            -squares / 2 - freedom / 2 * np.log(2),
            gammaln(freedom / 2) - freedom / 2 * np.log(squares) - np.log(2 * SIZE_RANGE),
        )
        volumes = np.log(np.abs(triangles.diagonal(axis1=1, axis2=2)[:, :size])).sum(1)
        evidence = fitting - volumes - np.log(found.variances).sum(1) / 2
        evidence = np.where(sound & np.isfinite(evidence), evidence, -np.inf)
        if np.isinf(evidence).all():
            return None
        chances = softmax(evidence + np.log(list(odds.values())))
        scales = np.where(counted, 1, np.sqrt(squares / freedom))
        known = np.where(counted, np.inf, freedom)
        return Scatter(accounts, tried, chances, scales, known, steps, roots.swapaxes(1, 2), found)

    @cached_property
    def sources(self) -> dict[Source, float]:
        """The probability of each source, the likeliest first."""
        sums: dict[Source, float] = {}
        for account, chance in zip(self.tried, self.chances.tolist(), strict=True):
            sums[account.source] = sums.get(account.source, 0) + chance
        return dict(sorted(sums.items(), key=lambda pair: -pair[1]))

    @property
    def source(self) -> Source:
        return next(iter(self.sources))

    @cached_property
    def best(self) -> int:
        """The place of the likeliest account from the likeliest source."""
        own = [account.source == self.source for account in self.tried]
        return int(np.argmax(self.chances * own))

    @property
    def innovations(self) -> Array:
        """Under the best account: each observation's error when predicted from those before it."""
        return np.asarray(
            self.filtered.innovations[self.best] @ np.append(self.steps[self.best], 1)
        )

    def log_likelihood(self) -> float:
        """Under the best account. A value that only fixes a free start has the usual width."""
        fit, variances = self.accounts.fit, self.filtered.variances[self.best]
        usual = np.median(variances)
        variances = np.where(variances > np.sqrt(DIFFUSE) * usual, usual, variances)
        squares = np.mean(self.innovations**2 / self.filtered.variances[self.best])
        widths = 2 * np.pi * np.e * squares * variances / fit.weights.slopes(fit.predicted) ** 2
        return float(-np.log(widths[fit.record.side == 0]).sum() / 2)

    def r2_ahead(self) -> Scores:
        """Of predicting each row from those before it."""
        fit, record = self.accounts.fit, self.accounts.fit.record
        predicted = record.value + self.innovations / fit.weights.slopes(fit.predicted)
        later = record.row > record.firsts[record.experiment[record.row]]
        return r_squared(record, predicted, np.flatnonzero(later & (record.side == 0)))

    def posterior(self, plain: Uncertainty) -> Posterior:
        likely = {x for x, p in self.sources.items() if WINDOW * p > self.sources[self.source]}
        kept = (self.chances > 1e-4) & [account.source in likely for account in self.tried]
        roots = self.scales[kept, None, None] * self.roots[kept] @ plain.loadings
        chances = self.chances[kept] / self.chances[kept].sum()
        sources = np.array([account.source for account in self.tried])[kept]
        shifts = self.steps[kept] @ plain.loadings
        return Posterior(chances, shifts, roots, self.freedom[kept, None], sources)
