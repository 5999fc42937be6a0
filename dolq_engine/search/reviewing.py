"""The standings across all frames, and the evaluators' last word on them."""

from dataclasses import replace

import numpy as np

from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.feedback import Feedback
from dolq_engine.scoring.adequacy import explains
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.rivals import rivals
from dolq_engine.search.session import Session


def standings(session: Session, archive: Archive, best: Entry) -> Feedback:
    fit, offset = best.fit, archive.offset(best)
    close = session.candidates(archive, rivals(archive, best, archive.ranked()))
    scored, record = archive.scored(best, offset), fit.record
    noise = fit.smooth.noise.deviations(record, fit.smooth.expected) ** 2
    return Feedback(
        round=session.rounds + 1,
        best=scored,
        current=scored,
        rivals=tuple(archive.scored(entry, offset) for entry in close),
        adequate=archive.leaves_noise(best),
        simple=best.frame.intricacy(best.model) <= 1,
        insight=session.jury.insight,
        points=fit.points,
        trials=session.trials,
        noise={
            name: float(noise[own].mean() / (record.value[own].var() or np.inf))
            for name, own in record.columns.items()
        },
    )


def leader(session: Session, archive: Archive) -> Entry | None:
    """The best entry that no evaluator forbids."""
    return next(session.candidates(archive, archive.preferred()), None)


def review(session: Session, archive: Archive) -> None:
    """A model that does not explain the data is worth no ranking and no names."""
    evaluators = session.active(session.team.evaluators).items()
    reviewers = {name: e for name, e in evaluators if type(e).review is not Evaluator.review}
    if not reviewers or (best := leader(session, archive)) is None:
        return
    if not (explains(best.fit) or archive.leaves_noise(best)):
        return
    feedback = standings(session, archive, best)
    context = replace(session.context_in(best.frame), data=session.context.data, feedback=feedback)
    for name, evaluator in reviewers.items():
        with session.affordable():
            session.jury.ask(name, evaluator, context, last=True)
    shared = [{term.id for term in rival.candidate.terms} for rival in feedback.rivals]
    session.jury.ledger.weigh_judges(
        [t for t in best.model.terms if all(t.id in x for x in shared)]
    )
