"""The DoLQ paper's method: each proposal as it stands, by its error against finite differences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.study import Study
from dolq_engine.errors import InputError
from dolq_engine.fitting.parameters import Parameters
from dolq_engine.fitting.prediction import is_finite, simulations
from dolq_engine.fitting.problems import RateProblem
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.shapes import Shape
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Constant, Term
from dolq_engine.plugin.roles.feedback import Scored


@dataclass(frozen=True)
class _Equation:
    terms: tuple[Term, ...]
    error: float
    impacts: dict[str, float]


class RateSearch:
    """Keeps the best equation of each state separately, starting from a linear system."""

    def __init__(self, study: Study) -> None:
        self._study, data = study, study.context.data
        self._states = data.state_names
        if study.derivatives or study.skeleton.known.terms:
            raise InputError(
                'The paper\'s method (method = "rates") takes neither --order 2 nor known terms.'
            )
        rates = np.vstack([np.gradient(e.states, e.times, axis=0) for e in data.experiments])
        complete = np.isfinite(rates).all(1) & np.isfinite(
            np.vstack([e.states for e in data.experiments])
        ).all(1)
        self._rates = dict(zip(self._states, rates[complete].T, strict=True))
        self._points = {name: column[complete] for name, column in data.columns().items()}
        linear = " + ".join(data.variables[1:])
        self._tried = {
            s: [self._fit(s, parse_terms(linear, s, data.variables))] for s in self._states
        }
        self._latest: Scored | None = None
        self._history = [self._best()]

    def advance(self, proposed: Iterable[Candidate]) -> None:
        systems = []
        for candidate in proposed:
            equations = [self._fit(state, candidate.equation(state)) for state in self._states]
            for state, equation in zip(self._states, equations, strict=True):
                self._tried[state].append(equation)
            systems.append(self._system(equations))
        self._latest = min(systems, key=lambda system: system.score, default=None)
        self._history.append(self._best())

    def standings(self) -> tuple[Scored, Scored, list[Scored]]:
        """The best system, the one for the evaluators to look at, and no rivals."""
        best = self._best()
        return best, self._latest or best, []

    def conclude(self) -> None:
        """Rank the latest best system that can be integrated, with its constants as they are."""
        ranking = self._study.ranking
        for scored in [self._best(), *self._history[::-1]]:
            system, rows = scored.candidate.frozen(), ranking.smooth.rows
            fit = ranking.shooting.fit(system, rows)
            if (
                fit is not None
                and is_finite(simulations(ranking.series, fit, self._study.context.integrator))
                and ranking.add(system, rows)
            ):
                return

    def _best(self) -> Scored:
        forbidden = self._study.ledger.forbidden
        allowed = (
            [e for e in tried if not any(term.id in forbidden for term in e.terms)]
            or [_Equation((), 1.0, {})]
            for tried in self._tried.values()
        )
        return self._system([min(tried, key=lambda e: e.error) for tried in allowed])

    def _system(self, equations: Sequence[_Equation]) -> Scored:
        candidate = Candidate.of(self._states, (term for e in equations for term in e.terms))
        errors = {state: e.error for state, e in zip(self._states, equations, strict=True)}
        impacts = {name: impact for e in equations for name, impact in e.impacts.items()}
        return Scored(candidate, float(np.mean(list(errors.values()))), errors, impacts)

    def _fit(self, state: str, proposed: Iterable[Term]) -> _Equation:
        """Each term that is not banned gets a coefficient, and the equation a bias."""
        terms = {term.shape: term for term in (Term.of(Shape(), state), *proposed)}.values()
        kept = [t for t in terms if t.id not in self._study.ledger.bans or not t.shape.factors]
        candidate, rates = Candidate.of(self._states, kept), self._rates[state]
        problem = rate_problem(candidate, self._points, rates)
        solution = self._study.team.optimizer.minimize(problem, self._study.context)
        error = min(problem.loss(solution) / len(rates) / (rates.var() or 1), 1e300)
        return _Equation(
            problem.candidate.with_values(solution).terms, error, problem.impacts(solution)
        )


def rate_problem(candidate: Candidate, points: dict[str, Array], rates: Array) -> RateProblem:
    """Fit every constant of one equation, from scratch, to the `rates` at the `points`."""
    terms = (replace(t, constants=(Constant(),) * len(t.constants)) for t in candidate.terms)
    blank = Candidate(candidate.states, tuple(terms))
    parameters = Parameters(blank, blank.values[None])
    return RateProblem(blank, parameters, points, lambda states, columns: columns, rates)
