"""Best-first search among the laws for one equation."""

from collections.abc import Iterable, Sequence
from itertools import cycle, islice

from dolq_engine.api import Regression
from dolq_plugins.edits.fitting import Fit, Fitter
from dolq_plugins.edits.formulas import Law, Product, constants, outline
from dolq_plugins.edits.neighbours import Neighbours

# The laws to edit are chosen in turn at these prices, in nats, for a factor of e in the squared
# error. A low price keeps to short laws, and a high one follows a close fit wherever it leads.
PRICES = (4.0, 1.5, 12.0)
MOST_CONSTANTS = 12
# The search goes on without a gain for one step to every so many nats that its best law costs.
NATS_A_STEP = 2.5


class Search:
    def __init__(self, regression: Regression, hints: Sequence[Product]) -> None:
        self._fitter = Fitter(regression)
        self._neighbours = Neighbours(self._fitter, hints)
        self._room = min(regression.room, len(regression.target) // 2, MOST_CONSTANTS)
        self._prices = [min(price, regression.count / 2) for price in PRICES]
        self._tried: set[str] = set()
        self._edited: set[Fit] = set()
        self.fits: list[Fit] = []

    def run(self, starts: Iterable[Law], steps: int) -> None:
        """Edit at most `steps` laws."""
        for law in dict.fromkeys([(), *starts]):
            self._tried.add(outline(law))
            self.fits += filter(None, [self._fitter.fit(law)])
        idle, highest = 0, max(self._prices)
        for price in islice(cycle(self._prices), steps):
            best = self.ranked(highest)[0]
            parent = next((fit for fit in self.ranked(price) if fit not in self._edited), None)
            if parent is None or idle > best.cost / NATS_A_STEP:
                return
            self._edited.add(parent)
            for law in self._neighbours.of(parent, price, self._is_new):
                self.fits += filter(None, [self._fitter.fit(law, parent.error)])
            idle = (
                0 if self.ranked(highest)[0].score(highest) < best.score(highest) - 1 else idle + 1
            )

    def ranked(self, price: float) -> list[Fit]:
        return sorted(self.fits, key=lambda fit: fit.score(price))

    def _is_new(self, law: Law) -> bool:
        if (key := outline(law)) in self._tried or len(law) + len(constants(law)) > self._room:
            return False
        self._tried.add(key)
        return True
