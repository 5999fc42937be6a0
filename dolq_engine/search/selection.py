"""The engine's method: screen the pool for each equation, and fit the best systems to the data."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from dolq_engine.arrays import Array
from dolq_engine.inference.objective import Fit
from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.feedback import Regression
from dolq_engine.results.verdict import INTRICATE
from dolq_engine.scoring.adequacy import explains, is_adequate, is_exact, is_noise_limited
from dolq_engine.search.archive import HOPELESS, Archive, Entry
from dolq_engine.search.frame import Frame, chosen, is_separate, known_part
from dolq_engine.search.pool import Pool
from dolq_engine.search.pruning import RUN_OFF, limit, reductions
from dolq_engine.search.screening.finalists import finalists
from dolq_engine.search.screening.regression import noises
from dolq_engine.search.screening.screener import Base, Screener
from dolq_engine.search.sharing import Sharing

# How often the pool is screened again around a better fit, in one round.
PASSES = 4
# The weak form is screened again when the pool has grown by this factor.
FRESH = 1.4
# A polynomial stand-in has at most this many terms an equation, and this many values a term.
POLYNOMIAL_TERMS, POLYNOMIAL_ROWS = 15, 4
# A term is plainly needed if without it the error grows by this factor.
NEEDED = 1e6
# After a screening, so many of the best models are tried with a term less.
PRUNED = 4


class Selection:
    """`check` raises if the work must end. A frame with unseen states needs a fit to start from.

    `points` has every variable along the data, and `rates` each state's rate there.
    """

    def __init__(
        self,
        frame: Frame,
        pool: Pool,
        archive: Archive,
        sharing: Sharing,
        check: Callable[[], None],
    ) -> None:
        self._frame, self._pool, self._archive = frame, pool, archive
        self._sharing = sharing
        self._weak, best = frame.weak, archive.best(frame)
        if best is None:
            assert self._weak is not None
            self._known = self._weak.fit(frame.known, archive.fitter.minimize)
        else:
            self._known = known_part(best.model)
        if self._weak:
            self.points = self._weak.points
            self.rates = {state: self._weak.rate(state) for state in frame.known.states}
        else:
            assert best is not None
            self.points = best.fit.tangent.response.points
            rates = (rate + 0 * self.points["t"] for rate in best.model.rates(self.points))
            self.rates = dict(zip(best.model.states, rates, strict=True))
        self._screener = Screener(frame, pool, self.points, check)
        self._screened, self._weakly_screened = (0, 0), 0
        self._screened_around: object = None
        self._pruned: set[Entry] = set()
        self._degrees = {1, 2}  # of the stand-ins that are yet to be tried
        self._samples = sorted({0, len(frame.smooth.record.rows) - 1})

    @property
    def best(self) -> Entry | None:
        return self._archive.best(self._frame)

    @property
    def is_settled(self) -> bool:
        """Whether a simple model fits to the last digit, which no further term could better."""
        best = self.best
        if best is None or not is_exact(best.fit) or self._frame.intricacy(best.model) > 1:
            return not self._frame.open
        return min(best.fit.impacts.values(), default=math.inf) > NEEDED

    def advance(self, proposed: Iterable[Model], early: bool = False) -> None:
        """Try the candidates as they stand, then recombine whatever is new in the pool.

        It is `early` if a richer pool is about to come.
        """
        models = (self._complete(self._known, self._allowed(model.terms)) for model in proposed)
        fresh = [model for model in models if not self._archive.has_tried(model, self._frame)]
        if self._weak:
            self._fit([self._weak.fit(model, self._archive.fitter.minimize) for model in fresh])
        if self._screened != self._pool.version and self._frame.open:
            self._screened = self._pool.version
            if self._weak:
                self._recombine(early)
        self._descend(early)
        if self._weak and (self.best is None or not explains(self.best.fit)):
            self.try_known()

    def try_known(self) -> None:
        """The model with no further term."""
        self._fit([self._complete(self._known, (), self._sharing.asked)])

    def regression(self, state: str, around: bool) -> Regression | None:
        """For a proposer's own search: in weak form, or around the best model."""
        if state not in self._frame.open:
            return None
        best = self.best if (around and not self._frame.is_wide) or not self._weak else None
        if not (best or self._weak):
            return None
        linear = self._base(best.fit if best else None, 0).linearized(state)
        experiment = 0 if self._separate else None
        return linear.regression(noises(linear.rate), experiment, state in self._frame.positive)

    def _recombine(self, early: bool) -> None:
        best = self.best
        # Around a model that fits down to the noise, a few more terms need no fresh look.
        grown = len(self._pool) > FRESH * self._weakly_screened
        if best is None or not (self._will_do(best) if grown else is_noise_limited(best.fit)):
            self._weakly_screened = len(self._pool)
            if not self._separate:
                self._screen(None, None)
            best = self.best
            if self._separate or (self._sharing.is_open and not (best and is_adequate(best.fit))):
                for experiment in self._samples:
                    self._screen(None, experiment)
        self._descend(early)
        for degree in sorted(self._degrees):
            wanted = not self._separate and self._may_be_misled(early)
            if wanted and (stand_in := self._polynomial(degree)):
                self._screen(stand_in, None)
                self._descend(early)

    def _descend(self, early: bool) -> None:
        """Screen around the best fit for as long as that brings a better one."""
        for _ in range(PASSES):
            if (best := self.best) is None or self.is_settled or not len(self._pool):
                return
            if self._frame.is_wide and is_adequate(best.fit):
                return
            if early and self._weak and not self._may_be_misled(early):
                return
            if self._screened_around == (version := (best.model.structure, self._screened)):
                return
            self._screened_around = version
            for experiment in self._samples if self._separate else [None]:
                self._screen(best.fit, experiment)

    def _may_be_misled(self, early: bool) -> bool:
        """Whether the weak form may be at fault. An early imitation shows only a lack of terms."""
        if (best := self.best) is None:
            return True
        imitates = early and self._frame.intricacy(best.model) > INTRICATE
        return not (imitates or is_adequate(best.fit))

    def _will_do(self, best: Entry) -> bool:
        """Whether it leaves only noise, and is simple by more than the names that it was given."""
        frame = self._frame
        return is_noise_limited(best.fit) and frame.intricacy(best.model, frame.unaided) <= 1

    def _screen(self, around: Fit | None, experiment: int | None) -> None:
        """Screen each open equation, around a fit or else in weak form, and fit the finalists.

        If experiments have constants of their own, they are screened one `experiment` at a time.
        """
        frame, best, separate = self._frame, self.best, experiment is not None
        base, leading = self._base(around, experiment), chosen(best.model.terms) if best else []
        options, known = self._screener.shortlists(base, leading, experiment), base.known

        def is_new(terms: Sequence[Term]) -> bool:
            return not self._archive.has_tried(self._complete(known, terms, separate), frame)

        is_sharp = best is not None and is_noise_limited(best.fit)
        # What only an LLM's word puts behind is still a rival, so it must be fitted too.
        priors = (
            [frame.prior, frame.unaided] if frame.names.hearsay and frame.names else [frame.prior]
        )
        systems = [
            x for prior in priors for x in finalists(options, prior, is_new, bool(around), is_sharp)
        ]
        models = [self._complete(known, terms, separate) for terms in systems]
        self._fit(models, around.path if around else None)
        self._prune()

    def _base(self, around: Fit | None, experiment: int | None) -> Base:
        model = around.of_experiment(experiment or 0) if around else self._known
        return Base(self._frame, model, self._archive.calibration, around)

    def _prune(self) -> None:
        """Try each of the leading models without its weakest term, if the data can spare that."""
        archive, ranked = self._archive, self._archive.ranked(self._frame)
        for entry in ranked[:PRUNED]:
            if entry in self._pruned or archive.score(entry) > archive.score(ranked[0]) + HOPELESS:
                continue
            self._pruned.add(entry)
            if self._take_limit(entry):
                return self._prune()
            error, fewer = next(iter(reductions(archive, entry)), (0, entry.model))
            if error > 1 / 3:
                # From so near a start it may do better than it did from another.
                known = next((x for x in ranked if x.model.structure == fewer.structure), None)
                if known is None or known.fit.misfit > 1.1 * entry.fit.misfit:
                    values = entry.fit.values_for(fewer)
                    known = archive.add(fewer, self._frame, entry.fit.path, values)
                # Among very many constants, what ties gain varies by more than a term costs.
                if self._frame.is_wide and known and archive.untied(known) < archive.untied(entry):
                    archive.drop([entry])
        return None

    def _take_limit(self, entry: Entry) -> bool:
        """Put in place of a model whose constants have run off the one that it has become."""
        archive, terms = self._archive, limit(chosen(entry.model.terms), entry.fit.points)
        if terms is None:
            return False
        self._pool.add(terms, "limit")
        model = self._complete(known_part(entry.model), self._allowed(terms))
        plain = archive.vary(entry, model)
        if plain is None or plain.evidence.misfit > entry.evidence.misfit + RUN_OFF:
            return False
        archive.drop([entry])
        return True

    def _polynomial(self, degree: int) -> Fit | None:
        """A fit in which the open equations have every term up to this degree.

        Where stiff or coarse data mislead the weak form, this can still follow the trajectory.
        """
        frame, shapes = self._frame, [shape for shape in self._pool if shape.degree <= degree]
        room = len(frame.smooth.record.value) / len(frame.open) / POLYNOMIAL_ROWS
        if self._weak is None or not 0 < len(shapes) <= min(room, POLYNOMIAL_TERMS):
            return None
        self._degrees.remove(degree)
        terms = self._allowed(Term.of(shape, state) for state in frame.open for shape in shapes)
        fitter = self._archive.fitter
        model = self._weak.fit(self._known.with_terms(terms), fitter.minimize, frame.open)
        return fitter.fit(model, frame.smooth, self._archive.calibration.weights)

    @property
    def _separate(self) -> bool:
        """Whether the user or the score has given each experiment constants of its own."""
        return self._sharing.asked or (self.best is not None and is_separate(self.best.model))

    def _complete(self, known: Model, terms: Iterable[Term], separate: bool | None = None) -> Model:
        return self._frame.complete(known, terms, self._separate if separate is None else separate)

    def _fit(self, models: Iterable[Model], path: Array | None = None) -> None:
        for model in {model.structure: model for model in models}.values():
            if not self._archive.has_tried(model, self._frame):
                self._archive.add(model, self._frame, path)
        self._archive.calibrate()
        self._sharing.reconsider(self._archive, self._frame)

    def _allowed(self, terms: Iterable[Term]) -> list[Term]:
        """Those of the terms that may join the known ones."""
        frame, taken, allowed = self._frame, {term.id for term in self._known.terms}, []
        for term in terms:
            if (
                term.state in frame.open
                and term.id not in taken
                and self._pool.source(term.shape)
                and self._pool.term(term.state, term.shape)
            ):
                taken.add(term.id)
                allowed.append(
                    frame.knowledge.bound(replace(term, origin=""), frame.data.variables)
                )
        return allowed
