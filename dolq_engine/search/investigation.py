"""From data to an answer: explore a part, and confirm what was found on all the measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import NoModel, OutOfTime
from dolq_engine.inference.guessing import MOST_ROWS
from dolq_engine.inference.outliers import outliers, suspects
from dolq_engine.inference.prediction import simulated
from dolq_engine.inference.record import Record
from dolq_engine.inference.reducing import reduced
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.results.answer import Answer
from dolq_engine.scoring.adequacy import errors, explains, is_adequate
from dolq_engine.search.answering import Findings, answer
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.frame import Frame
from dolq_engine.search.memory import require_memory
from dolq_engine.search.preparing import left_out, positive_part, without
from dolq_engine.search.rivals import rivals
from dolq_engine.search.session import Session

# A part that misled is made this many times larger, at most so often.
GROWTH, ATTEMPTS = 4, 3
# Beyond this many rows, a record that can be condensed is fitted in that form.
DENSE = 20_000
# If a stop came before any fit, one may still take this many seconds.
LAST_RESORT = 5.0


@dataclass(frozen=True)
class _Confirmed:
    """An archive of fits to all the `data`."""

    archive: Archive
    data: Dataset


def investigate(
    session: Session, explore: Callable[[Dataset], None], rows: int, test: Dataset | None
) -> Answer:
    """`explore` fills a new archive of the session with fits to about `rows` rows of the data."""
    given = session.context.data
    data = positive_part(given) if session.settings.noise == "log" else given
    trusted = without(data, map(suspects, data.experiments))
    explored, confirmed = None, None
    with np.errstate(all="ignore"):
        for _ in range(ATTEMPTS):
            part, is_short = reduced(trusted, rows)
            require_memory(trusted if is_short or not _is_dense(trusted) else part)
            known = len(session.archives)
            with session.stoppable():
                explore(part)
            if session.chosen:
                with session.stoppable():
                    _enter_chosen(session, session.archives[known])
            if too_soon := session.stop and not any(x.best() for x in session.archives):
                session.clock.allow(LAST_RESORT)
                with session.stoppable():
                    session.last_resort()
            found = [archive for archive in session.archives[known:] if archive.best()]
            if not found:
                break
            explored = found[0]
            whole = part is trusted or (_is_dense(trusted) and not is_short)
            confirmed = _Confirmed(explored, trusted) if whole else None
            if session.stopped != "interrupted" and not too_soon:
                with session.stoppable():
                    confirmed = _confirm(session, explored, confirmed, trusted, data)
            if session.stop or confirmed is None or session.team.method:
                break
            misled = is_short and _is_worse(confirmed.archive, explored)
            wilder = any(left_out(trusted, confirmed.data, ""))
            if not (misled or wilder):
                break
            rows, trusted = rows * (GROWTH if misled else 1), confirmed.data
        if explored is None:
            raise session.stop or NoModel(session.why_none())
        fitted = confirmed.data if confirmed else trusted
        omitted = [*left_out(given, data, "no logarithm"), *left_out(data, fitted, "outlier")]
        archive = confirmed.archive if confirmed else explored
        findings = Findings(
            archive, explored, given, omitted, confirmed.data if confirmed else None
        )
        for _ in range(2):  # all but done, so a stop does not throw the work away
            with session.stoppable():
                return answer(session, findings, test)
    raise session.stop or OutOfTime


def _enter_chosen(session: Session, archive: Archive) -> None:
    """Rank the latest choice of a plugin's method that can be integrated, as it stands."""
    for model, frame in reversed(session.chosen):
        fit = session.fitter.fit(model.frozen(), frame.smooth, archive.calibration.weights)
        if fit and fit.converged and np.isfinite(simulated(fit, session.fitter.advance)).all():
            archive.enter(fit, frame)
            return


def _confirm(
    session: Session, explored: Archive, done: _Confirmed | None, trusted: Dataset, data: Dataset
) -> _Confirmed | None:
    """Fit the best models to all the data, less the outliers. Suspects that fit come back in."""
    ranked = explored.ranked()
    best = next(session.candidates(explored, explored.preferred()), ranked[0])
    leaders = [best, *rivals(explored, best, ranked)]
    # A suspect may be the one value that pins a constant, and then a fit to all has no miss.
    everything = None if trusted is data else _refitted(session, leaders, data)
    if everything and (top := everything.archive.best()) and is_adequate(top.fit):
        record = top.fit.record_of(data)
        noise, fitted = everything.archive.calibration.noise(top.fit), top.fit.predicted_on(record)
        if not outliers(record, fitted, noise.deviations(record, fitted)).any():
            return everything
    done = done or _refitted(session, leaders, trusted)
    if done is None or (top := done.archive.best()) is None:
        return None
    fit = top.fit
    record = fit.record_of(data)
    predicted = fit.predicted_on(record)
    noises = (fit.smooth.noise, done.archive.calibration.noise(fit))
    deviations = (noise.deviations(record, predicted) for noise in noises)
    wild = np.all([outliers(record, predicted, x, fit.spent) for x in deviations], 0)
    if trusted is data and not wild.any():
        return done
    masks = [np.zeros(e.states.shape, dtype=bool) for e in data.experiments]
    for k in np.flatnonzero(wild):
        masks[record.experiment[record.row[k]]][record.source[k], record.column[k]] = True
    suspected = [
        mask & np.isnan(e.states) for mask, e in zip(masks, trusted.experiments, strict=True)
    ]
    # A miss is the value's fault only if the model is otherwise right, or it broke its curve.
    for chosen, will_do in ((masks, is_adequate), (suspected, explains)):
        kept = without(data, chosen)
        if kept is data:
            break
        again = done if _same(kept, trusted) else _refitted(session, leaders, kept)
        if again and (top := again.archive.best()) and will_do(top.fit):
            return again
    return everything or done


def _refitted(session: Session, entries: Sequence[Entry], data: Dataset) -> _Confirmed | None:
    frames: dict[Frame, Frame] = {}
    part, is_short = reduced(data, MOST_ROWS) if _is_dense(data) else (data, False)
    archive = None
    for entry in entries:
        fit = entry.fit
        if entry.frame not in frames:
            smooth = Smooth(
                Record.of(data if is_short else part, fit.record.timing, fit.model.origin)
            )
            frames[entry.frame] = replace(entry.frame, smooth=smooth)
            if entry.frame in session.pools:
                session.pools[frames[entry.frame]] = session.pools[entry.frame]
        frame = frames[entry.frame]
        archive = archive or session.archive(frame.smooth)
        same = len(fit.record.rows) == len(data.experiments)
        model = fit.model
        path = fit.path_on(frame.smooth.record) if same else None
        archive.add(model, frame, path, fit.values if same else None)
        if entry is entries[0]:
            archive.calibrate()
    return _Confirmed(archive, data) if archive and archive.best() else None


def _is_dense(data: Dataset) -> bool:
    return sum(len(experiment.times) for experiment in data.experiments) > DENSE


def _same(first: Dataset, second: Dataset) -> bool:
    pairs = zip(first.experiments, second.experiments, strict=True)
    return all(np.array_equal(a.states, b.states, equal_nan=True) for a, b in pairs)


def _is_worse(whole: Archive, part: Archive) -> bool:
    """Whether what explained the part fails on the whole, or the part showed nothing."""
    ours, theirs = whole.best(), part.best()
    if ours is None or theirs is None or is_adequate(ours.fit):
        return ours is None or (theirs is not None and not explains(theirs.fit))
    worse = sum(errors(ours.fit).values()) > 2 * sum(errors(theirs.fit).values())
    return is_adequate(theirs.fit) or (worse and explains(theirs.fit))
