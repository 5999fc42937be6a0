"""The shape of the Sampler's replies, and what is read from one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dolq_engine.api import Candidate, Context, Dataset, ParseError, Term, dig, object_of, plain

MOST_READ = 12  # terms an equation; a server that ignores the schema may send any number
LONGEST_TERM = 200  # characters
LONGEST_REASON = 120


@dataclass
class Reading:
    """The terms of one proposed system, and why the others were rejected."""

    terms: dict[str, Term] = field(default_factory=dict)
    rejected: list[str] = field(default_factory=list)

    @property
    def usable(self) -> bool:
        """Any word reads as a constant, so a constant alone shows nothing."""
        return any(term.shape.variables for term in self.terms.values())

    def candidate(self, context: Context) -> Candidate:
        return Candidate.of(context.data.state_names, self.terms.values())


def system_schema(states: Sequence[str], most: int, pattern: str | None = None) -> dict[str, Any]:
    """For each state, a list of ideas: a formula, then its reason as a Python comment."""
    idea = {"type": "string"} | ({"pattern": pattern} if pattern else {"maxLength": 120})
    # A small model that is made to go on writes junk, unless a pattern holds it.
    least = most if pattern else 1
    ideas = {"type": "array", "items": idea, "minItems": least, "maxItems": most}
    return object_of({state: {"$ref": "#/$defs/ideas"} for state in states}) | {
        "$defs": {"ideas": ideas}
    }


def grammar(variables: Sequence[str]) -> str:
    """A pattern that admits only products and quotients of a few common factors."""
    name = f"({'|'.join(variables)})"
    argument = rf"(a\*)?{name}( [-+] ({name}|b))?"
    function = rf"(sin|cos|exp|log|sqrt|tanh|sigmoid)\({argument}\)"
    factor = rf"({name}(\*\*[23])?|{function}|\((1|K) [-+] {name}(\*\*2)?\))"
    return rf"^-?(k[*/])?{factor}([*/]{factor}){{0,2}} # [a-z]{{1,14}}( [a-z]{{1,14}}){{0,2}}$"


def read(answer: Any, context: Context) -> Reading:
    """Every term in a proposed system that can be read, whatever is wrong with the rest."""
    reading = Reading()
    for state in context.data.state_names:
        ideas = dig(answer, state) or dig(answer, f"d{state}/dt") or []
        for idea in (ideas if isinstance(ideas, list) else [ideas])[:MOST_READ]:
            try:
                for term in _terms(idea, state, context)[:MOST_READ]:
                    reading.terms.setdefault(term.id, term)
            except ParseError as error:
                reading.rejected.append(plain(str(error), 140))
    return reading


def _terms(idea: Any, state: str, context: Context) -> list[Term]:
    if not isinstance(idea, str):
        raise ParseError("Each term must be a string.")
    text, _, reason = idea.partition("#")
    if len(text) > LONGEST_TERM:
        raise ParseError(f"A term may have at most {LONGEST_TERM} characters.")
    formula = text.rpartition("=")[2].strip()
    terms = context.parse(formula, state)
    # A name such as `S` may be a constant or short for `susceptible`, so both readings count.
    if (spelled := _spelled_out(formula, context.data)) != formula:
        terms = context.parse(spelled, state) + [term for term in terms if term.shape.variables]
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
