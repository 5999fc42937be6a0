"""The loop: propose, pool, screen, fit, score, evaluate, and again until nothing more is gained."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dolq_engine.errors import InputError, NoModel
from dolq_engine.model.functions import TIME
from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import RoundFinished
from dolq_engine.plugin.roles.feedback import Feedback, Scored
from dolq_engine.results.verdict import INTRICATE
from dolq_engine.scoring.adequacy import is_adequate, is_established
from dolq_engine.search.archive import HOPELESS, Archive, Entry
from dolq_engine.search.frame import Frame
from dolq_engine.search.jury import imitations
from dolq_engine.search.pool import Pool
from dolq_engine.search.rivals import rivals
from dolq_engine.search.selection import Selection
from dolq_engine.search.session import Session
from dolq_engine.search.sharing import Sharing

# How often in one round the search may go on because the evaluators turned down its best model.
VETOES = 100


class Loop:
    """The rounds in one frame."""

    def __init__(self, session: Session, archive: Archive, frame: Frame) -> None:
        self._session, self._archive, self._frame = session, archive, frame
        self._jury, self._ledger = session.jury, session.jury.ledger
        self._base = session.context_in(frame)
        self._pool = session.pools[frame] = Pool(self._allow, frame.known.definitions)
        suggested = [term for text in frame.knowledge.suggested for term in self._base.parse(text)]
        self._pool.add(suggested, "suggested")
        frame.names.add(suggested, hindsight=False)
        self._pool_named()
        sharing = Sharing.of(session.settings, len(frame.data.experiments))
        self._selection = Selection(frame, self._pool, archive, sharing, session.clock.check)
        self._rates, points = self._selection.rates, self._selection.points
        self._feedback = Feedback(
            points={x: points[x] for x in frame.data.variables if x in points},
            unexplained=self._rates,
            trials=session.trials,
        )
        self._base = replace(
            self._base, regression=self._selection.regression, check=session.clock.check
        )
        self._views: dict[Entry, tuple[object, Scored]] = {}
        self._chosen: list[tuple[Scored, Scored]] = []  # by a plugin's method: best and current

    def run(self) -> None:
        session, idle = self._session, 0
        session.stopped = "rounds"
        session.last_resort = self._selection.try_known
        try:
            if session.team.method:
                self._advance([])  # its first choice is the last resort
            for number in range(1, session.settings.iterations + 1):
                before = self._feedback.best and self._feedback.best.candidate.structure
                self._update(round=number)
                proposed = self._propose()
                self._advance(proposed, self._is_early)
                self._evaluate()
                best = self._announce()
                # One imitation can always be bettered by another, so that is no progress for long.
                imitates = number > 2 and self._frame.intricacy(best.candidate) > INTRICATE
                idle = idle + 1 if imitates or before == best.candidate.structure else 0
                if idle >= self._patience(best):
                    session.stopped = "tokens" if session.llm_spent else "finished"
                    return
                session.clock.check()
        finally:
            session.chosen += [(best.candidate, self._frame) for best, _ in self._chosen]

    def _pool_named(self) -> None:
        """Offer the terms of the mechanisms, so that they can be recombined."""
        session, frame = self._session, self._frame
        frame.names.hearsay = session.team.uses_llm
        variables = set(frame.data.variables)
        for terms in (*session.named, session.named_late):
            usable = [term for term in terms if term.shape.variables <= variables]
            for term in usable:
                self._pool.add([term], term.origin)
            late = terms is session.named_late
            fits = {term.state for term in terms} <= set(frame.open) and not frame.known.processes
            frame.names.add(usable, late, whole=fits and not late and usable == terms)

    @property
    def _context(self) -> Context:
        return replace(self._base, feedback=self._feedback)

    @property
    def _is_early(self) -> bool:
        """Whether rivals can wait for the next round. An LLM's terms are judged among them now."""
        session, feedback = self._session, self._feedback
        goes_on = feedback.round == 1 < session.settings.iterations and session.team.proposers
        return bool(goes_on) and not feedback.heard

    def _update(self, **changes: object) -> None:
        self._feedback = replace(self._feedback, insight=self._jury.insight, **changes)  # type: ignore[arg-type]

    def _patience(self, best: Scored) -> float:
        """An LLM may yet think of something new or simpler, so it is asked longer."""
        patience, feedback = self._session.settings.patience, self._feedback
        proposers = self._session.active(self._session.team.proposers)
        asking = feedback.heard and not self._session.llm_spent
        if self._selection.is_settled:
            # With inner constants, a stray factor of an LLM's term can pass for a constant.
            return 1 if asking and any(term.inner for term in best.candidate.terms) else 0
        if self._is_outdone():
            return 0
        if asking:
            return patience if feedback.adequate and feedback.simple else math.inf
        return 0 if not proposers else 1 if feedback.adequate else patience

    def _is_outdone(self) -> bool:
        """Whether a simple model that leaves only noise is out of reach for further rounds."""
        archive, ours = self._archive, self._selection.best
        leader = archive.best()
        if not (leader and ours and is_established(leader.fit)) or self._feedback.heard:
            return False
        # Another reading of the table needs the same rounds to reach the same terms.
        same = leader.frame.smooth is self._frame.smooth
        behind = same and archive.score(ours) > archive.score(leader) + HOPELESS
        return leader.frame.intricacy(leader.model) <= 1 and (behind or self._frame.is_wide)

    def _propose(self) -> list[Model]:
        models, hindsight, tokens = [], self._feedback.best is not None, self._tokens
        for name, proposer in self._session.active(self._session.team.proposers).items():
            ideas = []
            with self._session.affordable():
                ideas = list(proposer.propose(self._feedback, self._context))
            whole = [idea for idea in ideas if isinstance(idea, Model)]
            loose = [idea for idea in ideas if isinstance(idea, Term)]
            self._pool.add([*loose, *(term for model in whole for term in model.terms)], name)
            if proposer.informed:
                self._frame.names.add(loose, hindsight)
                for model in whole:
                    self._frame.names.add(model.terms, hindsight, whole=True)
            models += whole
        self._update(heard=self._tokens > tokens)
        return models

    @property
    def _tokens(self) -> int:
        return self._base.llm.tokens if self._base.llm else 0

    def _advance(self, proposed: list[Model], early: bool = False) -> None:
        method, minimize = self._session.team.method, self._archive.fitter.minimize
        if method is None:
            self._selection.advance(proposed, early)
            return

        def allowed(term: Term) -> bool:
            return term.id not in self._ledger.forbidden

        self._chosen.append(method.select(proposed, allowed, minimize, self._context))

    def _evaluate(self) -> None:
        """Vetting goes first, so that no advice is paid for on a model that it turns down."""
        ledger = self._ledger
        self._update(previous=self._feedback.current)
        voted = self._vet() + self._ask(self._jury.advising)
        judged = self._feedback.current
        assert judged is not None
        rival_ids = [{term.id for term in rival.candidate.terms} for rival in self._feedback.rivals]
        ledger.weigh_judges(
            [t for t in judged.candidate.terms if all(t.id in x for x in rival_ids)]
        )
        verdicts = ledger.close_round(voted)
        ledger.forget(self._session.settings.forgetting, self._base.rng)
        self._update(verdicts=verdicts, bans=tuple(ledger.bans.values()))
        if self._look().candidate.structure != judged.candidate.structure and not self._chosen:
            self._vet()
        self._update(current=judged)

    def _vet(self) -> list[Term]:
        """Search on until the best model is one that the vetting evaluators have let pass."""
        ledger, voted, asked = self._ledger, list[Term](), set[object]()
        for _ in range(VETOES):
            model = self._look().candidate
            if model.structure in asked:
                break
            asked.add(model.structure)
            before = ledger.penalty(model), len(ledger.forbidden)
            voted += self._ask(self._jury.vetting)
            for finding in ledger.forbidden.values():
                if any(term.id == finding.term.id for term in self._frame.known.terms):
                    raise InputError(
                        f"The given term {finding.term} was removed: {finding.reason}."
                    )
                self._pool.ban(finding.term)
            refused = {state: self._pool.refused(state) for state in self._frame.open}
            for finding in imitations(model, refused, self._selection.points):
                ledger.forbidden[finding.term.id] = finding
                self._pool.ban(finding.term)
            if (ledger.penalty(model), len(ledger.forbidden)) != before:
                self._advance([])
        return voted

    def _ask(self, evaluators: Mapping[str, Evaluator]) -> list[Term]:
        voted = []
        for name, evaluator in self._session.active(evaluators).items():
            with self._session.affordable():
                voted += self._jury.ask(name, evaluator, self._context)
            self._update()
        return voted

    def _look(self) -> Scored:
        """Bring the feedback up to date with the standings. Returns the best."""
        entry, others = self._selection.best, []
        if self._chosen:
            best, current = self._chosen[-1]
        elif entry is None:
            raise NoModel(self._session.why_none())
        else:
            best = current = self._view(entry, entry)
            close = rivals(self._archive, entry, self._archive.ranked(self._frame))
            others = [self._view(rival, entry) for rival in close]
        model = best.candidate
        pairs = zip(self._rates.items(), model.rates(self._selection.points), strict=True)
        self._update(
            best=best,
            current=current,
            rivals=tuple(others),
            adequate=entry is not None and is_adequate(entry.fit),
            simple=self._frame.intricacy(model) <= 1,
            unexplained={state: np.nan_to_num(rate - part) for (state, rate), part in pairs},
        )
        return best

    def _view(self, entry: Entry, best: Entry) -> Scored:
        version = (self._archive.score(entry), best)
        if entry not in self._views or self._views[entry][0] != version:
            self._views[entry] = version, self._archive.scored(entry, self._archive.offset(best))
        return self._views[entry][1]

    def _announce(self) -> Scored:
        session, best = self._session, self._feedback.best
        assert best is not None
        session.rounds += 1
        leader = self._archive.best()
        shown = self._view(leader, leader) if leader and not self._chosen else best
        self._base.emit(
            RoundFinished(
                round=session.rounds,
                seconds=session.clock.seconds,
                score=shown.score,
                equations=shown.candidate.equations(),
                errors=shown.errors,
                terms_in_pool=len(self._pool),
                tokens=self._tokens,
            )
        )
        return best

    def _allow(self, term: Term) -> Term | None:
        if self._jury.admits(term, self._base) and not (
            self._frame.is_autonomous and term.uses(TIME)
        ):
            return self._frame.knowledge.bound(term, self._frame.data.variables)
        return None
