"""The fit that is reported: to full precision, under the noise that its own residuals show."""

from dataclasses import replace

import numpy as np

from dolq_engine.inference.noise import Kind, Noise, Weights, are_counts
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.model.constants import Constant
from dolq_engine.scoring.adequacy import (
    MOSTLY_NOISE,
    WHITE,
    Calibration,
    errors,
    explains,
    is_exact,
    is_precise,
    share,
)
from dolq_engine.scoring.evidence import evidence
from dolq_engine.scoring.ties import tied
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.gauge import rescaled
from dolq_engine.search.mirrors import fastest_first, fits_as_well

# Two constants become one in the answer only at odds of a hundred to one.
DECISIVE = 4.6
# The noise and the fit are adjusted to each other at most this often.
PASSES = 5
# Another kind of noise must gain this many nats, and logarithms matter from errors of this size.
OTHER_KIND, SKEWED = 2.0, 0.15


def polished(archive: Archive, entry: Entry) -> tuple[Fit, Calibration]:
    entry = _as_flows(archive, entry)
    fit, fitter, calibration = entry.fit, archive.fitter, archive.calibration
    if ties := [
        tie for tie, gain in entry.evidence.ties.items() if gain > (DECISIVE if tie.other else 1)
    ]:
        made = fitter.fit(tied(fit.model, ties), fit.smooth, calibration.weights, fit.path)
        if made and made.converged:
            after, before = (x.misfit + calibration.floor for x in (made, fit))
            loss = calibration.effective / 2 * np.log(after / before)
            fit = made if loss < DECISIVE + len(ties) else fit
    positive, record = entry.frame.positive, fit.record
    starts = fit.starts[:, [state in positive for state in fit.model.states]]
    if is_exact(fit) and entry.frame.open and (starts >= 0).all():
        return fit, calibration
    if min(errors(fit).values()) > MOSTLY_NOISE and share(fit) < WHITE and (starts >= 0).all():
        return fit, calibration  # it follows nothing, so more digits would only cost time
    outcomes = [_settled(fit, calibration, fitter, positive)]
    # A fit and its noise confirm each other, so the user's model is tried with relative errors too.
    if not entry.frame.open and calibration.kind == "fitted" and record.value.min() > 0:
        weights = Weights.of(
            Noise(*np.outer([0.0, 0.1], fit.smooth.noise.additive > 0)), record, record.value
        )
        if other := fitter.fit(fit.model, fit.smooth, weights, fit.path, fit.values):
            outcomes.append(_settled(other, calibration, fitter, positive))

    def merit(outcome: tuple[Fit, Calibration]) -> float:
        own, weighed = outcome
        parts = np.count_nonzero(weighed.noise(own).proportional)
        other = OTHER_KIND * (weighed.kind != calibration.kind)
        constants = evidence(own, replace(weighed, counts=calibration.counts), positive).constants
        return weighed.log_likelihood(own) * share(fit) - (other or parts) - constants

    def best() -> tuple[Fit, Calibration]:
        sound = [x for x in outcomes if x is outcomes[0] or x[0].converged]
        # Noise that excuses a fit which misses the data is only the model's error.
        sound = [x for x in sound if explains(x[0])] or sound
        return max(sound, key=merit) if len(sound) > 1 else sound[0]

    leader, weighed = best()
    kinds = _other_kinds(leader, weighed, given=not entry.frame.open)
    for kind in kinds:
        found = _settled(leader, replace(weighed, kind=kind), fitter, positive)
        outcomes += [found] * (found[1].kind == kind and found[0] is not leader)
    return best() if kinds else (leader, weighed)


def _other_kinds(fit: Fit, calibration: Calibration, given: bool) -> list[Kind]:
    """Those that are worth a fit. Small relative errors are the same in logarithms."""
    record, kinds = fit.record, list[Kind]()

    def is_likely(kind: Kind) -> bool:
        other = replace(calibration, kind=kind).log_likelihood(fit)
        return other > calibration.log_likelihood(fit) - DECISIVE

    if calibration.kind == "fitted" and np.isnan(record.sd).all() and not is_precise(fit):
        if record.value.min() > 0:
            relative = np.std(np.log(np.maximum(fit.predicted / record.value, 1e-3)))
            kinds += ["log"] if relative > SKEWED and (given or is_likely("log")) else []
        kinds += ["counts"] if are_counts(record) and is_likely("counts") else []
    return kinds


def _as_flows(archive: Archive, entry: Entry) -> Entry:
    """The same fit with the unmeasured states in natural units, and the fastest first."""
    frame, calibration = entry.frame, archive.calibration
    if not frame.unmeasured:
        return entry
    fit = fastest_first(entry, archive)
    model, values, path = rescaled(fit, frame.unmeasured)
    made = archive.fitter.fit(model, fit.smooth, fit.weights, path, values)
    fit = made if made and fits_as_well(made, fit, calibration) else fit
    return Entry(fit, frame, evidence(fit, calibration, frame.positive))


def _settled(
    fit: Fit, calibration: Calibration, fitter: Fitter, positive: frozenset[str]
) -> tuple[Fit, Calibration]:
    for number in range(PASSES):
        weighed, gain = replace(calibration, weights=fit.weights).reweighed(fit)
        if number and abs(gain) < 1e-2:
            break
        again = _refit(fit, weighed, fitter, positive)
        if again is None or (fit.converged and not again.converged):
            break
        fit, calibration = again, weighed.recounted(again)
    return fit, calibration


def _refit(
    fit: Fit, calibration: Calibration, fitter: Fitter, positive: frozenset[str]
) -> Fit | None:
    """A state that stays above zero, noise apart, does not start there."""
    model, starts = fit.model, fit.path[fit.record.firsts]
    below = [
        k
        for k, state in enumerate(model.states)
        if state in positive and state not in model.starts and starts[:, k].min() < 0
    ]
    model = model.with_starts({model.states[k]: 0.0 for k in below}, Constant(low=0))
    rows = len(starts) if below else len(fit.values)
    values = np.broadcast_to(fit.values, (rows, fit.values.shape[1]))
    values = np.hstack([values, np.maximum(starts[:rows, below], 0)])
    return fitter.fit(model, fit.smooth, calibration.weights, fit.path, values, final=True)
