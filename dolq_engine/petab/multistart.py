"""The search for the best optimum: descents from fresh draws, and from moves off the best."""

from collections import deque
from collections.abc import Callable, Iterator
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
# After every so many descents one more is begun ahead, up to the second number, so that cores can
# share them. That holds on one core too, or the answer would depend on the cores.
WIDENING, AHEAD = 10, 12


# Takes a start, the loss to beat and that descent, not yet begun, and gives one with the same end.
Delegate = Callable[[Array, float, Iterator[Point]], Iterator[Point]]


class Multistart:
    """`optima` are distinct, and the best first. `hits` descents have reached that one."""

    def __init__(
        self, likelihood: Likelihood, rng: np.random.Generator, delegate: Delegate
    ) -> None:
        self._likelihood, self._rng, self._delegate = likelihood, rng, delegate
        self.optima: list[Point] = []
        self.descents = self.hits = 0

    def run(self) -> Iterator[Point]:
        """Each new best optimum."""
        likelihood, idle, fresh_hits = self._likelihood, 0, 0
        begun = deque[tuple[bool, Iterator[Point]]]()
        while idle < PATIENCE * max(len(likelihood.lower), 1):
            while len(begun) < min(1 + self.descents // WIDENING, AHEAD):
                begun.append(self._begin(self.descents + len(begun)))
            best, (fresh, points) = self._best, begun.popleft()
            end = self._end(points)
            self.descents, idle = self.descents + 1, idle + 1
            if end.loss < best - SAME:
                self.hits = fresh_hits = idle = 0
                yield end
            if end.loss < best + SAME:
                self.hits, fresh_hits = self.hits + 1, fresh_hits + fresh
            if fresh_hits >= CONFIRMATIONS and likelihood.explains(self.optima[0]):
                return

    @property
    def _best(self) -> float:
        return self.optima[0].loss if self.optima else np.inf

    def _begin(self, number: int) -> tuple[bool, Iterator[Point]]:
        """Whether its start is fresh, and the descent. Any nominal values are the first start."""
        likelihood, fresh = self._likelihood, number % 2 == 0 or not self.optima
        start = self._draw() if fresh else self._move()
        if not number:
            nominal = np.array([p.nominal for p in likelihood.problem.parameters], dtype=float)
            start = np.where(np.isnan(nominal), start, likelihood.scaled(nominal))
        points = descend(likelihood, start, self._best)
        return fresh, points if number < WIDENING else self._delegate(start, self._best, points)

    def _end(self, points: Iterator[Point]) -> Point:
        end = next(points)
        try:
            for point in points:
                end = point
        finally:  # a stop keeps how far it had come
            self._keep(end)
        return end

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


def descend(likelihood: Likelihood, start: Array, best: float) -> Iterator[Point]:
    """One that ends near the `best` goes on more finely, lest it owe that to the integrator."""
    yield (end := likelihood.at(np.clip(start, likelihood.lower, likelihood.upper)))
    for point in islice(descent(likelihood, end, ROUGH, 100 * LEAST, True), STATIC_STEPS):
        yield (end := point)
    for point in _steps(likelihood, end, ROUGH, best):
        yield (end := point)
    if end.loss < best + 5 * SAME:
        yield (end := likelihood.at(end.vector, CLOSE))
        yield from _steps(likelihood, end, CLOSE, best)


def _steps(likelihood: Likelihood, start: Point, tolerance: float, best: float) -> Iterator[Point]:
    losses = [start.loss]
    for point in islice(descent(likelihood, start, tolerance, LEAST), MOST_STEPS):
        yield point
        losses.append(point.loss)
        pace = (losses[-PACE_STEPS - 1 :][0] - point.loss) / PACE_STEPS
        if losses[PACE_STEPS:] and point.loss - best > CATCHING_UP * pace:
            return


def _loss(point: Point) -> float:
    return point.loss
