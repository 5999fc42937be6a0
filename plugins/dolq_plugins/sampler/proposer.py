"""The Sampler."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from dolq_engine.api import (
    Candidate,
    Context,
    Feedback,
    Mechanism,
    Notice,
    Proposer,
    Request,
    Term,
    dig,
    render,
)
from dolq_plugins.sampler import mechanisms, schemas
from dolq_plugins.sampler.features import behaviour, leftovers
from dolq_plugins.sampler.replies import Reading, read
from dolq_plugins.sampler.variants import Variants, trimmed

TEMPLATES = Path(__file__).parent
TOKENS_A_TERM = 40  # with its reason
TOKENS_FOR_BLOCKS = 80
CONSTRAINED_TEMPERATURE = 1.2  # a weak model repeats itself, and the grammar keeps it readable
PAPER_CANDIDATES = 3
PAPER_TERMS = 12  # that a reply has room for, in each equation on average
PAPER_TEMPERATURE = 0.9


@dataclass
class Memory:
    """`rng` is the Sampler's own, so that asking an LLM does not disturb the search."""

    rng: np.random.Generator
    variants: Variants
    named: dict[str, None] = field(default_factory=dict)
    rejected: list[str] = field(default_factory=list)
    constrained: bool = False
    afresh: bool = False
    asked: set[str] = field(default_factory=set)


class Sampler(Proposer):
    """An LLM proposes mechanisms, or if it cannot, terms, from the description and the feedback."""

    uses_llm: ClassVar[bool] = True

    style: Literal["default", "paper"] = Field("default", description="`paper`: as published.")
    rivals: int = Field(4, ge=1, le=8, description="The most mechanisms in one reply.")
    turns: int = Field(3, ge=0, description="The most requests for mechanisms; 0 asks for terms.")
    terms: int = Field(4, ge=1, le=12, description="The most terms an equation in one reply.")
    temperature: float | None = Field(
        None, ge=0, le=2, description="By default the server's, or 1.2 under the grammar."
    )
    grammar: Literal["auto", "always", "never"] = Field(
        "auto", description="When to hold the model to simple terms; `auto`: once it writes junk."
    )

    def mechanisms(self, feedback: Feedback, context: Context) -> Iterable[Mechanism]:
        if self.grammar == "always" or feedback.round > self.turns:
            return []
        able = feedback.round == 1 or self._gave_mechanisms(feedback)
        if not able or not mechanisms.could_gain(feedback):
            return []
        assert context.llm is not None
        request = mechanisms.request(context.data, feedback, self.rivals)
        request = replace(
            request, temperature=self.temperature, seed=_seed(context.rng.spawn(1)[0])
        )
        return mechanisms.read(context.llm.ask(request), self.rivals)

    def _gave_mechanisms(self, feedback: Feedback) -> bool:
        return bool(feedback.trials) and not mechanisms.is_junk(feedback.trials)

    def propose(self, feedback: Feedback, context: Context) -> Iterable[Term | Candidate]:
        if "sampler" not in context.memory:
            weak = self.grammar == "auto" and mechanisms.is_junk(feedback.trials)
            rng, held = context.rng.spawn(1)[0], weak or self.grammar == "always"
            context.memory["sampler"] = Memory(rng, Variants(context), constrained=held)
        memory: Memory = context.memory["sampler"]
        if self.style == "paper":
            return self._as_published(feedback, context, memory)
        if self._gave_mechanisms(feedback):  # their terms are in the pool already
            return memory.variants.linear
        warned = bool(memory.rejected)
        reading = self._read_one(feedback, context, memory)
        if reading is None:
            return []
        junk = reading.is_junk or (warned and bool(reading.rejected))
        if junk and self.grammar == "auto" and not memory.constrained:
            memory.constrained = True
            context.emit(Notice(text="The LLM's terms are unreadable: holding it to a grammar."))
            if not reading.named:
                reading = self._read_one(feedback, context, memory) or reading
        system = [reading.candidate(context)] if reading.terms else []
        loose = [*memory.variants.linear, *memory.variants.of(reading.named)]
        if feedback.best and feedback.adequate and feedback.simple:  # it may be the answer
            loose += trimmed(feedback.best.candidate.terms)
        return [*system, *loose]

    def _read_one(self, feedback: Feedback, context: Context, memory: Memory) -> Reading | None:
        assert context.llm is not None
        data, held = context.data, memory.constrained
        prompt = render(
            TEMPLATES / "prompt.jinja",
            data=data,
            feedback=feedback,
            behaviour=behaviour(data),
            leftovers=leftovers(feedback),
            afresh=memory.afresh,
            named=list(memory.named),
            rejected=memory.rejected,
        )
        # Under the grammar a model is sampled, so that the same prompt brings other terms.
        if prompt in memory.asked and not held:
            return None
        memory.asked.add(prompt)
        system = (schemas.constrained if held else schemas.free)(data, self.terms)
        role = TEMPLATES / ("constrained.jinja" if held else "system.jinja")
        request = Request(
            "sampler",
            render(role, most=self.terms),
            prompt,
            schemas.with_blocks(system, data),
            TOKENS_FOR_BLOCKS + TOKENS_A_TERM * (self.terms * len(data.states) + 1),
            self._temperature(CONSTRAINED_TEMPERATURE if held else None),
            _seed(memory.rng),
        )
        reading = read(context.llm.ask(request), context)
        named = dict.fromkeys(map(str, reading.named))
        # A model that repeats itself needs feedback, and one that copies the feedback needs none.
        if 2 * len(named.keys() - memory.named.keys()) < len(named):
            memory.afresh = not memory.afresh
        memory.named |= named
        memory.rejected = reading.rejected
        return reading

    def _as_published(
        self, feedback: Feedback, context: Context, memory: Memory
    ) -> list[Candidate]:
        """Whole candidates, each of which is lost if one of its terms cannot be read."""
        assert context.llm is not None
        data = context.data
        feedback = replace(  # the bias is the optimizer's own
            feedback,
            verdicts=tuple(x for x in feedback.verdicts if x.term.shape.factors),
            bans=tuple(term for term in feedback.bans if term.shape.factors),
        )
        request = Request(
            "sampler",
            render(TEMPLATES / "paper-system.jinja"),
            render(TEMPLATES / "paper.jinja", data=data, feedback=feedback),
            schemas.candidates(schemas.free(data), PAPER_CANDIDATES),
            TOKENS_A_TERM * (PAPER_TERMS * len(data.states) * PAPER_CANDIDATES + 1),
            self._temperature(PAPER_TEMPERATURE),
            _seed(memory.rng),
        )
        answer = context.llm.ask(request, salvage=False)
        readings = (read(dig(answer, "candidates", i), context) for i in range(PAPER_CANDIDATES))
        return [r.candidate(context) for r in readings if r.terms and not r.rejected]

    def _temperature(self, default: float | None) -> float | None:
        return default if self.temperature is None else self.temperature


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**30))
