"""The shape of the Sampler's replies, and what is read from one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dolq_engine.api import Candidate, Context, ParseError, Term, dig, object_of, plain

MOST_READ = 12  # terms an equation; a server that ignores the schema may send any number
LONGEST_TERM = 200  # characters
LONGEST_REASON = 80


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
    """For each state, a list of terms with reasons."""
    term = {"type": "string"} | ({"pattern": pattern} if pattern else {"maxLength": 100})
    idea = object_of({"term": term, "reason": {"type": "string", "maxLength": LONGEST_REASON}})
    ideas = {"type": "array", "items": idea, "minItems": 1, "maxItems": most}
    return object_of({state: {"$ref": "#/$defs/ideas"} for state in states}) | {
        "$defs": {"ideas": ideas}
    }


def grammar(variables: Sequence[str]) -> str:
    """A pattern that admits only products and quotients of a few common factors."""
    name = f"({'|'.join(variables)})"
    argument = rf"(a\*)?{name}( [-+] ({name}|b))?"
    function = rf"(sin|cos|exp|log|sqrt|tanh|sigmoid)\({argument}\)"
    factor = rf"({name}(\*\*[23])?|{function}|\(k \+ {name}(\*\*2)?\))"
    return rf"^(1/)?{factor}([*/]{factor}){{0,2}}$"


def read(answer: Any, context: Context) -> Reading:
    """Every term in a proposed system that can be read, whatever is wrong with the rest."""
    reading = Reading()
    for state in context.data.state_names:
        ideas = dig(answer, state) or dig(answer, f"d{state}/dt") or []
        for idea in (ideas if isinstance(ideas, list) else [ideas])[:MOST_READ]:
            text = idea if isinstance(idea, str) else dig(idea, "term")
            try:
                terms = _terms(text, state, context)
            except ParseError as error:
                reading.rejected.append(plain(str(error), 140))
                continue
            reason = plain(dig(idea, "reason"), 2 * LONGEST_REASON)
            for term in terms[:MOST_READ]:
                reading.terms.setdefault(term.id, replace(term, reason=reason))
    return reading


def _terms(text: Any, state: str, context: Context) -> list[Term]:
    if not isinstance(text, str) or len(text) > LONGEST_TERM:
        raise ParseError(f"A term must be a string of at most {LONGEST_TERM} characters.")
    formula = text.rpartition("=")[2]
    terms = context.parse(formula, state)
    if "*" in formula and not any(term.shape.variables for term in terms):
        raise ParseError(f"{text[:80]!r} uses none of the variables.")
    return terms
