"""The final fit under a richer view of its errors than a search can afford for every model."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from dolq_engine.inference.accounts import Accounts
from dolq_engine.inference.drifting import drifting
from dolq_engine.inference.filtering import steps
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.inference.population import Population, population
from dolq_engine.inference.scatter import Scatter
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.scoring.adequacy import (
    SMOOTH_ERROR,
    WHITE,
    Calibration,
    explains,
    is_exact,
    is_precise,
    share,
)
from dolq_engine.search.settings import SearchSettings

# With this many values a column, errors that show no correlation have too little to matter.
PLENTY = 100
# Beyond so many steps of the filter, or values, the effective count of observations stands in.
MOST_STEPS, MOST_VALUES = 2500, 10_000
# A population is fitted up to this many entries of the Jacobian.
MOST_ENTRIES = 2e7
# Known SDs are believed unless errors as large as the fit's have a smaller chance than this.
BELIEVED = 1e-3


@dataclass(frozen=True, eq=False)
class Study:
    """The fit to report, and what its intervals rest on.

    `excess` is how many times the known SDs the errors are, if that is beyond chance. If
    `drifting`, the constants were fitted from row to row.
    """

    fit: Fit
    calibration: Calibration
    uncertainty: Uncertainty
    population: Population | None = None
    scatter: Scatter | None = None
    drifting: bool = False
    excess: float | None = None

    @property
    def is_counted(self) -> bool:
        """Whether the chance in counting accounts for the errors, in their size too."""
        return self.scatter is not None and self.scatter.tried[self.scatter.best].counted


def study(
    fit: Fit, calibration: Calibration, fitter: Fitter, settings: SearchSettings, given: bool
) -> Study:
    """`given` says that the model is the user's."""
    entries = len(fit.record.rows) * len(fit.residuals) * len(fit.model.constants)
    if settings.constants != "shared" and entries < MOST_ENTRIES and fit.converged:
        every = tuple(fit.model.constants) if settings.constants else None
        found, weighed = _population(fit, calibration, fitter, settings.knowledge.separate or every)
        if found and found.spreads:
            # Those who ask for separate constants get each experiment's own best fit.
            own = replace(fit, model=found.fit.model) if every else found.fit
            plain = Uncertainty(found.fit, calibration.effective)
            return Study(own, weighed, plain.under(found.posterior, whole=True), found)
        if found:
            fit, calibration = found.fit, weighed.recounted(found.fit)
    is_open = settings.noise != "equal"
    may_drift = given and is_open and not explains(fit) and _is_small(fit)
    if may_drift and (followed := drifting(fit, fitter)):
        uncertainty = followed.plain.under(followed.scatter.posterior(followed.plain))
        return Study(followed.fit, calibration, uncertainty, None, followed.scatter, drifting=True)
    return _scattered(fit, calibration, is_open)


def _population(
    fit: Fit, calibration: Calibration, fitter: Fitter, asked: Collection[str] | None
) -> tuple[Population | None, Calibration]:
    """Subjects' own constants can absorb any form of noise, so the form is chosen anew."""

    def under(own: Calibration, start: Fit) -> tuple[Population | None, Calibration]:
        return population(start, fitter, lambda x: own.weights_on(x.smooth, x), asked), own

    def merit(found: Population | None, own: Calibration) -> float:
        if found is None:
            return -np.inf
        parts = np.count_nonzero(own.noise(found.fit).proportional)
        return own.log_likelihood(found.fit) - found.unlikelihood - found.cost - parts

    first, _ = outcome = under(calibration, fit)
    if first and calibration.kind == "fitted" and calibration.noise(first.fit).proportional.any():
        other = under(replace(calibration, kind="additive"), first.fit)
        return other if merit(*other) > merit(*outcome) else outcome
    return outcome


def _scattered(fit: Fit, calibration: Calibration, is_open: bool) -> Study:
    """With the fit as it is. Unless the noise `is_open`, it is that of the fit's weights."""
    plain, record = Uncertainty(fit, calibration.effective), fit.record
    count, found = len(record.value), Study(fit, calibration, plain)
    freedom = max(count - fit.spent, 1)
    if has_its_deviations(fit):
        return replace(found, uncertainty=plain.under(plain.student(1, np.inf)))
    if np.isfinite(record.sd).all():
        found = replace(found, excess=float(np.sqrt(fit.misfit)))
    if is_precise(fit) and (is_exact(fit) or min(fit.independent) < WHITE):
        # A solver's error is smooth, so it may lie along any constant and does not average out.
        size = np.sqrt(count * (SMOOTH_ERROR * fit.misfit + fit.weights.floor))
        return replace(found, uncertainty=plain.under(plain.student(size, freedom)))
    settled = count > PLENTY * len(record.columns) and share(fit) == 1
    if is_open and fit.converged and _is_small(fit) and not settled:
        accounts = Accounts(fit, calibration.kind != "log")
        if scatter := Scatter.of(accounts, plain, accounts.all()):
            uncertainty = plain.under(scatter.posterior(plain))
            return replace(found, uncertainty=uncertainty, scatter=scatter)
    return found


def has_its_deviations(fit: Fit) -> bool:
    """Whether every SD is known, and the errors are no larger than those allow."""
    count = len(fit.residuals)
    chance = chdtrc(max(count - fit.spent, 1), count * fit.misfit)
    return bool(np.isfinite(fit.record.sd).all() and chance > BELIEVED)


def _is_small(fit: Fit) -> bool:
    count = len(fit.residuals) * max(len(fit.vector) / 10, 1)
    return count <= MOST_VALUES and len(steps(fit.record)[0]) <= MOST_STEPS
