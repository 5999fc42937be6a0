"""The shape of the Scientist's replies, and the findings that are read from them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dolq_engine.api import Finding, Term, Vote, dig, object_of, plain

VOTES: dict[str, Vote] = {"good": "keep", "neutral": "hold", "bad": "remove"}
LONGEST_REASON = 100  # characters
LONGEST_INSIGHT = 300
PAPER_MOST_GOOD = 3  # terms an equation


def schema(
    terms: Sequence[Term], each: Mapping[str, Any] = {}, overall: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """One required key for each term's id. The reason comes first, so that it informs the grade."""
    reason = {"type": "string", "maxLength": LONGEST_REASON}
    grade = object_of({"reason": reason, **each, "grade": {"type": "string", "enum": list(VOTES)}})
    grades = object_of({term.id: {"$ref": "#/$defs/grade"} for term in terms})
    insight = {"type": "string", "maxLength": LONGEST_INSIGHT}
    return object_of({"grades": grades, **overall, "insight": insight}) | {
        "$defs": {"grade": grade}
    }


def tally(term: Term, answers: Sequence[Any]) -> Finding | None:
    """The majority's vote, or hold without a majority; None if no answer grades the term."""
    entries = (dig(answer, "grades", term.id) for answer in answers)
    cast = [
        Finding(term, VOTES[grade], plain(dig(entry, "reason"), 2 * LONGEST_REASON))
        for entry in entries
        if (grade := plain(dig(entry, "grade")).lower()) in VOTES
    ]
    if len(cast) < 2:
        return cast[0] if cast else None
    vote, count = Counter(finding.vote for finding in cast).most_common(1)[0]
    if 2 * count <= len(cast):
        return Finding(term, "hold", f"no majority among {len(cast)} votes")
    reason = next(finding.reason for finding in cast if finding.vote == vote)
    return Finding(term, vote, f"{reason} ({count} of {len(cast)} votes)".strip())


def insight(answers: Sequence[Any]) -> str:
    insights = (plain(dig(answer, "insight"), 2 * LONGEST_INSIGHT) for answer in answers)
    return next(filter(None, insights), "")


def rationed(findings: Iterable[Finding]) -> Iterable[Finding]:
    """The paper's limit on good grades: those past it count as neutral."""
    good: Counter[str] = Counter()
    for finding in findings:
        good[finding.term.state] += finding.vote == "keep"
        excess = finding.vote == "keep" and good[finding.term.state] > PAPER_MOST_GOOD
        yield replace(finding, vote="hold") if excess else finding
