"""The search for the best optimum: descents from fresh draws, and from moves off the best."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.petab.descent import descent
from dolq_engine.petab.likelihood import CLOSE, ROUGH, Likelihood, Point
from dolq_engine.petab.problem import base

# Each start first takes so many steps in the parameters that need no integration.
STATIC_STEPS = 6
# A descent ends when a step promises fewer nats than this, and optima this near are one.
LEAST, SAME = 0.005, 0.1
# It is given up if, at the pace of its last few steps, it would need so many to catch the best.
PACE_STEPS, CATCHING_UP, MOST_STEPS = 5, 150, 300
# So many optima are kept. A move starts from the best with this chance, and else further down.
KEPT, GREED = 20, 0.4
# A move draws this share of the parameters anew, and shakes the logarithms of all by one of these.
REDRAWN, SHAKES = 0.2, (0.5, 1.5)
# The search ends once so many fresh starts have reached an optimum that explains the data; or
# after this many descents for each parameter have brought no better one.
CONFIRMATIONS, PATIENCE = 10, 50


class Multistart:
    """`optima` are distinct, and the best first. `hits` descents have reached that one."""

    def __init__(self, likelihood: Likelihood, rng: np.random.Generator) -> None:
        self._likelihood, self._rng = likelihood, rng
        self.optima: list[Point] = []
        self.descents = self.hits = 0

    def run(self) -> Iterator[Point]:
        """Each new best optimum. The nominal values are the first start, if there are any."""
        likelihood, idle, fresh_hits = self._likelihood, 0, 0
        nominal = np.array([p.nominal for p in likelihood.problem.parameters], dtype=float)
        while idle < PATIENCE * max(len(nominal), 1):
            fresh = self.descents % 2 == 0 or not self.optima
            start = self._draw() if fresh else self._move()
            if not self.descents:
                start = np.where(np.isnan(nominal), start, likelihood.scaled(nominal))
            best = self.optima[0].loss if self.optima else np.inf
            end = self._descend(start, best)
            self.descents, idle = self.descents + 1, idle + 1
            if end.loss < best - SAME:
                self.hits = fresh_hits = idle = 0
                yield end
            if end.loss < best + SAME:
                self.hits, fresh_hits = self.hits + 1, fresh_hits + fresh
            if fresh_hits >= CONFIRMATIONS and likelihood.explains(self.optima[0]):
                return

    def _descend(self, start: Array, best: float) -> Point:
        """One that ends near the best goes on more finely, lest it owe that to the integrator."""
        likelihood = self._likelihood
        end = likelihood.at(np.clip(start, likelihood.lower, likelihood.upper))
        try:
            for point in islice(descent(likelihood, end, ROUGH, 100 * LEAST, True), STATIC_STEPS):
                end = point
            for point in self._steps(end, ROUGH, best):
                end = point
            if end.loss < best + 5 * SAME:
                end = likelihood.at(end.vector, CLOSE)
                for point in self._steps(end, CLOSE, best):
                    end = point
        finally:  # a stop keeps how far it had come
            self._keep(end)
        return end

    def _steps(self, start: Point, tolerance: float, best: float) -> Iterator[Point]:
        losses = [start.loss]
        for point in islice(descent(self._likelihood, start, tolerance, LEAST), MOST_STEPS):
            yield point
            losses.append(point.loss)
            pace = (losses[-PACE_STEPS - 1 :][0] - point.loss) / PACE_STEPS
            if losses[PACE_STEPS:] and point.loss - best > CATCHING_UP * pace:
                return

    def _keep(self, point: Point) -> None:
        if point.loss < np.inf:
            alike = [x for x in self.optima if abs(x.loss - point.loss) <= SAME]
            others = [x for x in self.optima if x not in alike]
            self.optima = sorted([min([point, *alike], key=_loss), *others], key=_loss)[:KEPT]

    def _draw(self) -> Array:
        """From each parameter's distribution of starts, or else from between its bounds."""
        likelihood, rng = self._likelihood, self._rng
        values = likelihood.natural(rng.uniform(likelihood.lower, likelihood.upper))
        for k, parameter in enumerate(likelihood.problem.parameters):
            if prior := parameter.starts:
                drawn = getattr(rng, prior.shape)(*prior.numbers)
                values[k] = drawn if prior.scale == "lin" else np.exp(drawn * base(prior.scale))
        return likelihood.scaled(values)

    def _move(self) -> Array:
        likelihood, rng = self._likelihood, self._rng
        vector = self.optima[min(rng.geometric(GREED), len(self.optima)) - 1].vector
        units = np.where(likelihood.log, 1, (likelihood.upper - likelihood.lower) / 10)
        shaken = vector + units * rng.normal(0, rng.choice(SHAKES), len(vector))
        return np.where(rng.random(len(vector)) < REDRAWN, self._draw(), shaken)


def _loss(point: Point) -> float:
    return point.loss
