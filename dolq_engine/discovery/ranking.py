"""The candidates fitted so far, in order, and kept comparable as the noise model improves."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.prior import Prior
from dolq_engine.discovery.score import Score, score
from dolq_engine.discovery.yardstick import Yardstick
from dolq_engine.fitting.series import Series
from dolq_engine.fitting.shooting import Fit, Shooting
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.feedback import Scored
from dolq_engine.plugin.roles.optimizer import Optimizer

# A new noise model is adopted if it explains the residuals this much better, in nats.
RECALIBRATION = 4.0
# After that, fits within this many nats of the best are fitted again, up to `KEPT` of them.
KEPT_MARGIN = 12.0
KEPT = 6
# A fit is abandoned once its misfit alone puts it this many nats behind the best's whole score.
HOPELESS = 15.0
# In choosing the closest fit, the log of its misfit is raised by this for its share of constants
# among the measurements, and by this if it has not converged.
SIZE_ALLOWANCE, UNSETTLED = 4.0, 2.0


@dataclass(eq=False)
class Entry:
    fit: Fit
    score: Score

    @property
    def candidate(self) -> Candidate:
        return self.fit.candidate


class Ranking(Yardstick):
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
        super().__init__(series, optimizer, context, equal_noise)
        self.prior, self._shift = prior, shift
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
        noise = self.noise_of(best.fit)
        variance = noise.variance(best.fit.path.rows)[self.series.seen]
        errors = (self.series.measured - best.fit.path.rows)[self.series.seen]
        surprise = np.sum(np.log(2 * np.pi * variance) + errors**2 / variance) / 2
        return float(self.total(entry) - best.score.misfit + surprise)

    def calibrate(self) -> None:
        """Learn the noise from the closest fit, and bring the scores up to date."""
        if (closest := self._closest()) is None:
            return
        self._rescore(closest.fit)
        old, path = self.shooting, closest.fit.path
        noise = self.noise_of(closest.fit)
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
            self._rescore(closest.fit)

    def scored(self, entry: Entry) -> Scored:
        fit = entry.fit
        impacts = fit.problem.impacts(fit.solution, self.shooting.floor * self.shooting.count)
        return Scored(fit.candidate, self.reported(entry), self.errors(fit), impacts)

    def _closest(self) -> Entry | None:
        """The closest fit, with a little regard for its size so that noise is not fitted."""
        count, floor = self.shooting.count, self.shooting.floor

        def distance(entry: Entry) -> float:
            spent = len(entry.fit.solution) + len(entry.candidate.states)
            size = SIZE_ALLOWANCE * spent / max(count - spent, 1)
            return float(
                np.log(entry.fit.misfit + floor) + size + UNSETTLED * (not entry.fit.converged)
            )

        return min(self.ranked, key=distance, default=None)

    def _rescore(self, closest: Fit) -> None:
        if self._weigh_evidence(closest):
            for entry in self._entries.values():
                entry.score = self._score(entry.fit)

    def _score(self, fit: Fit) -> Score:
        return score(fit, self.prior, self.effective, self.series.seen.sum(0), self.floor)
