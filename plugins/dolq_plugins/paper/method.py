"""The DoLQ paper's method: each proposal as it stands, by its error against finite differences."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dolq_engine.api import (
    Array,
    Candidate,
    Context,
    InputError,
    Method,
    Problem,
    RateProblem,
    Scored,
    Shape,
    Term,
)

Minimize = Callable[[Problem], Array]


@dataclass(frozen=True)
class _Equation:
    terms: tuple[Term, ...]
    error: float
    impacts: dict[str, float]


class Rates(Method):
    """Keeps the best equation of each state separately, starting from a linear system."""

    def select(
        self,
        proposed: Sequence[Candidate],
        allowed: Callable[[Term], bool],
        minimize: Minimize,
        context: Context,
    ) -> tuple[Scored, Scored]:
        if "rates" not in context.memory:
            context.memory["rates"] = _Equations(minimize, context)
        equations: _Equations = context.memory["rates"]
        bans = {term.id for term in context.feedback.bans}
        systems = [
            _system({x: equations.add(x, candidate.equation(x), bans) for x in equations.tried})
            for candidate in proposed
        ]
        nothing = _Equation((), 1.0, {})
        permitted = {
            state: [e for e in tried.values() if all(map(allowed, e.terms))] or [nothing]
            for state, tried in equations.tried.items()
        }
        best = _system({x: min(own, key=lambda e: e.error) for x, own in permitted.items()})
        return best, min(systems, key=lambda system: system.score, default=best)


class _Equations:
    def __init__(self, minimize: Minimize, context: Context) -> None:
        data, knowledge = context.data, context.knowledge
        table = np.vstack([e.states for e in data.experiments])
        if np.isnan(table).all(0).any() or knowledge.equations or knowledge.terms:
            raise InputError(
                'The paper\'s method (method = "rates") takes neither --order 2 nor known terms.'
            )
        rates = np.vstack([np.gradient(e.states, e.times, axis=0) for e in data.experiments])
        complete = np.isfinite(rates + table).all(1)
        self._minimize = minimize
        self._rates = dict(zip(data.state_names, rates[complete].T, strict=True))
        self._points = {name: column[complete] for name, column in data.columns().items()}
        self.tried: dict[str, dict[frozenset[Shape], _Equation]] = {x: {} for x in data.state_names}
        for state in self.tried:
            self.add(state, context.parse(" + ".join(data.variables[1:]), state), set())

    def add(self, state: str, proposed: Iterable[Term], bans: set[str]) -> _Equation:
        """Each term that is not banned gets a coefficient, and the equation a bias.

        An equation that was tried before is not fitted again.
        """
        reasons = {Shape(): ""} | {t.shape: t.reason for t in proposed if t.id not in bans}
        if known := self.tried[state].get(frozenset(reasons)):
            return known
        terms = (Term.of(shape, state, reason) for shape, reason in reasons.items())
        blank = Candidate.of(tuple(self.tried), terms)
        rates = self._rates[state]
        problem = RateProblem.of(blank, self._points, rates)
        solution = self._minimize(problem)
        error = min(problem.loss(solution) / len(rates) / (rates.var() or 1), 1e300)
        equation = _Equation(blank.with_values(solution).terms, error, problem.impacts(solution))
        self.tried[state][frozenset(reasons)] = equation
        return equation


def _system(equations: dict[str, _Equation]) -> Scored:
    candidate = Candidate.of(tuple(equations), (t for e in equations.values() for t in e.terms))
    errors = {state: equation.error for state, equation in equations.items()}
    impacts = {name: x for equation in equations.values() for name, x in equation.impacts.items()}
    return Scored(candidate, float(np.mean(list(errors.values()))), errors, impacts)
