"""The parts of the system that are settled before the search starts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from dolq_engine.data.dataset import Dataset
from dolq_engine.discovery.conservation import conserve
from dolq_engine.errors import InputError, unknown
from dolq_engine.model.knowledge import Knowledge
from dolq_engine.model.parsing import parse_equation, parse_terms
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Constant, Term

ORIGIN = "given"


class Skeleton:
    """`known` terms are in every candidate. The search adds terms to the `open` equations.

    The constants of the `fitted` equations come from the data; the others only say that one state
    is another's rate.
    """

    def __init__(self, data: Dataset, knowledge: Knowledge, derivatives: Mapping[str, str]) -> None:
        self.states, variables = data.state_names, data.variables
        knowledge.check_names(self.states, variables)
        equations = {of: rate for rate, of in derivatives.items()} | knowledge.equations
        terms = [
            t for state, text in equations.items() for t in parse_equation(text, state, variables)
        ]
        for state, texts in knowledge.terms.items():
            if state in equations:
                raise InputError(
                    f"[knowledge] gives both the whole equation of {state} and terms of it."
                )
            terms += [_known(t) for text in texts for t in parse_terms(text, state, variables)]
        names = {constant.name for term in terms for constant in term.constants} - {""}
        for name in (*knowledge.constants, *knowledge.separate):
            if name not in names:
                raise unknown("constant in [knowledge]", name, sorted(names))
        for term in terms:
            if objection := knowledge.objection(term, variables):
                raise InputError(
                    f"[knowledge] contradicts itself: {term} is given, but {objection}."
                )
        terms = [replace(knowledge.bound(term, variables), origin=ORIGIN) for term in terms]
        self.known = Candidate.of(self.states, terms)
        self.fitted = [state for state in self.states if state not in derivatives.values()]
        self.open = [state for state in self.states if state not in equations]
        self._sums = knowledge.sums(self.states)

    def complete(self, terms: Iterable[Term]) -> Candidate:
        """The system of these terms, with what the conserved sums demand."""
        candidate = Candidate.of(self.states, terms)
        return conserve(candidate, self._sums, self.open) if self._sums else candidate


def is_known(term: Term) -> bool:
    return term.origin == ORIGIN


def _known(term: Term) -> Term:
    """A known term's coefficient is fitted unless it names a constant."""
    coefficient, *inner = term.constants
    return replace(term, constants=(coefficient if coefficient.name else Constant(), *inner))
