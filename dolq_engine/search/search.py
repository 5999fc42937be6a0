"""A search: the loop in the likeliest frame, and in others while the best model falls short."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import NoModel
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.model.functions import TIME
from dolq_engine.model.knowledge import Knowledge
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.scoring.adequacy import explains, is_adequate, is_exact
from dolq_engine.scoring.prior import Names
from dolq_engine.search.answering import WIDE
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.frame import Frame
from dolq_engine.search.loop import Loop
from dolq_engine.search.networks import add_networks
from dolq_engine.search.preparing import has_two_clocks, timings
from dolq_engine.search.pruning import simplify
from dolq_engine.search.session import Session
from dolq_engine.search.sharing import Sharing
from dolq_engine.search.unseen import FEW_STATES, is_strained, widen
from dolq_engine.simulation.course import Timing

# A state turns back if it travels this many times its range.
TURNING = 1.3


def explore(session: Session, data: Dataset) -> None:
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
    if others and (best := archive.best()) and (not is_adequate(best.fit) or is_strained(best)):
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
    if settings.order is not None or (plain := archive.best()) is None:
        return
    alternatives = [x for x in (first, *others) if x != timing]
    if _falls_short(plain):
        session.context.emit(Notice(text="First-order equations fall short; trying second order."))
        second = Frame.of(plain.frame.smooth, settings.knowledge, names, order=2)
        # Where a clock already explains the data, second order is of interest only without one.
        second = replace(
            second, is_retimed=plain.frame.is_retimed, is_autonomous=explains(plain.fit)
        )
        _loop(session, archive, second)
        retimed(archive, second, data, alternatives)
    # With few terms on offer, what is missing is more likely a term.
    if settings.knowledge == Knowledge() and len(session.pools.get(plain.frame, ())) >= WIDE:
        add_networks(archive, plain)
        sharing = Sharing.of(settings, len(data.experiments))
        for wider in widen(archive, plain, sharing, lambda wider: _loop(session, archive, wider)):
            retimed(archive, wider, data, alternatives)
    simplify(archive)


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


def _falls_short(best: Entry) -> bool:
    """A lone state cannot turn back by itself, so a clock may be standing in for its rate."""
    states, fit = best.model.states, best.fit
    # What the user knows was said of first-order equations.
    if best.frame.knowledge != Knowledge() or len(states) > FEW_STATES:
        return False
    if best.model.jumps:  # a dose that acts on a rate is one that enters an unmeasured state
        return False
    curve = fit.smooth.curves(best.model)[states[0]].rows
    paths = (curve[rows] for rows in fit.record.rows)
    turns = any(np.abs(np.diff(path)).sum() > TURNING * np.ptp(path) for path in paths)
    clocked = len(states) == 1 and TIME in best.model.variables
    return (clocked and turns) or not explains(fit)
