"""The default method: screen the pool for each equation, and fit the best systems to the data."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.columns import ColumnMaker
from dolq_engine.discovery.finalists import finalists
from dolq_engine.discovery.forms import ModelForm, WeakForm
from dolq_engine.discovery.regression import blends
from dolq_engine.discovery.rivals import rivals
from dolq_engine.discovery.screening import screen
from dolq_engine.discovery.skeleton import is_known
from dolq_engine.discovery.study import Study
from dolq_engine.discovery.subsets import Subsets
from dolq_engine.errors import DolqError
from dolq_engine.fitting.shooting import Fit
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term
from dolq_engine.roles.feedback import Scored

# How often the pool is screened again around a better fit, in one round.
PASSES = 4
# The weak form is screened again when the pool has grown by this factor.
FRESH = 1.4
# A generous model has at most this many terms an equation, and this many measurements a term.
GENEROUS_TERMS = 15
GENEROUS_ROWS = 4
# A generous model is tried when the best one's shapes cost more than this an equation, in nats.
PLAUSIBLE = 9.0


class TrajectorySearch:
    def __init__(self, study: Study) -> None:
        self._study, self._ranking = study, study.ranking
        self._pool, self._skeleton = study.pool, study.skeleton
        self._weak = WeakForm(study.ranking)
        self._maker = ColumnMaker(study.pool, self._weak.points)
        self._known = self._started(study.skeleton.known).terms
        self._screened, self._weakly_screened = (0, 0), 0
        self._screened_around: object = None
        self._tried_generous = False
        self._separate = study.separate

    def advance(self, proposed: Iterable[Candidate]) -> None:
        """Try the candidates as they stand, then recombine whatever is new in the pool."""
        ranking, rows = self._ranking, self._ranking.smooth.rows
        systems = [system for system in map(self._allowed, proposed) if self._is_new(system.terms)]
        self._fit([self._started(system).terms for system in systems], rows)
        if self._screened != self._pool.version and self._skeleton.open:
            self._screened, best = self._pool.version, ranking.best
            # Around a model that fits down to the noise, a few more terms need no fresh look.
            if (
                best is None
                or len(self._pool) > FRESH * self._weakly_screened
                or not ranking.is_noise_limited(best.fit)
            ):
                self._weakly_screened = len(self._pool)
                self._screen(None)
            self._descend()
            if self._is_doubtful() and (generous := self._generous()):
                self._screen(generous)
                self._descend()
        if ranking.best is None or not ranking.explains(ranking.best.fit):
            self._fit([self._known], rows)

    def standings(self) -> tuple[Scored, Scored, list[Scored]]:
        """The best system, the one for the evaluators to look at, and its rivals."""
        ranking = self._ranking
        if (best := ranking.best) is None:
            raise DolqError("No model with the given terms could be integrated over the data.")
        scored = ranking.scored(best)
        return scored, scored, [ranking.scored(entry) for entry in rivals(ranking, best)]

    def conclude(self) -> None:
        """The ranking is up to date already."""

    def _descend(self) -> None:
        """Screen around the best fit for as long as that brings a better one."""
        for _ in range(PASSES):
            best = self._ranking.best
            if best is None or self._study.out_of_time or self._study.is_settled:
                return
            if self._screened_around == (version := (best.candidate.structure, self._screened)):
                return
            self._screened_around = version
            self._screen(best.fit)

    def _screen(self, around: Fit | None) -> None:
        """Screen each open equation, around a fit or else in weak form, and fit the finalists."""
        ranking, pool, best = self._ranking, self._pool, self._ranking.best
        form = ModelForm(ranking, around) if around else self._weak
        model = around.candidate.terms if around else best.candidate.terms if best else ()
        known = list(filter(is_known, model)) if around else self._known
        columns = self._maker.make(form.points, model)
        costs = np.array([pool.cost(shape) for shape in columns.shapes])
        mixed = blends(columns.values, costs[columns.owners])
        options = []
        for state in self._skeleton.open:
            given = [term for term in known if term.state == state]
            beside = {t.shape for t in best.candidate.terms if t.state != state} if best else set()
            regression = form.regression(state, given, mixed)
            subsets = Subsets(
                regression, columns, pool, ranking.prior, beside, {t.shape for t in given}
            )
            options.append(screen(subsets, [t for t in model if t.state == state], not around))
            for term in (term for option in options[-1][3::-1] for term in option.terms):
                pool.remember(term)
        chosen = finalists(
            options, ranking.prior, lambda terms: self._is_new([*known, *terms]), bool(around)
        )
        self._fit(
            [[*known, *terms] for terms in chosen], (around.path if around else ranking.smooth).rows
        )

    def _is_doubtful(self) -> bool:
        best = self._ranking.best
        if best is None or not self._ranking.is_adequate(best.fit):
            return True
        return self._study.dearest_equation > PLAUSIBLE and not self._ranking.is_exact(best.fit)

    def _generous(self) -> Fit | None:
        """A fit with all the cheapest plain terms. Where coarse or stiff data mislead the weak
        form, this can still follow the trajectory, and so serve to screen around."""
        if self._tried_generous:
            return None
        self._tried_generous = True
        ranking, pool, states = self._ranking, self._pool, self._skeleton.open
        quadratic = math.comb(len(ranking.series.data.variables) + 1, 2)
        if quadratic > min(GENEROUS_TERMS, ranking.shooting.count / len(states) / GENEROUS_ROWS):
            return None
        shapes = sorted((shape for shape in pool if not shape.size), key=pool.cost)[:quadratic]
        terms = tuple(Term.of(shape, state) for state in states for shape in shapes)
        candidate = self._started(self._allowed(Candidate(self._skeleton.states, terms)))
        return ranking.shooting.fit(candidate, ranking.smooth.rows)

    def _is_new(self, terms: Sequence[Term]) -> bool:
        return not self._ranking.has_tried(self._skeleton.complete(terms), self._separate)

    def _fit(self, systems: Iterable[Sequence[Term]], rows: Array) -> None:
        ranking, study = self._ranking, self._study
        systems = list(systems)
        for terms in systems:
            if self._is_new(terms) and not (study.out_of_time and ranking.best):
                study.add(self._skeleton.complete(terms), rows, self._separate)
        ranking.calibrate()
        if not study.separate:
            self._separate = study.try_separate()

    def _allowed(self, proposed: Candidate) -> Candidate:
        """The known terms, and those of a proposal that may join them."""
        context, terms = self._study.context, {term.id: term for term in self._known}
        for term in proposed.terms:
            if term.state in self._skeleton.open and self._pool.term(term.state, term.shape):
                bounded = context.knowledge.bound(replace(term, origin=""), context.data.variables)
                terms.setdefault(term.id, bounded)
        return Candidate.of(self._skeleton.states, terms.values())

    def _started(self, candidate: Candidate) -> Candidate:
        return self._weak.fit(candidate, self._skeleton.fitted)
