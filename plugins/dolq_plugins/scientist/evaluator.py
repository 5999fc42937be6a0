"""The Scientist."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dolq_engine.api import (
    Candidate,
    Context,
    Evaluator,
    Finding,
    Insight,
    Label,
    Objection,
    Request,
    Term,
    render,
)
from dolq_plugins.scientist import grades, review

TEMPLATES = Path(__file__).parent
MOST_RIVALS = 3
MOST_TERMS = 12  # in one request; the rest wait for the next round
# While the search is on the move, tokens do more good with the Sampler: reviews are short, and
# each rest is this many times as long as the search so far.
FEW_TERMS = 4
REST = 3
CONTROLS = 3  # terms that have a name and are in no dispute
TOKENS_A_GRADE = 60  # with its id, its reason and its JSON
TOKENS_FOR_INSIGHT = 120
PAPER_TEMPERATURE = 0.6

# A term's id, whether its coefficient is positive, and whether the data leave it in dispute.
Evidence = tuple[str, bool, bool]


@dataclass
class Memory:
    """`rng` is the Scientist's own, so that asking an LLM does not disturb the search."""

    rng: np.random.Generator
    graded: dict[Evidence, Finding] = field(default_factory=dict)
    insight: str = ""
    next_round: int = 0


class Scientist(Evaluator):
    """An LLM ranks rival models, grades their terms, and names processes and constants."""

    # Odds of e² = 7 to 1: enough to settle what the data leave open, and no more.
    sway: ClassVar[float] = 2.0
    uses_llm: ClassVar[bool] = True

    style: Literal["default", "paper"] = Field("default", description="`paper`: as published.")
    votes: int = Field(1, ge=1, le=9, description="How often to ask, in shuffled order.")
    temperature: float | None = Field(None, ge=0, le=2, description="By default the server's.")

    def evaluate(self, candidate: Candidate, context: Context) -> Iterable[Finding | Insight]:
        """In mid-search, grades matter only if they steer an LLM that proposes terms."""
        if not context.feedback.heard and self.style != "paper":
            return []
        findings = self._findings(candidate, context)
        insight = _memory(context).insight
        return [*findings, Insight(insight)] if insight else findings

    def review(
        self, candidate: Candidate, context: Context
    ) -> Iterable[Finding | Objection | Insight | Label]:
        """Asked only if there are rivals to rank, or terms that have no name yet."""
        feedback, rng = context.feedback, _memory(context).rng
        others = {x.candidate.structure: x.candidate for x in feedback.rivals}
        others.pop(candidate.structure, None)
        models = [candidate, *list(others.values())[:MOST_RIVALS]]
        named = feedback.best and feedback.best.mechanism
        if len(models) == 1 and named:
            return []
        every, agreed = _compared(models)
        disputed = [term for id, term in every.items() if id not in agreed]
        # The terms that all share are graded too, since that shows how far to trust the ranking.
        shared = [term for term in candidate.terms if term.id in agreed]
        room = CONTROLS if named else max(MOST_TERMS - len(disputed), CONTROLS)
        terms = [*shared[:room], *disputed][:MOST_TERMS]
        if not terms:
            return []
        assert context.llm is not None
        answers, ballots = [], []
        for _ in range(self.votes):
            order = rng.permutation(len(models))
            shuffled = [terms[k] for k in rng.permutation(len(terms)).tolist()]
            request = review.request(context.data, [models[k] for k in order], shuffled)
            request = replace(request, temperature=self.temperature, seed=int(rng.integers(2**30)))
            answers.append(context.llm.ask(request, "evaluator"))
            places = review.places(answers[-1], len(models))
            ballots.append([places[k] for k in np.argsort(order)])
        insight = grades.insight(answers)
        return [
            *filter(None, (grades.tally(term, answers) for term in terms)),
            *review.objections(models, ballots, self.sway),
            *review.labels(terms, answers[0]),
            *([Insight(insight)] if insight else []),
        ]

    def _findings(self, candidate: Candidate, context: Context) -> list[Finding]:
        memory = _memory(context)
        if self.style == "paper":
            proposed = _unbiased(candidate).terms
            return list(grades.rationed(self._grade(proposed, [candidate], context, memory)))
        # A choice among models that fail, or are about to be replaced, is not worth its tokens.
        feedback = context.feedback
        held = feedback.previous and feedback.previous.candidate.structure == candidate.structure
        ripe = feedback.adequate and (feedback.simple or held)
        others = [rival.candidate for rival in feedback.rivals if ripe]
        others = [other for other in others if other.structure != candidate.structure]
        models = [candidate, *others[:MOST_RIVALS]]
        terms, agreed = _compared(models)
        evidence = {id: (id, term.coefficient > 0, id not in agreed) for id, term in terms.items()}
        for id in agreed:  # the end of a dispute is no reason to ask again
            if disputed := memory.graded.get((*evidence[id][:2], True)):
                memory.graded[evidence[id]] = disputed
        new = [term for id, term in terms.items() if evidence[id] not in memory.graded]
        new.sort(key=lambda term: (term.id in agreed, term.id))
        new = new[: MOST_TERMS if ripe else FEW_TERMS]
        if new and (ripe or feedback.round >= memory.next_round):
            memory.next_round = (1 + REST) * feedback.round
            for finding in self._grade(new, models, context, memory):
                memory.graded[evidence[finding.term.id]] = finding
        return [
            replace(memory.graded[evidence[id]], term=term)
            for id, term in terms.items()
            if evidence[id] in memory.graded
        ]

    def _grade(
        self, terms: Sequence[Term], models: list[Candidate], context: Context, memory: Memory
    ) -> list[Finding]:
        if not terms:
            return []
        answers = [self._ask(terms, models, context, memory) for _ in range(self.votes)]
        memory.insight = grades.insight(answers) or memory.insight
        return [finding for term in terms if (finding := grades.tally(term, answers))]

    def _ask(
        self, terms: Sequence[Term], models: list[Candidate], context: Context, memory: Memory
    ) -> dict[str, Any]:
        """One vote. Models favour what comes first, so the order is left to chance."""
        assert context.llm is not None
        paper = self.style == "paper"
        terms = [terms[int(i)] for i in memory.rng.permutation(len(terms))]
        prompt = render(
            TEMPLATES / "prompt.jinja",
            paper=paper,
            data=context.data,
            feedback=context.feedback,
            models=[models[i] for i in memory.rng.permutation(len(models))],
            terms=terms,
            bans=[term for term in context.feedback.bans if term.shape.factors],
            unbiased=_unbiased,
        )
        request = Request(
            "scientist",
            render(TEMPLATES / "system.jinja", paper=paper, most_good=grades.PAPER_MOST_GOOD),
            prompt,
            grades.schema(terms),
            TOKENS_A_GRADE * len(terms) + TOKENS_FOR_INSIGHT,
            PAPER_TEMPERATURE if paper and self.temperature is None else self.temperature,
            int(memory.rng.integers(2**30)),
        )
        return context.llm.ask(request, "evaluator", salvage=not paper)


def _compared(models: Sequence[Candidate]) -> tuple[dict[str, Term], set[str]]:
    """Every term by its id, as the first model with it has it, and the ids that all share."""
    terms = {term.id: term for model in reversed(models) for term in model.terms}
    return terms, set.intersection(*({term.id for term in model.terms} for model in models))


def _memory(context: Context) -> Memory:
    if "scientist" not in context.memory:
        context.memory["scientist"] = Memory(context.rng.spawn(1)[0])
    memory: Memory = context.memory["scientist"]
    return memory


def _unbiased(model: Candidate) -> Candidate:
    """Without the constant that the paper's optimizer adds to every equation."""
    return model.with_processes(p for p in model.processes if p.law.shape.factors)
