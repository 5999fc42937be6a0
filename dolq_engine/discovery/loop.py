"""The loop: propose, pool, screen, fit, score, evaluate, and again until nothing more is gained."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.discovery.answering import answer
from dolq_engine.discovery.rates import RateSearch
from dolq_engine.discovery.settings import SearchSettings
from dolq_engine.discovery.skeleton import is_known
from dolq_engine.discovery.study import Study
from dolq_engine.discovery.trajectories import TrajectorySearch
from dolq_engine.errors import InputError, LLMError
from dolq_engine.fitting.series import arranged
from dolq_engine.llm.client import BudgetSpent
from dolq_engine.model.answer import Answer, Stop
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term
from dolq_engine.roles.context import Context
from dolq_engine.roles.evaluator import Evaluator
from dolq_engine.roles.events import Notice, RoundFinished
from dolq_engine.roles.feedback import Feedback
from dolq_engine.roles.proposer import Proposer
from dolq_engine.roles.team import Team

# How often in one round the search may start over because an evaluator removed its best model.
VETOES = 100
# Second order is tried for at most this many states, and must cut the error by this factor.
SECOND_ORDER_STATES = 2
SECOND_ORDER_GAIN = 4.0

Member = TypeVar("Member", Proposer, Evaluator)


def search(
    settings: SearchSettings, team: Team, context: Context, test: Dataset | None = None
) -> Answer:
    """The best equations for `context.data`, of the order that suits them."""
    with np.errstate(all="ignore"):
        loop = Loop(
            _second_order(settings, team, context)
            if settings.order == 2
            else Study(settings, team, context)
        )
        loop.run()
        if settings.order is None and loop.wants_second_order():
            context.emit(Notice(text="First-order equations fall short; trying second order."))
            second = Loop(_second_order(settings, team, context, loop.study.started), loop.rounds)
            second.run(required=False)
            if second.beats(loop):
                loop = second
            loop.rounds, loop.stopped, loop.failure = second.rounds, second.stopped, second.failure
        found = answer(loop.study, test)
    return found.model_copy(
        update={"rounds": loop.rounds, "stopped": loop.stopped, "failure": loop.failure}
    )


def _second_order(
    settings: SearchSettings, team: Team, context: Context, started: float | None = None
) -> Study:
    derivatives = {}
    for state in context.data.state_names:
        name = f"{state.rstrip('_')}_dot"
        while name in (*context.data.variables, *derivatives):
            name += "2"
        derivatives[name] = state
    data = arranged(context.data, [*context.data.state_names, *derivatives])
    own = replace(context, data=data, feedback=Feedback(), memory={})
    return Study(settings, team, own, derivatives, started)


class Loop:
    def __init__(self, study: Study, rounds: int = 0) -> None:
        self.study, self.context, self.feedback = study, study.context, study.context.feedback
        self.rounds = rounds
        self.stopped: Stop = "rounds"
        self.failure: str | None = None
        self._llm_spent = False
        rates = study.settings.method == "rates"
        self._method = RateSearch(study) if rates else TrajectorySearch(study)
        self.feedback.points = study.ranking.series.points(study.ranking.smooth.nodes)

    def run(self, required: bool = True) -> None:
        """An interruption or a dead LLM keeps the best so far, if a round has given one."""
        try:
            self.stopped = self._rounds()
        except (KeyboardInterrupt, LLMError) as error:
            if required and not self.rounds:
                raise
            self.stopped = "failed" if isinstance(error, LLMError) else "interrupted"
            self.failure = str(error) or None
        self._method.conclude()

    def wants_second_order(self) -> bool:
        study, best = self.study, self.study.ranking.best
        if (
            best is None
            or self.stopped not in ("finished", "rounds")
            or study.settings.method == "rates"
        ):
            return False
        if (
            len(best.candidate.states) > SECOND_ORDER_STATES
            or study.skeleton.known.terms
            or study.context.knowledge.conserved
        ):
            return False
        clocked = any(term.uses("t") for term in best.candidate.terms)
        return (clocked and len(best.candidate.states) == 1) or not study.ranking.explains(best.fit)

    def beats(self, other: "Loop") -> bool:
        ours, theirs = self.study.ranking.best, other.study.ranking.best
        if ours is None or theirs is None or not self.study.ranking.explains(ours.fit):
            return False
        errors = [
            sum(loop.study.ranking.errors(e.fit).values()) + 1e-14
            for loop, e in ((self, ours), (other, theirs))
        ]
        cheaper = ours.score.structure < theirs.score.structure
        return errors[0] < errors[1] * (1.1 if cheaper else 1 / SECOND_ORDER_GAIN)

    def _rounds(self) -> Stop:
        study, settings, feedback = self.study, self.study.settings, self.feedback
        idle = 0
        for feedback.round in range(1, settings.iterations + 1):
            before, version = feedback.best, study.pool.version
            proposed = self._propose()
            self._method.advance(proposed)
            self._evaluate()
            assert feedback.best is not None
            self._announce()
            same = (
                before is not None
                and before.candidate.structure == feedback.best.candidate.structure
            )
            idle = idle + 1 if same else 0
            if study.out_of_time:
                return "time"
            asking = any(p.uses_llm for p in self._active(study.team.proposers).values())
            if asking:
                done = feedback.adequate and idle >= settings.patience
            else:
                done = idle >= (1 if feedback.adequate else settings.patience)
                done = (done and feedback.round > 1) or (
                    version == study.pool.version and not proposed and idle > 0
                )
            if done or study.is_settled or not self._active(study.team.proposers):
                return "tokens" if self._llm_spent else "finished"
        return "rounds"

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
        measured = ranking.smooth.rates.reshape(-1, len(best.states)).T
        pairs = zip(best.states, measured, best.rates(feedback.points), strict=True)
        feedback.unexplained = {state: np.nan_to_num(rate - model) for state, rate, model in pairs}

    def _announce(self) -> None:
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
