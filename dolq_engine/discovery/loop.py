"""The loop: propose, pool, screen, fit, score, evaluate, and again until nothing more is gained."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from dolq_engine.discovery.rates import RateSearch
from dolq_engine.discovery.skeleton import is_known
from dolq_engine.discovery.study import Study
from dolq_engine.discovery.trajectories import TrajectorySearch
from dolq_engine.errors import InputError, LLMError
from dolq_engine.llm.client import BudgetSpent
from dolq_engine.model.answer import Stop
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import Notice, RoundFinished
from dolq_engine.plugin.roles.proposer import Proposer

# How often in one round the search may start over because an evaluator removed its best model.
VETOES = 100

Member = TypeVar("Member", Proposer, Evaluator)


class Loop:
    def __init__(self, study: Study, rounds: int = 0) -> None:
        self.study, self.context, self.feedback = study, study.context, study.context.feedback
        self.rounds = rounds
        self.stopped: Stop = "rounds"
        self.failure: str | None = None
        self._llm_spent = False
        self._method = (RateSearch if study.settings.method == "rates" else TrajectorySearch)(study)
        self.feedback.points = study.ranking.series.points(study.ranking.smooth.nodes)
        rates = study.ranking.smooth.rates.reshape(-1, len(study.skeleton.states)).T
        self.feedback.unexplained = self._rates = dict(
            zip(study.skeleton.states, rates, strict=True)
        )

    def run(self) -> None:
        """An interruption or a dead LLM keeps the best so far, if a round has given one."""
        try:
            self.stopped = self._rounds()
        except (KeyboardInterrupt, LLMError) as error:
            if not self.rounds:
                raise
            self.stopped = "failed" if isinstance(error, LLMError) else "interrupted"
            self.failure = str(error) or None
        self._method.conclude()

    def _rounds(self) -> Stop:
        study, feedback, idle = self.study, self.feedback, 0
        for number in range(1, study.settings.iterations + 1):
            feedback.round, before = number, feedback.best
            self._method.advance(self._propose())
            self._evaluate()
            self.announce()
            same = (
                before
                and feedback.best
                and before.candidate.structure == feedback.best.candidate.structure
            )
            idle = idle + 1 if same else 0
            if study.out_of_time:
                return "time"
            if idle >= self._patience():
                return "tokens" if self._llm_spent else "finished"
        return "rounds"

    def _patience(self) -> float:
        """An LLM may yet think of something new or simpler, so it is asked longer."""
        patience, proposers = self.study.settings.patience, self._active(self.study.team.proposers)
        asking = any(proposer.uses_llm for proposer in proposers.values())
        if self.study.is_settled:
            # With inner constants, a stray factor of an LLM's term can pass for a constant.
            best = self.feedback.best
            return 1 if asking and best and any(t.inner for t in best.candidate.terms) else 0
        if asking:
            return patience if self.feedback.adequate and self.feedback.simple else math.inf
        return 0 if not proposers else 1 if self.feedback.adequate else patience

    def _propose(self) -> list[Candidate]:
        candidates = []
        for name, proposer in self._active(self.study.team.proposers).items():
            try:
                ideas = list(proposer.propose(self.feedback, self.context))
            except BudgetSpent as spent:
                self._give_up_llm(spent)
                continue
            whole = [idea for idea in ideas if isinstance(idea, Candidate)]
            loose = [idea for idea in ideas if isinstance(idea, Term)]
            self.study.pool.add([*loose, *(term for c in whole for term in c.terms)], name)
            candidates += whole
        return candidates

    def _evaluate(self) -> None:
        """Binding evaluators go first, so that no advice is paid for on a model they remove."""
        study, feedback, ledger = self.study, self.feedback, self.study.ledger
        feedback.previous = feedback.current
        evaluators = self._active(study.team.evaluators)
        binding = {name: e for name, e in evaluators.items() if e.sway == math.inf}
        voted = self._vet(binding)
        voted += self._ask({name: e for name, e in evaluators.items() if name not in binding})
        assert feedback.current is not None
        rivals = [{term.id for term in rival.candidate.terms} for rival in feedback.rivals]
        ledger.weigh_judges(
            [t for t in feedback.current.candidate.terms if all(t.id in ids for ids in rivals)]
        )
        feedback.verdicts = ledger.close_round(voted)
        ledger.forget(study.settings.forgetting, self.context.rng)
        feedback.bans = tuple(ledger.bans.values())
        judged = feedback.current
        self._look()
        assert feedback.best is not None
        if feedback.best.candidate.structure != judged.candidate.structure:
            self._vet(binding)
        feedback.current = judged

    def _vet(self, binding: Mapping[str, Evaluator]) -> list[Term]:
        """Search on until the best model has no term that these evaluators remove."""
        study, voted = self.study, list[Term]()
        for _ in range(VETOES):
            before = len(study.ledger.forbidden)
            self._look()
            voted += self._ask(binding)
            for finding in study.ledger.forbidden.values():
                if any(is_known(t) and t.id == finding.term.id for t in study.skeleton.known.terms):
                    raise InputError(
                        f"The given term {finding.term} was removed: {finding.reason}."
                    )
                study.pool.ban(finding.term)
            if len(study.ledger.forbidden) == before:
                break
            self._method.advance([])
        self._look()
        return voted

    def _ask(self, evaluators: Mapping[str, Evaluator]) -> list[Term]:
        assert self.feedback.current is not None
        voted = []
        for name, evaluator in evaluators.items():
            try:
                findings = evaluator.evaluate(self.feedback.current.candidate, self.context)
                voted += [finding.term for finding in self.study.ledger.record(name, findings)]
            except BudgetSpent as spent:
                self._give_up_llm(spent)
        return voted

    def _look(self) -> None:
        """Bring the feedback up to date with the standings."""
        feedback, ranking = self.feedback, self.study.ranking
        feedback.best, feedback.current, rivals = self._method.standings()
        feedback.rivals = tuple(rivals)
        feedback.adequate = ranking.best is not None and ranking.is_adequate(ranking.best.fit)
        best = feedback.best.candidate
        feedback.simple = self.study.intricacy(best) <= 1
        pairs = zip(best.states, self._rates.values(), best.rates(feedback.points), strict=True)
        feedback.unexplained = {state: np.nan_to_num(rate - model) for state, rate, model in pairs}

    def announce(self) -> None:
        assert self.feedback.best is not None
        best, llm = self.feedback.best, self.context.llm
        self.rounds += 1
        self.context.emit(
            RoundFinished(
                round=self.rounds,
                seconds=self.study.seconds,
                score=best.score,
                equations=best.candidate.equations(),
                errors=best.errors,
                terms_in_pool=len(self.study.pool),
                tokens=llm.usage.tokens if llm else 0,
            )
        )

    def _active(self, members: Mapping[str, Member]) -> dict[str, Member]:
        return {name: m for name, m in members.items() if not (m.uses_llm and self._llm_spent)}

    def _give_up_llm(self, spent: BudgetSpent) -> None:
        if not self._llm_spent:
            self.context.emit(Notice(text=f"{spent} Going on without the LLM.", level="warning"))
        self._llm_spent = True
