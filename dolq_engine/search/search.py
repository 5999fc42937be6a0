"""A search: the loop in the likeliest frame, and in others while the best model falls short."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import NoModel
from dolq_engine.inference.guessing import MOST_ROWS
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.model.functions import TIME
from dolq_engine.model.knowledge import Knowledge
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.results.answer import Answer
from dolq_engine.scoring.adequacy import explains, is_adequate, is_exact, is_noise_limited
from dolq_engine.scoring.prior import Names
from dolq_engine.search.archive import HOPELESS, Archive, Entry
from dolq_engine.search.delays import delayed
from dolq_engine.search.frame import Frame, is_separate
from dolq_engine.search.investigation import investigate
from dolq_engine.search.loop import Loop
from dolq_engine.search.preparing import has_two_clocks, timings
from dolq_engine.search.session import Session
from dolq_engine.search.unmeasured import seeds
from dolq_engine.simulation.course import Timing

# Second order, or anything unseen, is tried unasked for at most this many states.
FEW_STATES = 2
# A state turns back if it travels this many times its range.
TURNING = 1.3
# An unmeasured state has a start in each experiment, so it is sought in no more than this many.
MOST_EXPERIMENTS = 12


def search(session: Session, test: Dataset | None = None) -> Answer:
    """The best equations for the session's data; after a stop, the best so far."""
    return investigate(session, lambda data: _explore(session, data), MOST_ROWS, test)


def _explore(session: Session, data: Dataset) -> None:
    settings, names = session.settings, Names()
    first, *others = timings(data)
    frame = Frame.of(Smooth(Record.of(data, first)), settings.knowledge, names, settings.order or 1)
    archive = session.archive(frame.smooth)
    _loop(session, archive, frame)
    if session.team.method:
        return
    frame = retimed(archive, frame, data, others)
    if frame not in session.pools:
        _loop(session, archive, frame)
    if others and (best := archive.best()) and (not is_adequate(best.fit) or _is_strained(best)):
        # A model that made up for the wrong course of an input is no test of the right one.
        if all(x.smooth.record.timing != others[0] for x in session.pools):
            _loop(session, archive, _read_as(others[0], frame, data))
        frame = (archive.best() or best).frame
    best, timing = archive.best(), frame.smooth.record.timing
    if (
        best
        and has_two_clocks(data)
        and (TIME in best.model.variables or not is_adequate(best.fit))
    ):
        record = Record.of(data, timing.model_copy(update={"own_clocks": True}))
        _loop(session, archive, replace(frame, smooth=Smooth(record)))
    plain = archive.best()
    if plain is None or settings.order is not None or settings.knowledge != Knowledge():
        return
    for widen in (_with_input_delay, _with_unmeasured, _with_state_delay):
        if (best := archive.best()) and _wants_more(best) and (wider := widen(archive, plain)):
            _loop(session, archive, wider)
            # Something unseen that does not make the law plain was only more freedom to imitate.
            own = archive.best(wider)
            unseen = {*wider.unmeasured, *(delay.name for delay in wider.known.delays)}
            used = own and any(unseen & term.shape.variables for term in own.model.terms)
            if own and not (used and wider.intricacy(own.model) <= 1 and explains(own.fit)):
                archive.forget(wider)
            retimed(
                archive,
                wider,
                data,
                [x for x in (first, *others) if x != wider.smooth.record.timing],
            )
    if (
        _falls_short(plain)
        and (best := archive.best())
        and (best.frame.unmeasured or _falls_short(best) or not is_adequate(best.fit))
    ):
        session.context.emit(Notice(text="First-order equations fall short; trying second order."))
        second = Frame.of(plain.frame.smooth, settings.knowledge, names, order=2)
        # Where a clock already explains the data, second order is of interest only without one.
        second = replace(
            second, is_retimed=plain.frame.is_retimed, is_autonomous=explains(plain.fit)
        )
        _loop(session, archive, second)
        retimed(archive, second, data, [x for x in (first, *others) if x != timing])


def _wants_more(best: Entry) -> bool:
    """Whether the best model is of a kind that something unseen could explain."""
    fit, record = best.fit, best.fit.record
    if (
        len(record.columns) > FEW_STATES
        or len(record.data.inputs) > 2
        or len(record.rows) > MOST_EXPERIMENTS
        or record.data.doses
    ):
        return False
    strained = _is_strained(best, 0.75) or is_separate(best.model)
    return not is_adequate(fit) or (strained and is_noise_limited(fit))


def _with_input_delay(archive: Archive, plain: Entry) -> Frame | None:
    frame = plain.frame
    known = frame.weak and delayed(frame.weak, frame.known, frame.data.input_names)
    return replace(frame, known=known) if known else None


def _with_state_delay(archive: Archive, plain: Entry) -> Frame | None:
    """The past of a state can imitate so much that it is tried only where nothing else will do."""
    frame, best = plain.frame, archive.best() or plain
    if explains(best.fit) and TIME not in best.model.variables:
        return None
    known = frame.weak and delayed(frame.weak, frame.known, frame.known.states)
    return replace(frame, known=known) if known else None


def _with_unmeasured(archive: Archive, plain: Entry) -> Frame | None:
    """A frame with one more state, if a first model in it comes near the best."""
    frame, taken = plain.frame, plain.frame.data.variables
    name = next(x for x in ("z", "w", *(f"z{k}" for k in range(len(taken)))) if x not in taken)
    states = (*frame.known.states, name)
    wider = replace(
        frame, known=replace(frame.known, states=states), open=states, unmeasured=(name,)
    )
    for terms, path in seeds(frame.weak, name, plain.model.terms) if frame.weak else ():
        if not archive.has_tried(model := wider.complete(wider.known, terms), wider):
            archive.add(model, wider, path)
    archive.calibrate()
    ours, best = archive.best(wider), archive.best() or plain
    if ours and (
        not is_adequate(best.fit) or archive.score(ours) < archive.score(best) + HOPELESS / 2
    ):
        return wider
    archive.forget(wider)
    return None


def retimed(archive: Archive, frame: Frame, data: Dataset, others: list[Timing]) -> Frame:
    """The frame in which the best model does best, when the table is read in these other ways."""
    best = archive.best(frame)
    if best is None or is_exact(best.fit) or not others:
        return frame
    frames = [frame]
    for timing in others if best.model.variables & set(data.input_names) else ():
        frames.append(_read_as(timing, frame, data))
        archive.add(best.model, frames[-1], best.fit.path, best.fit.values)
    archive.calibrate()
    return next((entry.frame for entry in archive.ranked() if entry.frame in frames), frame)


def _read_as(timing: Timing, frame: Frame, data: Dataset) -> Frame:
    smooth = Smooth(Record.of(data, timing, frame.known.origin))
    return replace(
        frame, smooth=smooth, is_retimed=timing.inputs.keys() != timings(data)[0].inputs.keys()
    )


def _loop(session: Session, archive: Archive, frame: Frame) -> None:
    """A frame in which no model is found matters only if no other frame has one."""
    with suppress(*[NoModel] * (archive.best() is not None)):
        Loop(session, archive, frame).run()


def _is_strained(best: Entry, intricacy: float = 1.0) -> bool:
    return TIME in best.model.variables or best.frame.intricacy(best.model) > intricacy


def _falls_short(best: Entry) -> bool:
    """A lone state cannot turn back by itself, so a clock may be standing in for its rate."""
    states, fit = best.model.states, best.fit
    # What the user knows was said of first-order equations.
    if best.frame.knowledge != Knowledge() or len(states) > FEW_STATES:
        return False
    curve = fit.smooth.curves(best.model)[states[0]].rows
    paths = (curve[rows] for rows in fit.record.rows)
    turns = any(np.abs(np.diff(path)).sum() > TURNING * np.ptp(path) for path in paths)
    clocked = len(states) == 1 and TIME in best.model.variables
    return (clocked and turns) or not explains(fit)
