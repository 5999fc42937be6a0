"""From the optima of a PEtab problem to the answer of a `fit`."""

import math
from collections.abc import Iterator
from itertools import islice

import casadi
import numpy as np
from scipy.special import chdtrc

from dolq_engine.arrays import Array
from dolq_engine.errors import NoModel
from dolq_engine.model.functions import TIME
from dolq_engine.model.reading import read_model
from dolq_engine.petab.descent import descent
from dolq_engine.petab.experiments import groups
from dolq_engine.petab.likelihood import FINE, Likelihood, Point
from dolq_engine.petab.multistart import MOST_STEPS, Delegate, Multistart
from dolq_engine.petab.problem import Problem
from dolq_engine.petab.symbols import Compiled, Scope, column
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.results.answer import Alternative, Answer, ExperimentFit, Value, Verdict
from dolq_engine.search.rivals import MARGIN, MOST
from dolq_engine.search.session import Session
from dolq_engine.search.studying import BELIEVED

DEVIATIONS = 1.96
# The last descent ends when a step promises fewer nats than this.
FINAL = 1e-6


def fit_problem(problem: Problem, session: Session, delegate: Delegate) -> Answer:
    likelihood = Likelihood(problem, session.team.integrator, session.clock.check)
    search = Multistart(likelihood, session.context.rng, delegate)
    with np.errstate(all="ignore"):
        with session.stoppable():
            for point in search.run():
                said = f"Start {search.descents}: objective {point.loss:.2f}"
                session.context.emit(Notice(text=said))
        for vector in (optimum.vector for optimum in search.optima):
            if not session.stop:
                with session.stoppable():
                    steps = descent(likelihood, likelihood.at(vector, FINE), FINE, FINAL)
                    for point in islice(steps, MOST_STEPS):
                        vector = point.vector
            session.clock.allow(math.inf)
            if (best := likelihood.at(vector, FINE)).loss < np.inf:
                return _Report(likelihood, best).answer(search, session)
    raise session.stop or NoModel("The model could not be integrated from any start.")


class _Report:
    """Intervals come from Fisher's information, with the bounds as a prior that it narrows."""

    def __init__(self, likelihood: Likelihood, best: Point) -> None:
        self._likelihood, self._best, self._problem = likelihood, best, likelihood.problem
        self._model = read_model(self._problem.statements())
        self._spreads = (likelihood.upper - likelihood.lower) / math.sqrt(12)
        root = likelihood.slopes(best, expected=True)[1] * self._spreads
        rows = np.vstack([np.nan_to_num(root).clip(-1e12, 1e12), np.eye(len(self._spreads))])
        _, narrowing, axes = np.linalg.svd(rows, full_matrices=False)
        widths: Array = axes.T / narrowing
        shares: Array = np.linalg.norm(widths, axis=1)
        self._errors = self._spreads * shares
        self._score = best.loss + float(np.log(narrowing).sum())
        self._values = likelihood.values

    def answer(self, search: Multistart, session: Session) -> Answer:
        best, estimated = self._best, dict(self._estimated())
        own = self._own(best)
        first, *others = own.values()
        shared = {x: v for x, v in first.items() if all(other[x] == v for other in others)}
        given = (x for x in shared if x not in self._placeholders())
        scopes, symbols = self._likelihood.scopes.values(), self._likelihood.symbols
        fixed = [x for x in given if not any(casadi.depends_on(own[x], symbols) for own in scopes)]
        rivals = [self._rival(x) for x in search.optima[1:] if self._is_rival(x)][:MOST]
        r2 = self._likelihood.r2(best, range(len(self._values)))
        open_ = [name for name, value in estimated.items() if value.interval is None]
        word, summary = self._verdict(open_, bool(rivals), search, bool(session.stop))
        return Answer(
            equations=self._equations(first),
            model=self._problem.statements(),
            constants=estimated | {name: Value(value=shared[name]) for name in fixed},
            fixed=fixed,
            log_likelihood=-float(best.losses[: len(self._values)].sum()),
            r2=r2,
            verdict=word,
            summary=f"{summary} {search.hits} of {search.descents} starts reached this optimum.",
            score=self._score,
            terms=[],
            rivals=rivals,
            frontier=[],
            experiments=list(self._experiments(own, {*estimated, *fixed})),
            noise={},
            stopped=session.stopped,
            failure=session.failure,
        )

    def _estimated(self) -> Iterator[tuple[str, Value]]:
        """One is open if the data leave it half of its bounds' spread, or two decades."""
        likelihood, vector = self._likelihood, self._best.vector
        ends = vector + DEVIATIONS * np.outer([0, -1, 1], self._errors)
        table = likelihood.natural(np.clip(ends, likelihood.lower, likelihood.upper)).T.tolist()
        most = np.minimum(self._spreads / 2, np.where(likelihood.log, np.log(10) / 2, np.inf))
        for parameter, (value, low, high), known in zip(
            self._problem.parameters, table, self._errors < most, strict=True
        ):
            yield parameter.name, Value(value=value, interval=(low, high) if known else None)

    def _placeholders(self) -> dict[str, str]:
        return {x: v for m in self._problem.measurements for x, v in m.overrides.items()}

    def _own(self, point: Point) -> dict[str, dict[str, float]]:
        """Each experiment's value for each constant of the statements."""
        likelihood, constants, found = self._likelihood, self._model.constants, {}
        names = [name for name, constant in constants.items() if not constant.fixed]
        placeholders = self._placeholders()
        for name, group in groups(self._problem).items():
            outer = likelihood.scopes[group.condition]
            scope = Scope({TIME: casadi.SX(0)}, placeholders | group.overrides, outer)
            [values] = Compiled([likelihood.symbols], [column([scope[x] for x in names])])(
                point.vector
            )
            found[name] = dict(zip(names, values.ravel().tolist(), strict=True))
        return found

    def _experiments(
        self, own: dict[str, dict[str, float]], common: set[str]
    ) -> Iterator[ExperimentFit]:
        courses, solution = self._likelihood.courses, self._best.solution
        assert solution
        for name, group in groups(self._problem).items():
            start = solution.starts[courses.places[group.before, group.condition]]
            constants = {x: value for x, value in own[name].items() if x not in common}
            yield ExperimentFit(
                name=name,
                start=dict(zip(courses.model.states, start.tolist(), strict=True)),
                r2=self._likelihood.r2(self._best, group.rows),
                equations=self._equations(own[name]) if constants else None,
                constants=constants,
            )

    def _equations(self, values: dict[str, float]) -> dict[str, str]:
        return self._model.with_values((self._model.named | values).values()).equations()

    def _is_rival(self, other: Point) -> bool:
        """Whether it fits about as well with a value outside an interval."""
        moved = np.abs(other.vector - self._best.vector) > 2 * DEVIATIONS * self._errors
        return other.loss < self._best.loss + MARGIN and bool(moved.any())

    def _rival(self, other: Point) -> Alternative:
        misses: Array = self._values - self._likelihood.predicted(other)
        return Alternative(
            equations=self._equations(next(iter(self._own(other).values()))),
            size=len(self._model.terms),
            score=self._score + max(other.loss - self._best.loss, 0),
            error=float(np.mean(misses**2) / (self._values.var() or 1)),
        )

    def _verdict(
        self,
        open_: list[str],
        rivals: bool,
        search: Multistart,
        stopped: bool,
    ) -> tuple[Verdict, str]:
        count = len(self._values)
        errors = self._best.errors[:count] / np.where(self._likelihood.laplace[:count], 2**0.5, 1)
        if not self._likelihood.explains(self._best):
            return "inadequate", "Do not rely on this model: it does not explain the data."
        if chdtrc(count, errors @ errors) < BELIEVED:
            excess = math.sqrt(errors @ errors / count)
            return "ambiguous", f"The model misses the data by {excess:.3g} times their noise."
        if open_:
            return "ambiguous", f"The data leave {', '.join(open_)} open."
        if rivals:
            return "ambiguous", "Quite other values of the constants fit about as well."
        if stopped or search.hits < 2:
            return "ambiguous", "The model fits, but a better optimum is not ruled out."
        return "determined", "The model fits within its noise, and the data fix its constants."
