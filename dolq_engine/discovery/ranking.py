"""The candidates fitted so far, in order, and the noise model under which they compare."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.prior import Prior
from dolq_engine.discovery.score import Score, score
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
from dolq_engine.model.systems import Candidate
from dolq_engine.roles.context import Context
from dolq_engine.roles.feedback import Scored
from dolq_engine.roles.optimizer import Optimizer

# However smooth the residuals, each state has this many independent values beyond the constants.
LEAST_FREEDOM = 10
# A new noise model is adopted if it explains the residuals this much better, in nats.
RECALIBRATION = 4.0
# After that, fits within this many nats of the best are fitted again, up to `KEPT` of them.
KEPT_MARGIN = 12.0
KEPT = 6
# A fit is abandoned once its misfit alone puts it this many nats behind the best's whole score.
HOPELESS = 15.0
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


@dataclass(eq=False)
class Entry:
    fit: Fit
    score: Score

    @property
    def candidate(self) -> Candidate:
        return self.fit.candidate


class Ranking:
    """The closest fit so far sets the noise model and the effective sample size for all.

    `shift` is what the evaluators add to a candidate's score: infinite if they forbid it.
    """

    def __init__(
        self,
        series: Series,
        prior: Prior,
        optimizer: Optimizer,
        context: Context,
        equal_noise: bool = False,
        shift: Callable[[Candidate], float] = lambda candidate: 0.0,
    ) -> None:
        self.series, self.prior, self._shift, self._equal_noise = series, prior, shift, equal_noise
        self.first_noise = noise_from_differences(series)
        self.smooth = smooth(series, self.first_noise)
        noise = self._allowed(self.first_noise)
        self.shooting = Shooting(series, noise, self.smooth, optimizer, context)
        self.effective, self.share = float(self.shooting.count), 1.0
        self.floor = self.shooting.floor
        self._entries: dict[Hashable, Entry] = {}
        self._failures: Counter[Hashable] = Counter()

    def has_tried(self, candidate: Candidate, separate: bool = False) -> bool:
        """A fit that failed from one start gets one more chance."""
        key = (candidate.structure, separate)
        return key in self._entries or self._failures[key] > 1

    def add(
        self,
        candidate: Candidate,
        rows: Array,
        values: Array | None = None,
        separate: Collection[str] | None = None,
    ) -> Entry | None:
        """Fit a candidate from the states `rows`, and rank it."""
        best = self.best
        bar = np.inf
        if best is not None:
            own = (
                best.score.structure + best.score.constants - self.prior.structure(candidate.terms)
            )
            allowance = 2 * (max(own, 0) + HOPELESS) / self.effective
            bar = (best.fit.misfit + self.floor) * np.exp(min(allowance, 50))
        fit = self.shooting.fit(candidate, rows, values, separate, lambda level: level > bar)
        key = (candidate.structure, values is not None and len(values) > 1)
        if fit is None or not np.isfinite((entry := self.entry(fit)).score.total):
            self._failures[key] += 1
            return None
        if key not in self._entries or entry.score.total < self._entries[key].score.total:
            self._entries[key] = entry
        return entry

    def entry(self, fit: Fit) -> Entry:
        return Entry(fit, self._score(fit))

    def total(self, entry: Entry) -> float:
        return entry.score.total + self._shift(entry.candidate)

    @property
    def ranked(self) -> list[Entry]:
        totals = {entry: self.total(entry) for entry in self._entries.values()}
        return sorted((e for e in totals if np.isfinite(totals[e])), key=totals.__getitem__)

    @property
    def best(self) -> Entry | None:
        return next(iter(self.ranked), None)

    def reported(self, entry: Entry) -> float:
        """The entry's score on a scale that holds between runs on the same data.

        There the best fit pays the whole negative log-likelihood of its residuals.
        """
        best = self.best or entry
        noise = self._allowed(noise_from_residuals(self.series, best.fit.path.rows, self.share))
        variance = noise.variance(best.fit.path.rows)[self.series.seen]
        errors = (self.series.measured - best.fit.path.rows)[self.series.seen]
        surprise = np.sum(np.log(2 * np.pi * variance) + errors**2 / variance) / 2
        return float(self.total(entry) - best.score.misfit + surprise)

    def adopt(self, path: Path) -> None:
        """Take the sizes of the unmeasured states from `path`."""
        old = self.shooting
        self.shooting = Shooting(self.series, old.noise, path, old.optimizer, old.context)

    def calibrate(self) -> None:
        """Learn the noise from the closest fit, and bring the scores up to date."""
        if (closest := self._closest()) is None:
            return
        self._weigh_evidence(closest.fit)
        old, path = self.shooting, closest.fit.path
        noise = self._allowed(noise_from_residuals(self.series, path.rows, self.share))
        new = Shooting(self.series, noise, path, old.optimizer, old.context)
        gain = self._surprise(old, closest.fit) - self._surprise(new, closest.fit)
        if gain * self.effective / old.count < RECALIBRATION:
            return
        ranked = self.ranked
        close = [e for e in ranked[:KEPT] if self.total(e) < self.total(ranked[0]) + KEPT_MARGIN]
        before = self._entries
        self.floor = new.floor
        self.shooting, self._entries = new, {}
        for entry in dict.fromkeys([*close, closest]):
            self.add(entry.candidate, entry.fit.path.rows, entry.fit.values, entry.fit.separate)
        if (closest := self._closest()) is None:
            self.shooting, self._entries = old, before
        else:
            self._weigh_evidence(closest.fit)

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
            if error > UNEXPLAINED + min(2 * noise_share, 0.7) and not (
                error < 0.75 and self.is_adequate(fit)
            ):
                return False
        return True

    def scored(self, entry: Entry) -> Scored:
        fit = entry.fit
        impacts = fit.problem.impacts(fit.solution, self.shooting.floor * self.shooting.count)
        return Scored(fit.candidate, self.reported(entry), self.errors(fit), impacts)

    def _closest(self) -> Entry | None:
        """The closest fit, with a little regard for its size so that noise is not fitted."""
        count, floor = self.shooting.count, self.shooting.floor

        def distance(entry: Entry) -> float:
            spent = len(entry.fit.solution) + len(entry.candidate.states)
            unsettled = 2.0 * (not entry.fit.converged)
            return float(
                np.log(entry.fit.misfit + floor) + 4 * spent / max(count - spent, 1) + unsettled
            )

        return min(self.ranked, key=distance, default=None)

    def _weigh_evidence(self, fit: Fit) -> None:
        count = self.shooting.count
        self.share = self._share(fit)
        least = len(fit.solution) + LEAST_FREEDOM * int(self.series.is_measured.sum())
        smooth = self._is_precise(fit) and self.share < WHITE
        effective = min(least if smooth else max(self.share * count, least), count)
        floor = self.shooting.floor + (SMOOTH_ERROR * fit.misfit if smooth else 0)
        if not np.allclose((effective, floor), (self.effective, self.floor), 0.02, 0):
            self.effective, self.floor = effective, floor
            for entry in self._entries.values():
                entry.score = self._score(entry.fit)

    def _share(self, fit: Fit) -> float:
        """The residuals' effective share; errors below the precision floor count as independent."""
        scaled = (self.series.measured - fit.path.rows) / np.sqrt(self.shooting.variance)
        columns = [column[seen] for column, seen in zip(scaled.T, self.series.seen.T, strict=True)]
        share = sum(len(c) * independent_share(c) for c in columns if len(c)) / self.shooting.count
        return float(max(share, self.shooting.floor / (self.shooting.floor + fit.misfit)))

    def _score(self, fit: Fit) -> Score:
        return score(fit, self.prior, self.effective, self.series.seen.sum(0), self.floor)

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
