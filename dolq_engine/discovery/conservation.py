"""Conserved sums, built into a candidate: whatever leaves one state enters another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dolq_engine.discovery.ties import Tie, tied
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Constant, Term


def conserve(
    candidate: Candidate, sums: Sequence[Mapping[str, float]], open_states: Sequence[str]
) -> Candidate:
    """In each sum, one term of each shape balances the others; it is added if there is none."""
    candidate = merged(candidate)
    for weights in sums:
        for shape in dict.fromkeys(t.shape for t in candidate.terms if t.state in weights):
            flows = [t for t in candidate.terms if t.shape == shape and t.state in weights]
            used = [term.state for term in flows]
            spare = [state for state in open_states if state in weights and state not in used]
            sinks = [state for state in used if state in open_states] if len(flows) > 1 else spare
            if sinks:
                candidate = _balanced(candidate, flows, sinks[-1], weights)
    return candidate


def merged(candidate: Candidate) -> Candidate:
    """Terms that differ in their coefficient alone, added up into one."""
    terms: dict[object, Term] = {}
    for position, term in enumerate(candidate.terms):
        key = position if term.origin else (term.id, term.inner)
        if (other := terms.get(key)) is not None:
            total = Constant(term.coefficient + other.coefficient)
            term = replace(other, constants=(total, *other.constants[1:]))
        terms[key] = term
    return Candidate(candidate.states, tuple(terms.values()))


def _balanced(
    candidate: Candidate, flows: list[Term], sink: str, weights: Mapping[str, float]
) -> Candidate:
    """A flow between two states is one constant; the sink gets a term for each of its sources."""
    terms, placed = list(candidate.terms), [term for term in flows if term.state == sink]
    pairs = []
    for source in (term for term in flows if term.state != sink):
        if not placed:
            terms.append(Term.of(source.shape, sink))
        pairs.append((source, placed.pop() if placed else terms[-1]))
    joined = Candidate(candidate.states, tuple(terms))
    first = {id(term): at.start for term, at in zip(joined.terms, joined.slots, strict=True)}
    ties = [
        Tie(
            first[id(taker)] + k,
            first[id(source)] + k,
            1 if k else -weights[source.state] / weights[sink],
            0,
        )
        for source, taker in pairs
        for k in range(len(source.constants))
    ]
    return Candidate.of(candidate.states, tied(joined, ties).terms)
