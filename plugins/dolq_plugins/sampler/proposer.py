"""The Sampler."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from dolq_engine.api import (
    Candidate,
    Context,
    Feedback,
    Notice,
    Proposer,
    Request,
    Term,
    dig,
    object_of,
    render,
)
from dolq_plugins.sampler.features import behaviour, leftovers
from dolq_plugins.sampler.replies import Reading, grammar, read, system_schema
from dolq_plugins.sampler.variants import linear, swapped

TEMPLATES = Path(__file__).parent
TOKENS_A_TERM = 40  # with its reason
JUNK = 0.5  # a reply is junk with more rejected terms than this for each one that was read
PAPER_CANDIDATES = 3
PAPER_TEMPERATURE = 0.9


@dataclass
class Memory:
    """`rng` is the Sampler's own, so that asking an LLM does not disturb the search."""

    rng: np.random.Generator
    named: dict[str, None] = field(default_factory=dict)
    rejected: list[str] = field(default_factory=list)
    constrained: bool = False
    afresh: bool = False


class Sampler(Proposer):
    """An LLM names terms from the description, the data's features and the feedback."""

    uses_llm: ClassVar[bool] = True

    style: Literal["default", "paper"] = Field("default", description="`paper`: as published.")
    terms: int = Field(4, ge=1, le=12, description="The most terms an equation in one reply.")
    temperature: float | None = Field(None, ge=0, le=2, description="By default the server's.")
    grammar: Literal["auto", "always", "never"] = Field(
        "auto", description="When to hold the model to simple terms; `auto`: once it writes junk."
    )

    def propose(self, feedback: Feedback, context: Context) -> Iterable[Term | Candidate]:
        if "sampler" not in context.memory:
            rng = context.rng.spawn(1)[0]
            context.memory["sampler"] = Memory(rng, constrained=self.grammar == "always")
        memory: Memory = context.memory["sampler"]
        if self.style == "paper":
            return self._as_published(feedback, context, memory)
        reading = self._read_one(feedback, context, memory)
        junk = not reading.usable or len(reading.rejected) > JUNK * len(reading.terms)
        if junk and self.grammar == "auto" and not memory.constrained:
            memory.constrained = True
            context.emit(Notice(text="The LLM's terms are unreadable: holding it to a grammar."))
            if not reading.usable:
                reading = self._read_one(feedback, context, memory)
        if not reading.usable:
            return linear(context)
        variants = swapped(reading.terms.values(), context)
        return [reading.candidate(context), *linear(context), *variants]

    def _read_one(self, feedback: Feedback, context: Context, memory: Memory) -> Reading:
        data = context.data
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
        pattern = grammar(data.variables) if memory.constrained else None
        schema = system_schema(data.state_names, self.terms, pattern)
        reading = read(self._ask(prompt, schema, context, memory), context)
        named = dict.fromkeys(map(str, reading.terms.values()))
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
        system = system_schema(context.data.state_names, self.terms)
        shared = {"$defs": system.pop("$defs")}
        count = {"minItems": PAPER_CANDIDATES, "maxItems": PAPER_CANDIDATES}
        schema = object_of({"candidates": {"type": "array", "items": system} | count}) | shared
        prompt = render(TEMPLATES / "paper.jinja", data=context.data, feedback=feedback)
        answer = self._ask(prompt, schema, context, memory)
        readings = (read(dig(answer, "candidates", i), context) for i in range(PAPER_CANDIDATES))
        return [r.candidate(context) for r in readings if r.terms and not r.rejected]

    def _ask(self, prompt: str, schema: dict[str, Any], context: Context, memory: Memory) -> Any:
        assert context.llm is not None
        paper = self.style == "paper"
        terms = self.terms * len(context.data.states) * (PAPER_CANDIDATES if paper else 1)
        request = Request(
            "sampler",
            render(TEMPLATES / "system.jinja", paper=paper, most=self.terms),
            prompt,
            schema,
            TOKENS_A_TERM * (terms + 1),
            PAPER_TEMPERATURE if paper and self.temperature is None else self.temperature,
            int(memory.rng.integers(2**30)),
        )
        return context.llm.ask(request, salvage=not paper)
