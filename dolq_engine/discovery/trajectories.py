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
from dolq_engine.errors import NoModel
from dolq_engine.fitting.shooting import Fit
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.feedback import Scored

# How often the pool is screened again around a better fit, in one round.
PASSES = 4
# The weak form is screened again when the pool has grown by this factor.
FRESH = 1.4
# A stepping stone has at most this many terms an equation, and this many measurements a term.
STONE_TERMS = 15
STONE_ROWS = 4
# An equation whose shapes cost more than this, in nats, is doubtful.
PLAUSIBLE = 7.0


class TrajectorySearch:
    def __init__(self, study: Study) -> None:
        self._study, self._ranking = study, study.ranking
        self._pool, self._skeleton = study.pool, study.skeleton
        self._weak = WeakForm(study.ranking)
        self._maker = ColumnMaker(study.pool, self._weak.points)
        self._known = self._started(study.skeleton.known).terms
        self._screened, self._weakly_screened = (0, 0), 0
        self._screened_around: object = None
        self._stones: set[tuple[object, ...]] = set()
        self._samples = sorted({0, len(study.ranking.series.rows) - 1})

    def advance(self, proposed: Iterable[Candidate]) -> None:
        """Try the candidates as they stand, then recombine whatever is new in the pool."""
        ranking, rows = self._ranking, self._ranking.smooth.rows
        systems = [
            system
            for system in map(self._allowed, proposed)
            if self._is_new(system.terms, self._separate)
        ]
        self._fit([self._started(system).terms for system in systems], rows, self._separate)
        if self._screened != self._pool.version and self._skeleton.open:
            self._screened = self._pool.version
            self._recombine()
        if ranking.best is None or not ranking.explains(ranking.best.fit):
            self._fit([self._known], rows, self._study.separate)

    def standings(self) -> tuple[Scored, Scored, list[Scored]]:
        """The best system, the one for the evaluators to look at, and its rivals."""
        ranking = self._ranking
        if (best := ranking.best) is None:
            raise NoModel("No model with the given terms could be integrated over the data.")
        scored = ranking.scored(best)
        return scored, scored, [ranking.scored(entry) for entry in rivals(ranking, best)]

    def conclude(self) -> None:
        """Nothing is left to do: the ranking is always up to date."""

    def _recombine(self) -> None:
        ranking, best = self._ranking, self._ranking.best
        # Around a model that fits down to the noise, a few more terms need no fresh look.
        if (
            best is None
            or len(self._pool) > FRESH * self._weakly_screened
            or not ranking.is_noise_limited(best.fit)
        ):
            self._weakly_screened = len(self._pool)
            if not self._separate:
                self._screen(None, None)
            best = ranking.best
            if self._separate or (
                self._study.may_separate and not (best and ranking.is_adequate(best.fit))
            ):
                for experiment in self._samples:
                    self._screen(None, experiment)
        self._descend()
        for degree in (1, 2):
            if not self._separate and (stone := self._stepping_stone(degree)):
                self._screen(stone, None)
                self._descend()

    def _descend(self) -> None:
        """Screen around the best fit for as long as that brings a better one."""
        for _ in range(PASSES):
            best = self._ranking.best
            if best is None or self._study.out_of_time or self._study.is_settled:
                return
            if self._screened_around == (version := (best.candidate.structure, self._screened)):
                return
            self._screened_around = version
            for experiment in self._samples if self._separate else [None]:
                self._screen(best.fit, experiment)

    def _screen(self, around: Fit | None, experiment: int | None) -> None:
        """Screen each open equation, around a fit or else in weak form, and fit the finalists.

        If experiments have constants of their own, they are screened one `experiment` at a time.
        """
        ranking, best, separate = self._ranking, self._ranking.best, experiment is not None
        form: WeakForm | ModelForm = self._weak
        model, known, rows = best.candidate.terms if best else (), self._known, ranking.smooth.rows
        if around:
            local = around.candidate.with_values(
                around.values[(experiment or 0) % len(around.values)]
            )
            form, model, rows = ModelForm(ranking, around, local), local.terms, around.path.rows
            known = tuple(filter(is_known, model))
        columns = self._maker.make(form.points, model)
        costs = np.array([self._pool.cost(shape) for shape in columns.shapes])
        mixed, options = blends(columns.values, costs[columns.owners]), []
        for state in self._skeleton.open:
            given = [term for term in known if term.state == state]
            beside = [t for t in best.candidate.terms if t.state != state] if best else []
            regression = form.regression(state, given, mixed, experiment)
            subsets = Subsets(
                regression, columns, self._pool, ranking.prior, beside, {t.shape for t in given}
            )
            options.append(screen(subsets, [t for t in model if t.state == state], not around))
            for term in (term for option in options[-1][::-1] for term in option.terms):
                self._pool.remember(term)
        chosen = finalists(
            options,
            ranking.prior,
            lambda terms: self._is_new([*known, *terms], separate),
            bool(around),
        )
        self._fit([[*known, *terms] for terms in chosen], rows, separate)

    def _stepping_stone(self, degree: int) -> Fit | None:
        """A fit in which doubtful equations have all the cheapest terms, a polynomial's worth.

        Where stiff or coarse data mislead the weak form, this can still follow the trajectory.
        """
        ranking, pool, states, best = (
            self._ranking,
            self._pool,
            self._skeleton.open,
            self._ranking.best,
        )
        kept = Candidate(self._skeleton.states, self._known)
        if best is not None and ranking.is_exact(best.fit):
            return None
        if best is not None and ranking.is_adequate(best.fit):
            kept = best.candidate
            states = [s for s in states if ranking.prior.structure(kept.equation(s)) > PLAUSIBLE]
        count = math.comb(len(ranking.series.data.variables) - 1 + degree, degree)
        room = min(STONE_TERMS, ranking.shooting.count / len(self._skeleton.open) / STONE_ROWS)
        if not states or count > room or (degree, *states) in self._stones:
            return None
        self._stones.add((degree, *states))
        shapes = sorted((shape for shape in pool if not shape.size), key=pool.cost)[:count]
        terms = [t for t in kept.terms if t.state not in states]
        terms += [Term.of(shape, state) for state in states for shape in shapes]
        stone = self._weak.fit(self._allowed(Candidate(kept.states, tuple(terms))), states)
        return ranking.shooting.fit(stone, ranking.smooth.rows)

    @property
    def _separate(self) -> bool:
        """Whether the user or the score has given each experiment constants of its own."""
        best = self._ranking.best
        return self._study.separate or (best is not None and len(best.fit.values) > 1)

    def _is_new(self, terms: Sequence[Term], separate: bool) -> bool:
        return not self._ranking.has_tried(self._skeleton.complete(terms), separate)

    def _fit(self, systems: Iterable[Sequence[Term]], rows: Array, separate: bool) -> None:
        for terms in systems:
            if self._is_new(terms, separate) and not (
                self._study.out_of_time and self._ranking.best
            ):
                self._study.add(self._skeleton.complete(terms), rows, separate)
        self._ranking.calibrate()
        self._study.try_separate()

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
