"""Keep the user's model, and find what it lacks and what it could do without."""

from collections.abc import Sequence
from dataclasses import replace

from dolq_engine.data.dataset import Dataset
from dolq_engine.inference.guessing import MOST_ROWS
from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN, Process
from dolq_engine.model.writing import written_process
from dolq_engine.results.answer import Answer, Edit
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.given import explore_given, read_given
from dolq_engine.search.investigation import investigate
from dolq_engine.search.loop import Loop
from dolq_engine.search.reviewing import review
from dolq_engine.search.session import Session


def extend(lines: Sequence[str], session: Session, test: Dataset | None = None) -> Answer:
    model = read_given(lines, session)
    return investigate(session, lambda part: _explore(session, model, part), MOST_ROWS // 2, test)


def _explore(session: Session, model: Model, data: Dataset) -> None:
    explore_given(session, model, data)
    archive = session.archives[-1]
    if (given := archive.best()) is None:
        return
    states = tuple(x for x in model.states if x not in given.model.velocities.values())
    known = extendable(given.model)
    frame = replace(given.frame, known=known, open=states, is_nearly_whole=True)
    archive.optima = []
    if archive.add(known, frame, given.fit.path, given.fit.values) is None:
        return
    archive.keep_only(frame)
    Loop(session, archive, frame).run()
    review(session, archive)
    if best := archive.best():
        session.edits = list(_edits(archive, best))


def extendable(model: Model) -> Model:
    """Bounds in place of logarithms keep the coefficients linear, and so the search quick."""
    return model.with_constants(lambda c: replace(c, log=False, low=max(c.low, 0)) if c.log else c)


def _edits(archive: Archive, best: Entry) -> list[Edit]:
    """Each process that was added, and each given one that the evidence is against."""
    rates: dict[object, list[Process]] = {}
    for process in best.model.processes:
        rates.setdefault(
            best.model.rate_of(process) if process.origin == GIVEN else process.law.shape, []
        ).append(process)
    edits, scratch = [], Archive(archive.fitter, archive.calibration, archive.penalty)
    for alike in rates.values():
        rest = best.model.with_processes(p for p in best.model.processes if p not in alike)
        values = best.fit.values_for(rest)
        without = archive.fitter.fit(
            rest, best.fit.smooth, archive.calibration.weights, best.fit.path, values
        )
        entry = scratch.enter(without, best.frame) if without else None
        gain = None if entry is None else entry.evidence.total - best.evidence.total
        text = written_process(best.model, alike)
        if alike[0].origin != GIVEN:
            edits.append(Edit(action="add", process=text, nats=gain))
        elif gain is not None and gain < 0:
            edits.append(Edit(action="drop", process=text, nats=-gain))
    return edits
