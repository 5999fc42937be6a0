"""What the scientist already knows about the system."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from dolq_engine.errors import InputError, unknown
from dolq_engine.model.constants import Constant
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.reading import parse_equation
from dolq_engine.model.terms import Term

Range = Literal["+", "-"] | tuple[float, float]
Listed = tuple[str, ...] | dict[str, tuple[str, ...]]


class Knowledge(BaseModel):
    """Tables are keyed by the state whose equation is meant; a plain list holds for every one."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    equations: dict[str, str] = Field({}, description="Equations that are known in full.")
    terms: dict[str, tuple[str, ...]] = Field({}, description="Terms known to be in an equation.")
    suggested: tuple[str, ...] = Field((), description="Further terms to try.")
    forbidden_terms: Listed = Field((), description="Terms that must not appear.")
    forbidden_variables: Listed = Field((), description="Variables that must not appear.")
    coefficients: dict[str, dict[str, Range]] = Field(
        {}, description='The sign ("+", "-") or range of a term\'s coefficient, if it appears.'
    )
    constants: dict[str, float | Range] = Field(
        {}, description="The value, sign or range of a named constant."
    )
    guesses: dict[str, FiniteFloat] = Field({}, description="Values of constants to try first.")
    separate: tuple[str, ...] = Field((), description="Constants that differ between experiments.")
    conserved: tuple[str, ...] = Field((), description="Sums of states that do not change.")
    positive: tuple[str, ...] = Field((), description="States that never go below zero.")

    def objection(self, term: Term, variables: Collection[str]) -> str:
        """Why the term is forbidden; empty if it is not."""
        for name in _listed(self.forbidden_variables, term.state):
            if term.uses(name):
                return f"{name} is forbidden in the equation of {term.state}"
        for text in _listed(self.forbidden_terms, term.state):
            if any(term.shape == other.shape for other in parse_terms(text, "", variables)):
                return f"{text} is forbidden in the equation of {term.state}"
        return ""

    def bound(self, term: Term, variables: Collection[str]) -> Term:
        """The term with the known range of its coefficient."""
        coefficient = term.constants[0]
        for text, limits in self.coefficients.get(term.state, {}).items():
            if any(term.shape == other.shape for other in parse_terms(text, "", variables)):
                coefficient = within(coefficient, *_ends(limits), f"{text} in {term.state}'")
        return replace(term, constants=(coefficient, *term.constants[1:]))

    def constant(self, constant: Constant) -> Constant:
        """A named constant with its known value or range, and whether it varies."""
        known = self.constants.get(constant.name)
        constant = replace(constant, varies=constant.name in self.separate)
        if isinstance(known, float):
            return replace(constant, value=known, fixed=True, varies=False)
        return constant if known is None else within(constant, *_ends(known), constant.name)

    def sums(self, states: Collection[str]) -> list[dict[str, float]]:
        """Each conserved sum, as the weight of each state in it."""
        sums = []
        for text in self.conserved:
            terms = parse_equation(text, "", states)
            if len(terms) < 2 or any(
                t.shape.key not in states or not t.constants[0].fixed for t in terms
            ):
                raise InputError(
                    f"The conserved sum {text!r} must add up two or more of the states "
                    f"{', '.join(states)}, each times a number, such as 'a + 2*b'."
                )
            sums.append({term.shape.key: term.coefficient for term in terms})
        return sums

    def check_names(self, states: Collection[str], variables: Collection[str]) -> None:
        """A misspelt name would silently constrain nothing."""
        tables = (
            self.equations,
            self.terms,
            self.coefficients,
            self.forbidden_terms,
            self.forbidden_variables,
        )
        for name in (*(key for t in tables if isinstance(t, dict) for key in t), *self.positive):
            if name not in states:
                raise unknown("state in [knowledge]", name, states)
        for state in states:
            for name in _listed(self.forbidden_variables, state):
                if name not in variables:
                    raise unknown("variable in [knowledge]", name, variables)
            for text in (*_listed(self.forbidden_terms, state), *self.coefficients.get(state, ())):
                for term in parse_terms(text, state, variables):
                    if name := term.constants[0].name:
                        raise unknown(f"variable in the term {text!r}:", name, variables)


def _listed(table: Listed, state: str) -> tuple[str, ...]:
    return table.get(state, ()) if isinstance(table, dict) else table


def _ends(limits: Range) -> tuple[float, float]:
    if isinstance(limits, str):
        return (0.0, math.inf) if limits == "+" else (-math.inf, 0.0)
    if not limits[0] < limits[1]:
        raise InputError(f"The range {list(limits)} in [knowledge] must rise: [low, high].")
    return limits


def within(constant: Constant, low: float, high: float, what: str) -> Constant:
    low, high = max(low, constant.low), min(high, constant.high)
    if low >= high or (constant.fixed and not low <= constant.value <= high):
        raise InputError(f"[knowledge] contradicts itself about the size of {what}.")
    return replace(constant, low=low, high=high)
