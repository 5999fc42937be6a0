"""Best-first search among the laws for one equation."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice

from dolq_engine.api import Regression
from dolq_plugins.edits.fitting import Fit, Fitter
from dolq_plugins.edits.formulas import Law, Product, constants, outline
from dolq_plugins.edits.neighbours import Neighbours

# The laws to edit are chosen in turn with the error counting for these shares of what it does in
# the likelihood. A small share keeps to short laws, and a large one follows a close fit.
SHARES = (1.0, 0.3)
MOST_CONSTANTS = 12
# The search goes on without a gain for one step to every so many nats that its best law costs.
NATS_A_STEP = 3.0


class Search:
    def __init__(self, regression: Regression, hints: Sequence[Product]) -> None:
        self._fitter = Fitter(regression)
        self._neighbours = Neighbours(self._fitter, hints)
        self._room = min(regression.room, len(regression.target) // 2, MOST_CONSTANTS)
        self.prices = [share * regression.count / 2 for share in SHARES]
        self._tried: set[str] = set()
        self._edited: set[Fit] = set()
        self.fits: list[Fit] = []

    def run(self, starts: Iterable[Law], steps: int) -> None:
        """Edit at most `steps` laws."""
        for law in dict.fromkeys([(), *starts]):
            self._tried.add(outline(law))
            self.fits += filter(None, [self._fitter.fit(law)])
        self._tune(islice(filter(self._is_new, self._neighbours.fractions()), 16), math.inf)
        idle, price = 0, self.prices[0]
        for step in range(steps):
            best = self.ranked(price)[0]
            waiting = [fit for fit in self.ranked(price) if fit not in self._edited]
            if not waiting or idle > best.cost / NATS_A_STEP:
                return
            # Every other step goes to a shorter law, or the search would never leave an imitation.
            most = 1 + step // 2 % max(len(best.law), 1) if step % 2 else math.inf
            parent = next((fit for fit in waiting if len(fit.law) <= most), waiting[0])
            self._edited.add(parent)
            self._tune(self._neighbours.of(parent, price, self._is_new), parent.error)
            idle = 0 if self.ranked(price)[0].score(price) < best.score(price) - 1 else idle + 1

    def _tune(self, laws: Iterable[Law], bar: float) -> None:
        self.fits += filter(None, (self._fitter.fit(law, bar) for law in laws))

    def ranked(self, price: float) -> list[Fit]:
        return sorted(self.fits, key=lambda fit: fit.score(price))

    def _is_new(self, law: Law) -> bool:
        if (key := outline(law)) in self._tried or len(law) + len(constants(law)) > self._room:
            return False
        self._tried.add(key)
        return True
