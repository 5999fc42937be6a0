"""The models fitted so far, in order of their score, and kept comparable as the noise is learnt."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.model.model import Model
from dolq_engine.plugin.roles.feedback import Scored
from dolq_engine.scoring.adequacy import (
    Calibration,
    errors,
    explains,
    is_adequate,
    is_noise_limited,
)
from dolq_engine.scoring.evidence import Evidence, evidence
from dolq_engine.search.frame import Frame, chosen, is_separate
from dolq_engine.search.plainness import is_imitation, tempered

# A new noise model is adopted if it explains the residuals this much better, in nats.
RECALIBRATION = 4.0
# A fit is abandoned once its misfit alone puts it this many nats behind the best's whole score.
HOPELESS = 15.0
# Under a new noise model, at most this many fits that are not hopeless are made again.
KEPT = 6
# In choosing the closest fit, the log of its misfit is raised by this for its share of constants
# among the measurements, and by half of it if it has not converged.
SIZE_ALLOWANCE = 4.0


@dataclass(eq=False)
class Entry:
    fit: Fit
    frame: Frame
    evidence: Evidence
    _structure: tuple[int, float] = (-1, 0.0)

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def structure(self) -> float:
        """What the prior charges, which changes as more is named."""
        if self._structure[0] != len(self.frame.names):
            self._structure = (
                len(self.frame.names),
                self.frame.prior.total(chosen(self.model.terms)),
            )
        return self._structure[1]

    @property
    def unaided(self) -> float:
        """Its score if nothing had been named, and nobody had objected."""
        return self.evidence.total + self.frame.unaided.total(chosen(self.model.terms))


class Archive:
    """All frames share their observations. The closest fit so far calibrates every score.

    `penalty` is what the evaluators add to a model's score: infinite if they forbid it.
    """

    def __init__(
        self, fitter: Fitter, calibration: Calibration, penalty: Callable[[Model], float]
    ) -> None:
        self.fitter, self.calibration, self.penalty = fitter, calibration, penalty
        self.optima: list[Fit] = []  # all that were met in fitting the user's own model
        self._entries: dict[Hashable, Entry] = {}
        self._attempts: Counter[Hashable] = Counter()

    def has_tried(self, model: Model, frame: Frame) -> bool:
        """A fit that failed, or did not converge, from the smooth data may yet from a model."""
        entry = self._entries.get(key := _key(model, frame))
        return self._attempts[key] > 1 or (entry is not None and entry.fit.converged)

    def add(
        self, model: Model, frame: Frame, path: Array | None = None, values: Array | None = None
    ) -> Entry | None:
        """Fit a model, from a `path` and a table of `values` if there are any, and rank it."""
        # A finite ceiling tells the optimizer that this fit is one of many.
        best, calibration, ceiling = (
            self.best(frame),
            self.calibration,
            1e100 if frame.open else np.inf,
        )
        if best is not None:
            extra = frame.prior.total(chosen(model.terms)) - best.structure
            if extra > 2 * HOPELESS and is_noise_limited(best.fit):  # too little is left to gain
                self._attempts[_key(model, frame)] += 1
                return None
            own = best.evidence.constants - extra
            allowance = 2 * (max(own, 0) + HOPELESS) / calibration.effective
            ceiling = (best.fit.misfit + calibration.floor) * np.exp(min(allowance, 50))
        fit = self.fitter.fit(model, frame.smooth, calibration.weights, path, values, ceiling)
        entry = self.enter(fit, frame) if fit else None
        self._attempts[_key(model, frame)] += 1 if path is None else 2
        return entry

    def vary(self, entry: Entry, model: Model) -> Entry | None:
        """Fit a model that is much like the entry's, however far behind the best it may fall."""
        fit, weights = entry.fit, self.calibration.weights
        made = self.fitter.fit(model, fit.smooth, weights, fit.path, fit.values_for(model))
        self._attempts[_key(model, entry.frame)] += 2
        return self.enter(made, entry.frame) if made else None

    def enter(self, fit: Fit, frame: Frame) -> Entry | None:
        entry = Entry(fit, frame, evidence(fit, self.calibration, frame.positive))
        if not np.isfinite(entry.evidence.total):
            return None
        key = _key(fit.model, frame)
        if key not in self._entries or entry.evidence.total < self._entries[key].evidence.total:
            self._entries[key] = entry
        return entry

    def keep_only(self, frame: Frame) -> None:
        self._entries = {key: e for key, e in self._entries.items() if e.frame is frame}

    def drop(self, entries: Collection[Entry]) -> None:
        self._entries = {key: e for key, e in self._entries.items() if e not in entries}

    def forget(self, frame: Frame) -> None:
        self._entries = {key: e for key, e in self._entries.items() if e.frame is not frame}
        self.calibrate()

    def score(self, entry: Entry) -> float:
        return entry.evidence.total + entry.structure + self.penalty(entry.model)

    def untied(self, entry: Entry) -> float:
        """The score without what ties give back."""
        return self.score(entry) + entry.evidence.refund

    def ranked(self, frame: Frame | None = None) -> list[Entry]:
        """The entries that are not forbidden, of one frame or of all."""
        scores = {e: self.score(e) for e in self._entries.values() if frame in (None, e.frame)}
        return sorted((e for e in scores if np.isfinite(scores[e])), key=scores.__getitem__)

    def best(self, frame: Frame | None = None) -> Entry | None:
        return next(iter(self.ranked(frame)), None)

    def leaves_noise(self, entry: Entry) -> bool:
        """Whether it is adequate, or constants of each experiment's own make some model so."""
        own = (other.fit for other in self._entries.values() if is_separate(other.model))
        return is_adequate(entry.fit) or any(map(is_adequate, own))

    def plainness(self, entry: Entry) -> float:
        """The score of an approximation."""
        own = tempered(entry.evidence.total, entry.fit, entry.frame, self.calibration)
        return own + entry.structure + self.penalty(entry.model)

    def by_plainness(self, frame: Frame | None = None) -> list[Entry]:
        """If the best score is an imitation's, the entries that explain the data. Else none."""
        ranked = self.ranked(frame)
        if not ranked or not is_imitation(ranked[0].fit, ranked[0].frame):
            return []
        fitting = (entry for entry in ranked if entry.fit.converged and explains(entry.fit))
        return sorted(fitting, key=self.plainness)

    def preferred(self, frame: Frame | None = None) -> list[Entry]:
        """The entries in the order in which they would be the answer."""
        return list(dict.fromkeys([*self.by_plainness(frame), *self.ranked(frame)]))

    def offset(self, entry: Entry) -> float:
        """What puts scores on a scale that holds between runs on the same data.

        On that scale this entry pays the whole negative log-likelihood of its residuals.
        """
        return -self.calibration.log_likelihood(entry.fit) - entry.evidence.misfit

    def calibrate(self) -> None:
        """Learn the noise from the closest fit, and bring the scores up to date."""
        if (closest := self._closest()) is None:
            return
        self._recount(closest.fit)
        calibration, gain = self.calibration.reweighed(closest.fit)
        if gain < RECALIBRATION:
            return
        ranked = self.ranked()
        close = [e for e in ranked[:KEPT] if self.score(e) < self.score(ranked[0]) + HOPELESS]
        leaders = {entry.frame: entry for entry in reversed(ranked)}.values()
        new = Archive(self.fitter, calibration, self.penalty)
        # The plainest go first, since a better score would cut their fits short.
        for entry in dict.fromkeys([*self.by_plainness()[:KEPT], *close, closest, *leaders]):
            new.add(entry.model, entry.frame, entry.fit.path, entry.fit.values)
        if (closest := new._closest()) is not None:
            new._recount(closest.fit)
            self.calibration, self._entries = new.calibration, new._entries
            self._attempts = new._attempts

    def scored(self, entry: Entry, offset: float) -> Scored:
        """The entry as components see it."""
        fit, record = entry.fit, entry.fit.record
        uncertainty = Uncertainty(fit, self.calibration.effective)
        model = fit.model.with_constants(
            lambda c: replace(c, interval=uncertainty.interval(c.name))
        )
        columns = record.columns.items()
        residuals = {name: record.misses(fit.predicted)[own] for name, own in columns}
        times = {name: record.times[record.row[own]] for name, own in columns}
        score, proposal = self.score(entry) + offset, entry.frame.proposal
        mechanism = proposal.mechanism if proposal else None
        return Scored(model, score, errors(fit), fit.impacts, residuals, times, mechanism)

    def _closest(self) -> Entry | None:
        """The closest fit, with a little regard for its size so that noise is not fitted."""

        def distance(entry: Entry) -> float:
            fit = entry.fit
            size = fit.spent / max(len(fit.residuals) - fit.spent, 1) + (not fit.converged) / 2
            return float(np.log(fit.misfit + fit.weights.floor) + SIZE_ALLOWANCE * size)

        return min(self.ranked(), key=distance, default=None)

    def _recount(self, closest: Fit) -> None:
        before, self.calibration = self.calibration, self.calibration.recounted(closest)
        for entry in self._entries.values() if before is not self.calibration else ():
            entry.evidence = evidence(entry.fit, self.calibration, entry.frame.positive)


def _key(model: Model, frame: Frame) -> Hashable:
    return frame, model.structure, is_separate(model)
