"""The search, with whole mechanisms from the proposers before it and after it."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import InputError, NoModel
from dolq_engine.inference.guessing import MOST_ROWS
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.llm.text import plain
from dolq_engine.model.hypothesis import Mechanism
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.plugin.roles.feedback import Feedback, Trial
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.results.answer import Answer
from dolq_engine.scoring.adequacy import explains
from dolq_engine.scoring.prior import Names
from dolq_engine.search import mechanisms
from dolq_engine.search.archive import HOPELESS, Archive, Entry
from dolq_engine.search.extending import extendable
from dolq_engine.search.frame import Proposal
from dolq_engine.search.investigation import investigate
from dolq_engine.search.loop import Loop
from dolq_engine.search.pool import Pool
from dolq_engine.search.preparing import timings
from dolq_engine.search.reviewing import leader, review, standings
from dolq_engine.search.search import explore, retimed
from dolq_engine.search.session import Session

NO_ENTRY = "It could not be integrated, was ruled out, or was fitted into a plainer model."


def discover(session: Session, test: Dataset | None = None) -> Answer:
    """The best equations for the session's data; after a stop, the best so far."""
    return investigate(session, _Consultation(session).explore, MOST_ROWS, test)


@dataclass(eq=False)
class _Idea:
    """Without a `proposal`, the mechanism cannot be fitted, and the trial says why."""

    trial: Trial
    origin: str
    turn: int
    proposal: Proposal | None = None


class _Consultation:
    """The search runs in an archive of its own, so no mechanism can lead it astray."""

    def __init__(self, session: Session) -> None:
        self._session, self._turns = session, 0
        self._ideas: list[_Idea] = []
        self._said: set[tuple[str, ...]] = set()
        self._proposers = {
            name: proposer
            for name, proposer in session.team.proposers.items()
            if type(proposer).mechanisms is not Proposer.mechanisms
        }

    def explore(self, data: Dataset) -> None:
        session, known = self._session, len(self._session.archives)
        if session.team.method:
            return explore(session, data)
        if self._proposers:
            self._consult(data)
        else:
            explore(session, data)
        return review(session, session.archives[known])

    def _consult(self, data: Dataset) -> None:
        session, known = self._session, len(self._session.archives)
        smooth = Smooth(Record.of(data, timings(data)[0]))
        if not self._turns:
            self._ask(Feedback(), smooth)
        first = session.archive(smooth)
        try:
            self._try(self._ideas, first, data)
            with suppress(*[NoModel] * (first.best() is not None)):
                explore(session, data)
            archive = session.archives[known + 1]
            for entry in first.ranked():
                archive.add(entry.model, entry.frame, entry.fit.path, entry.fit.values)
        except BaseException:  # the answer is made of the first archive
            session.archives[known:] = sorted(session.archives[known:], key=_standing)
            raise
        del session.archives[known]
        self._settle(archive, data)
        while self._turns < session.settings.iterations and (best := leader(session, archive)):
            if not (new := self._ask(standings(session, archive, best), smooth)):
                break
            self._try(new, archive, data)
            self._settle(archive, data)
        self._edit(archive)

    def _ask(self, feedback: Feedback, smooth: Smooth) -> list[_Idea]:
        """The mechanisms that are new."""
        session, known = self._session, len(self._ideas)
        said: dict[tuple[str, ...], tuple[Mechanism, str]] = {}
        feedback = replace(feedback, round=self._turns + 1)
        for name, proposer in session.active(self._proposers).items():
            with session.affordable():
                context = replace(session.context, feedback=feedback, check=session.clock.check)
                said |= {x.statements: (x, name) for x in proposer.mechanisms(feedback, context)}
        new = [pair for statements, pair in said.items() if statements not in self._said]
        self._said.update(said)
        self._ideas += [self._read(x, origin, len(new), smooth) for x, origin in new]
        self._turns += 1
        return self._ideas[known:]

    def _read(self, mechanism: Mechanism, origin: str, rivals: int, smooth: Smooth) -> _Idea:
        session, turn = self._session, self._turns
        try:
            mechanism = mechanism.measuring(smooth.record.data.state_names)
            model = mechanisms.read(mechanism, smooth.record.data)
            Record.of(smooth.record.data, smooth.record.timing, model.origin)
        except InputError as error:
            return _Idea(Trial(mechanism, problem=str(error), readable=False), origin, turn)
        if problem := mechanisms.objection(session, model):
            return _Idea(Trial(mechanism, problem=problem), origin, turn)
        # What was read off the data is charged as if nobody had named it.
        proposal = mechanisms.priced(session, mechanism, origin, turn, rivals, smooth)
        if not self._proposers[origin].informed:
            proposal = replace(proposal, cost=proposal.unnamed)
        return _Idea(Trial(mechanism), origin, turn, proposal)

    def _try(self, ideas: list[_Idea], archive: Archive, data: Dataset) -> None:
        session = self._session
        for idea in ideas:
            name = plain(idea.trial.mechanism.name, 80)
            if idea.proposal is None:
                text = f'Left out "{name}", from {idea.origin}: {plain(idea.trial.problem)}'
                session.context.emit(Notice(text=text))
                continue
            session.context.emit(Notice(text=f'Fitting "{name}", from {idea.origin}.'))
            mechanisms.enter(session, archive, idea.proposal, data)
        ranked = archive.ranked()
        for entry in filter(None, (_entry(idea, ranked) for idea in ideas)):
            if entry.evidence.misfit < ranked[0].evidence.misfit + HOPELESS and explains(entry.fit):
                mechanisms.prune(session, archive, entry, data)
        self._publish(archive, data)

    def _publish(self, archive: Archive, data: Dataset) -> None:
        """Tell the session how each mechanism fared, and which terms it has."""
        session, ranked, trials = self._session, archive.ranked(), []
        session.named, session.named_late = [], []
        for idea in self._ideas:
            trial, entry = idea.trial, _entry(idea, ranked)
            if entry:
                trial = replace(
                    trial,
                    scored=archive.scored(entry, archive.offset(ranked[0])),
                    behind=archive.score(entry) - archive.score(ranked[0]),
                    misfit=entry.evidence.misfit - ranked[0].evidence.misfit,
                )
            elif idea.proposal:
                trial = replace(trial, problem=NO_ENTRY)
            trials.append(trial)
            if trial.readable and self._proposers[idea.origin].informed:
                model = entry.model if entry else mechanisms.read(trial.mechanism, data)
                terms = mechanisms.loose_terms(model, data, idea.origin)
                session.named += [terms] * (not idea.turn and bool(terms))
                session.named_late += terms * bool(idea.turn)
        session.trials = tuple(trials)

    def _settle(self, archive: Archive, data: Dataset) -> None:
        """Put the mechanisms on a level with what the search found."""
        session = self._session
        archive.calibrate()
        if first := next((entry for entry in archive.ranked() if entry.frame.proposal), None):
            timing = first.fit.record.timing
            clocks = {"own_clocks": timing.own_clocks}
            others = (other.model_copy(update=clocks) for other in timings(data))
            retimed(archive, first.frame, data, [other for other in others if other != timing])
        widest = max(session.pools.values(), key=len, default=Pool())
        for entry in (entry for entry in archive.ranked() if entry.frame.proposal):
            session.pools.setdefault(entry.frame, widest)
            if mechanisms.has_run_off(archive, entry, data):
                archive.drop([entry])
            else:
                mechanisms.supersede(archive, entry, data)
        # A named shape is cheap in the search's own models too.
        while (best := archive.best()) and mechanisms.has_run_off(archive, best, data):
            archive.drop([best])
        self._publish(archive, data)

    def _edit(self, archive: Archive) -> None:
        """If nothing is adequate, search for what the best mechanism lacks."""
        ranked = archive.ranked()
        entry = next((entry for entry in ranked if entry.frame.proposal), None)
        if entry is None or archive.leaves_noise(ranked[0]) or not explains(entry.fit):
            return
        frame = replace(entry.frame, known=extendable(entry.model), names=Names())
        if archive.add(frame.known, frame, entry.fit.path, entry.fit.values):
            with suppress(NoModel):
                Loop(self._session, archive, frame).run()


def _entry(idea: _Idea, ranked: list[Entry]) -> Entry | None:
    own = (entry for entry in ranked if idea.proposal and entry.frame.proposal is idea.proposal)
    return next(own, None)


def _standing(archive: Archive) -> float:
    best = archive.best()
    return archive.score(best) + archive.offset(best) if best else np.inf
