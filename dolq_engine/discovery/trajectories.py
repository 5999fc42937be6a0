"""The default method: screen the pool for each equation, and fit the best systems to the data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.columns import ColumnMaker, Columns
from dolq_engine.discovery.forms import ModelForm, WeakForm
from dolq_engine.discovery.ranking import Entry
from dolq_engine.discovery.regression import Regression, blends
from dolq_engine.discovery.rivals import rivals
from dolq_engine.discovery.screening import screen
from dolq_engine.discovery.skeleton import is_known
from dolq_engine.discovery.study import Study
from dolq_engine.discovery.subsets import Option, Subsets
from dolq_engine.errors import DolqError
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term
from dolq_engine.roles.feedback import Scored

# How many systems from one screening are fitted, and how far behind the best they may look.
FINALISTS = 5
MARGIN = 8.0
# How often the pool is screened again around a better fit, in one round.
PASSES = 4
# A better score counts as progress from this many nats on.
PROGRESS = 1.0
COMBINATIONS = 30
# The weak form's residuals are never quite independent.
WEAK_COUNT = 60.0


class TrajectorySearch:
    def __init__(self, study: Study) -> None:
        self._study, self.ranking = study, study.ranking
        self._pool, self._skeleton = study.pool, study.skeleton
        self._weak = WeakForm(self.ranking)
        self._maker = ColumnMaker(self._pool, self._weak.points)
        self._known = self._started(self._skeleton.known)
        self._screened = (0, 0)

    def advance(self, proposed: Iterable[Candidate]) -> None:
        """Try the candidates as they stand, then recombine whatever is new in the pool."""
        ranking = self.ranking
        systems = [self._allowed(candidate) for candidate in proposed]
        self._fit(
            [self._started(system).terms for system in systems if system not in ranking],
            ranking.smooth.rows,
        )
        if self._screened != self._pool.version and self._skeleton.open:
            self._screened = self._pool.version
            if ranking.best is None or not ranking.is_noise_limited(ranking.best.fit):
                self._screen_data()
            for _ in range(PASSES):
                best = ranking.best
                if best is None or self._study.out_of_time:
                    break
                self._screen_around(best)
                if (
                    after := ranking.best
                ) and after.candidate.structure == best.candidate.structure:
                    break
        if ranking.best is None or not ranking.explains(ranking.best.fit):
            self._fit([self._known.terms], ranking.smooth.rows)

    def standings(self) -> tuple[Scored, Scored, list[Scored]]:
        """The best system, the one for the evaluators to look at, and its rivals."""
        if (best := self.ranking.best) is None:
            raise DolqError("No model with the given terms could be integrated over the data.")
        scored = self.ranking.scored(best)
        return scored, scored, [self.ranking.scored(entry) for entry in rivals(self.ranking, best)]

    def conclude(self) -> None:
        """Fit the best model less each of its terms too, as the plainest alternatives to it."""

    def _allowed(self, proposed: Candidate) -> Candidate:
        """The known terms, and those of a proposal that may join them."""
        terms = {term.id: term for term in self._known.terms}
        for term in proposed.terms:
            if term.state in self._skeleton.open and self._pool.term(term.state, term.shape):
                bounded = self._study.context.knowledge.bound(
                    replace(term, origin=""), self.ranking.series.data.variables
                )
                terms.setdefault(term.id, bounded)
        return Candidate.of(self._skeleton.states, terms.values())

    def _screen_data(self) -> None:
        best = self.ranking.best
        terms = best.candidate.terms if best else ()
        columns = self._maker.make(self._weak.points, terms)
        mixed = self._blends(columns)
        options = {}
        for state in self._skeleton.open:
            known = Candidate(self._known.states, self._known.equation(state))
            regression = self._weak.regression(state, known, mixed)
            regression = replace(regression, count=min(regression.count, WEAK_COUNT))
            options[state] = self._screen(regression, columns, terms, wide=True)
        self._fit(self._combine(options, self._known.terms), self.ranking.smooth.rows)

    def _screen_around(self, entry: Entry) -> None:
        form, candidate = ModelForm(self.ranking, entry.fit), entry.candidate
        columns = self._maker.make(form.points, candidate.terms)
        mixed = self._blends(columns)
        known = list(filter(is_known, candidate.terms))
        options = {}
        for state in self._skeleton.open:
            regression = form.regression(state, [t for t in known if t.state == state], mixed)
            options[state] = self._screen(regression, columns, candidate.terms, wide=False)
        self._fit(self._combine(options, known, single=True), entry.fit.path.rows)

    def _blends(self, columns: Columns) -> Array:
        costs = np.array([self._pool.cost(shape) for shape in columns.shapes])
        return blends(columns.values, costs[columns.owners])

    def _screen(
        self, regression: Regression, columns: Columns, best: Sequence[Term], wide: bool
    ) -> list[Option]:
        state = regression.state
        taken = {term.shape for term in self._known.equation(state)}
        beside = {term.shape for term in best if term.state != state}
        subsets = Subsets(regression, columns, self._pool, self.ranking.prior, beside, taken)
        options = screen(subsets, [term for term in best if term.state == state], wide)
        for option in options[3::-1]:
            for term in option.terms:
                self._pool.remember(term)
        return options

    def _combine(
        self, options: Mapping[str, list[Option]], known: Sequence[Term], single: bool = False
    ) -> list[tuple[Term, ...]]:
        """The most promising systems. With `single`, also those that change just one equation."""
        structure = self.ranking.prior.structure

        def promise(chosen: Sequence[Option]) -> float:
            return sum(o.score for o in chosen) + structure(t for o in chosen for t in o.terms)

        systems: list[tuple[Option, ...]] = [()]
        for own in options.values():
            systems = sorted(((*s, o) for s in systems for o in own), key=promise)[:COMBINATIONS]
        base = tuple(own[0] for own in options.values()) if single else systems[0]
        closest = tuple(min(own, key=lambda o: o.error) for own in options.values())
        changes = [
            (*base[:k], option, *base[k + 1 :])
            for k, own in enumerate(options.values())
            for option in own
        ]
        changes = sorted(changes, key=promise)

        def fresh(systems: Iterable[tuple[Option, ...]]) -> list[tuple[Term, ...]]:
            found = ((*known, *(t for o in system for t in o.terms)) for system in systems)
            return [terms for terms in found if self._skeleton.complete(terms) not in self.ranking]

        bar = promise(base) + MARGIN
        chosen = fresh(s for s in systems if promise(s) < bar)[: 2 if single else 3]
        chosen += fresh(s for s in changes if promise(s) < bar)[: FINALISTS * single]
        if min(a.error / b.error for a, b in zip(closest, systems[0], strict=True)) < 0.5:
            chosen += fresh([closest])
        return chosen

    def _fit(self, systems: Iterable[Sequence[Term]], rows: Array) -> None:
        for terms in systems:
            candidate = self._skeleton.complete(terms)
            if candidate not in self.ranking and not (
                self._study.out_of_time and self.ranking.best
            ):
                self.ranking.add(candidate, rows)
        self.ranking.calibrate()

    def _started(self, candidate: Candidate) -> Candidate:
        """The candidate with its constants fitted in weak form."""
        states = self._skeleton.fitted
        part = Candidate(candidate.states, tuple(t for t in candidate.terms if t.state in states))
        problem = self._weak.problem(part, states)
        if not problem.start.size:
            return candidate
        problem.warm = False
        solution = self._study.team.optimizer.minimize(problem, self._study.context)
        values = problem.parameters.values(solution)[0]
        rest = (term for term in candidate.terms if term.state not in states)
        return Candidate.of(candidate.states, [*part.with_values(values).terms, *rest])
