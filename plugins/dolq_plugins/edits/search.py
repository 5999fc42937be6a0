"""Best-first search among the laws for one equation."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from dolq_engine.api import Regression
from dolq_plugins.edits.fitting import Fit, Fitter
from dolq_plugins.edits.formulas import Law, Product, constants, outline
from dolq_plugins.edits.neighbours import Neighbours

# A law with more constants than this is an imitation, and slow to edit.
MOST_CONSTANTS = 12
# So many fresh starts of either kind are tuned, and so many of the best are pruned at once.
FRACTIONS, SUPPLEMENTS, PRUNED = 16, 40, 3
# The search goes on without a gain for one step to every so many nats that its best law costs.
NATS_A_STEP = 3.0
# The regression is only approximate, so laws are also ranked with this share of the error's weight.
CAUTION = 0.3
# A law is worth a trial if it is within this many nats of the best, and costs no more than this.
MARGIN, MOST_COST = 20.0, 55.0


class Search:
    """`hints` are terms that have done well elsewhere. `check` raises if the work must end."""

    def __init__(
        self, regression: Regression, hints: Sequence[Product], check: Callable[[], None]
    ) -> None:
        self._fitter, self._check = Fitter(regression), check
        self._neighbours = Neighbours(self._fitter, hints)
        self._room = min(regression.room, len(regression.target) // 2, MOST_CONSTANTS)
        self._worth = regression.count / 2
        self._tried: set[str] = set()
        self._fits: list[Fit] = []

    def run(self, start: Law, steps: int) -> None:
        """Edit at most `steps` laws, beginning with `start`, the empty law and fresh starts."""
        self._tried.update(map(outline, [(), start]))
        self._tune(dict.fromkeys([(), start]))
        self._tune(islice(filter(self._is_new, self._neighbours.fractions()), FRACTIONS))
        self._tune(islice(filter(self._is_new, self._neighbours.supplements()), SUPPLEMENTS))
        for fit in self._ranked(self._worth)[:PRUNED]:
            self._prune(fit)
        idle, worth, edited = 0, self._worth, set[Fit]()
        for step in range(steps):
            ranked = self._ranked(worth)
            best, waiting = ranked[0], [fit for fit in ranked if fit not in edited]
            if not waiting or idle > best.cost / NATS_A_STEP:
                return
            # Every other step goes to a shorter law, or the search would never leave an imitation.
            most = 1 + step // 2 % max(len(best.law), 1) if step % 2 else math.inf
            parent = next((fit for fit in waiting if len(fit.law) <= most), waiting[0])
            edited.add(parent)
            self._tune(self._neighbours.of(parent, worth, self._is_new), parent.error)
            idle = 0 if self._ranked(worth)[0].score(worth) < best.score(worth) - 1 else idle + 1

    def leaders(self, count: int) -> Iterator[list[Fit]]:
        """The best laws, and then the best on a cautious view of their errors, which are shorter.

        A further imitation would only slow the engine down, so each list may be empty.
        """
        for worth in (self._worth, CAUTION * self._worth):
            ranked = self._ranked(worth)
            close = (fit for fit in ranked if fit.score(worth) < ranked[0].score(worth) + MARGIN)
            yield [fit for fit in close if fit.cost <= MOST_COST][:count]

    def _ranked(self, worth: float) -> list[Fit]:
        return sorted(self._fits, key=lambda fit: fit.score(worth))

    def _prune(self, fit: Fit) -> None:
        """Drop one term after another for as long as that pays, which single steps do slowly."""
        fewer = (fit.law[:k] + fit.law[k + 1 :] for k in range(len(fit.law)))
        first = len(self._fits)
        self._tune(filter(self._is_new, fewer), fit.error)
        best = min([fit, *self._fits[first:]], key=lambda fit: fit.score(self._worth))
        if best is not fit:
            self._prune(best)

    def _tune(self, laws: Iterable[Law], bar: float = math.inf) -> None:
        for law in laws:
            self._check()
            self._fits += filter(None, [self._fitter.fit(law, bar)])

    def _is_new(self, law: Law) -> bool:
        if (key := outline(law)) in self._tried or len(law) + len(constants(law)) > self._room:
            return False
        self._tried.add(key)
        return True
