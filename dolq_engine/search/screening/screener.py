"""The pool screened for every open equation of a frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from operator import call

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.cores import MOST_THREADS, side_by_side
from dolq_engine.inference.objective import Fit
from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.scoring.adequacy import Calibration
from dolq_engine.search.frame import Frame, chosen, known_part
from dolq_engine.search.pool import Pool
from dolq_engine.search.screening.columns import ColumnMaker
from dolq_engine.search.screening.linearized import Linearized
from dolq_engine.search.screening.regression import blends
from dolq_engine.search.screening.shortlist import screen
from dolq_engine.search.screening.subsets import Option, Subsets

# An equation whose shapes cost more than this, in nats, is doubtful.
PLAUSIBLE = 10.0
# Of a wide system, so many equations are screened around a fit.
DOUBTFUL = 4


@dataclass(frozen=True)
class Base:
    """What terms are added to: the `model` of the fit that they are `around`, or else the known."""

    frame: Frame
    model: Model
    calibration: Calibration
    around: Fit | None = None

    @cached_property
    def known(self) -> Model:
        return known_part(self.model)

    def linearized(self, state: str) -> Linearized:
        if self.around:
            return Linearized.around(self.around, self.model, self.calibration, state)
        assert self.frame.weak is not None
        return Linearized.weak(self.frame.weak, self.model, state)


class Screener:
    """`check` raises if the work must end. `points` has every variable along the data."""

    def __init__(
        self, frame: Frame, pool: Pool, points: dict[str, Array], check: Callable[[], None]
    ) -> None:
        self._frame, self._pool, self._check = frame, pool, check
        self._maker, self._points = ColumnMaker(pool, points), points

    def shortlists(
        self, base: Base, leading: Sequence[Term], experiment: int | None
    ) -> list[list[Option]]:
        """For each open equation, in one `experiment` or all. The best model has `leading`."""
        frame, around = self._frame, base.around
        terms = chosen(base.model.terms) if around else leading
        points = around.tangent.response.points if around else self._points
        columns = self._maker.make(points, terms)
        costs = np.array([frame.prior.cost(shape) for shape in columns.shapes])
        mixed = blends(columns.values, costs[columns.owners], len(frame.open))
        own = {state: [term for term in terms if term.state == state] for state in frame.open}

        def prepared(state: str) -> Callable[[], list[Option]]:
            """What is left to do calls no plugin, so it may run in a thread."""
            self._check()
            others = (term for term in leading if term.state != state)
            prices = frame.prior.costs(state, columns.shapes, others)
            taken = {term.shape for term in base.known.equation(state)}
            allowed = [None if x in taken else self._pool.term(state, x) for x in columns.shapes]
            linear = base.linearized(state)
            wide = not around or frame.prior.structure(own[state]) > PLAUSIBLE

            def shortlist() -> list[Option]:
                regression = linear.regression(mixed, experiment, state in frame.positive)
                return screen(Subsets(regression, columns, allowed, prices), own[state], wide)

            return shortlist

        found: dict[str, list[Option]] = {}
        screened = self._doubtful(around) if around else frame.open
        for some in batched(screened, MOST_THREADS if frame.is_wide else 1, strict=False):
            found |= zip(some, side_by_side(call, [*map(prepared, some)]), strict=True)
        for term in (term for best in found.values() for x in best[::-1] for term in x.terms):
            self._pool.remember(term)
        return [
            found.get(state) or [Option(tuple(own[state]), 0.0, 1.0, 0.0, exact=False)]
            for state in frame.open
        ]

    def _doubtful(self, fit: Fit) -> Sequence[str]:
        """The equations to screen around a fit: of a wide system, those of the worst columns."""
        if not self._frame.is_wide:
            return self._frame.open
        shares = dict(zip(fit.record.columns, fit.independent / fit.misfits, strict=True))
        return sorted(self._frame.open, key=lambda state: shares.get(state, 0))[:DOUBTFUL]
