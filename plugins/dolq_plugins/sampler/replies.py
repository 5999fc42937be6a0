"""What is read from one of the Sampler's replies."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from dolq_engine.api import Candidate, Context, Dataset, ParseError, Term, dig, plain
from dolq_plugins.sampler.schemas import BLOCKS

MOST_READ = 40  # terms an equation; a server that ignores the schema may send any number
LONGEST_TERM = 200  # characters
LONGEST_REASON = 120
JUNK = 0.5  # a reply is junk with more rejected terms than this for each one that was read


@dataclass
class Reading:
    """The terms of one proposed system, loose `blocks`, and why other terms were rejected."""

    terms: dict[str, Term] = field(default_factory=dict)
    blocks: list[Term] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)

    @property
    def named(self) -> list[Term]:
        """Any word reads as a constant, so only the terms with a variable show anything."""
        return [term for term in (*self.blocks, *self.terms.values()) if term.shape.variables]

    @property
    def has_equations(self) -> bool:
        return any(term.shape.variables for term in self.terms.values())

    @property
    def is_junk(self) -> bool:
        return not self.has_equations or len(self.rejected) > JUNK * len(self.terms)

    def candidate(self, context: Context) -> Candidate:
        return Candidate.of(context.data.state_names, self.terms.values())


def read(answer: Any, context: Context) -> Reading:
    """Every term in a reply that can be read, whatever is wrong with the rest."""
    reading = Reading()
    for state in context.data.state_names:
        ideas = dig(answer, state) or dig(answer, f"d{state}/dt")
        for term in _readable(ideas, state, context, reading.rejected):
            reading.terms.setdefault(term.id, term)
    reading.blocks += _readable(dig(answer, BLOCKS), "", context, reading.rejected)
    return reading


def _readable(ideas: Any, state: str, context: Context, rejected: list[str]) -> Iterator[Term]:
    for idea in (ideas if isinstance(ideas, list) else [ideas] if ideas else [])[:MOST_READ]:
        try:
            yield from _terms(idea, state, context)[:MOST_READ]
        except ParseError as error:
            rejected.append(plain(str(error), 140))


def _terms(idea: Any, state: str, context: Context) -> list[Term]:
    if not isinstance(idea, str):
        raise ParseError("Each term must be a string.")
    text, _, reason = idea.partition("#")
    if len(text) > LONGEST_TERM:
        raise ParseError(f"A term may have at most {LONGEST_TERM} characters.")
    formula = text.rpartition("=")[2].strip()
    terms = context.parse(formula, state)
    # `S` may be short for `susceptible`, but only in a term that would else have no variable.
    if not any(term.shape.variables for term in terms):
        with suppress(ParseError):
            terms = context.parse(_spelled_out(formula, context.data), state)
    if "*" in formula and not any(term.shape.variables for term in terms):
        raise ParseError(f"{formula[:80]!r} uses none of the variables.")
    return [replace(term, reason=plain(reason, LONGEST_REASON)) for term in terms]


def _spelled_out(formula: str, data: Dataset) -> str:
    """The formula with a variable in place of each name that is its initial or its description."""

    def meant(match: re.Match[str]) -> str:
        word = match[0].lower()
        names = [
            variable.name
            for variable in (*data.states, *data.inputs)
            if word in (variable.name.lower(), variable.name[0].lower(), variable.description)
        ]
        return names[0] if len(names) == 1 and match[0] not in data.variables else match[0]

    return re.sub(r"\b[^\W\d]\w*\b(?! *[(.\[])", meant, formula)
