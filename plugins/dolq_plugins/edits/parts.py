"""The parts that edits put into a law, with first guesses that suit the ranges of the variables."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, combinations_with_replacement, permutations

import numpy as np

from dolq_engine.api import Array
from dolq_plugins.edits.formulas import Factor, Product, Sum, applied, free, product

# With more variables than this, a part in two of them would cost too much to be chosen.
MOST_FOR_PAIRS = 6
# There are monomials of each degree that has no more than this many.
MOST_MONOMIALS = 60
# First guesses for the size of a summand, over that of the sum which it joins.
SHARES = (0.05, 0.3, 1.5)
# First guesses for how far the argument of a function such as exp moves over the data.
SWINGS = (1.0, 3.0, 9.0)
# Waves in time are tried with up to this many periods in the record, four to each.
PERIODS = 12


class Parts:
    def __init__(self, points: Mapping[str, Array]) -> None:
        self.points = points
        self.names = [name for name, x in points.items() if name != "t" and np.ptp(x) > 0]
        self.pairs = list(combinations(self.names, 2)) * (len(self.names) <= MOST_FOR_PAIRS)
        # Unscaled waves are for what could be an angle in radians.
        self.angles = [x for x in self.names if 0.5 < np.ptp(points[x]) < 100]
        self.angles = [x for x in self.angles if np.abs(points[x]).min() < 2 * np.pi]

    def monomials(self, highest: int) -> list[Product]:
        return [
            product(map(Factor, names))
            for degree in range(highest + 1)
            if degree < 2 or math.comb(len(self.names) + degree - 1, degree) <= MOST_MONOMIALS
            for names in combinations_with_replacement(self.names, degree)
        ]

    def summands(self) -> list[Product]:
        """What may be added inside a denominator, a root or a function."""
        squares = [(Factor(x, "", 2),) for x in self.names]
        products = [product(map(Factor, pair)) for pair in self.pairs]
        return [*self.monomials(1), *squares, *products, (Factor("t"),)]

    def curves(self) -> Iterator[Product]:
        """What may multiply a term or a monomial. Some are undefined on the data."""
        for x in self.names:
            yield from ((factor,) for factor in self._of_one(x))
        for x in self.angles:
            yield from ((Factor(x, wave),) for wave in ("sin", "cos"))
            yield product([Factor(x, "sin"), Factor(x, "cos")])
            for wave in (Factor(x, "sin"), Factor(x, "cos"), Factor(x, "cos", 2)):
                low = -1 if wave.power == 1 else 0
                yield from ((factor,) for factor in self._beyond((wave,), low, 1, (-1,)))
        for x, y in self.pairs:
            yield from ((factor,) for factor in self._of_two(x, y))
        yield from ((factor,) for factor in self._of_time())

    def size(self, name: str) -> float:
        largest: float = np.abs(self.points[name]).max()
        return largest

    def _of_one(self, x: str) -> Iterator[Factor]:
        values, plain = self.points[x], (Factor(x),)
        low, high = values.min(), values.max()  # NumPy's floats, which may be divided by zero
        yield from (Factor(x, "", power) for power in (1, -1, -2, 0.5, -0.5))
        yield from (Factor(x, "", free(power)) for power in (-0.7, 0.3, 0.7, 1.4))
        yield Factor(x, "log")
        yield from self._beyond(plain, low, high, (-1, -2))
        for share in SHARES:
            square = [(free((share * self.size(x)) ** 2), ()), (1, (Factor(x, "", 2),))]
            yield from (applied("", square, power) for power in (-1, -0.5))
        yield from self._bends(((1, plain),), high - low)
        for swing in SWINGS:
            yield applied("exp", [(free(-swing / self.size(x) ** 2), (Factor(x, "", 2),))])
            if low > 0:
                yield applied("exp", [(free(-swing / (1 / low - 1 / high)), (Factor(x, "", -1),))])
        if low < 0 < high:
            yield from (Factor(x, "abs"), Factor(x, "sign"), Factor(x, "abs", free(0.6)))
        if low >= 0 and high < 1:  # what is left of a fraction
            rest: Sum = ((1, ()), (-1, plain))
            yield from (applied("", rest, free(0.6)), applied("log", rest))
        for corner in np.quantile(values, (0.15, 0.35, 0.5, 0.65, 0.85)):
            yield from (applied("max", [(free(-s * corner), ()), (s, plain)]) for s in (1, -1))

    def _of_two(self, x: str, y: str) -> Iterator[Factor]:
        first, second = (Factor(x),), (Factor(y),)
        gap = self.points[x] - self.points[y]
        sign = 1 if gap.mean() > 0 else -1
        difference: Sum = ((sign, first), (-sign, second))
        yield from (applied("", difference, power) for power in (-1, -2, 0.5, 2, 3))
        yield applied("sin", difference)
        if gap.min() < 0 < gap.max():
            yield from (applied(function, difference) for function in ("abs", "sign", "max"))
        yield from self._bends(difference, float(np.ptp(gap)))
        radius = [(1, (Factor(x, "", 2),)), (1, (Factor(y, "", 2),))]
        yield from (applied("", radius, power) for power in (-1.5, -1, -0.5, 0.5))
        for one, other in permutations((x, y)):
            for share in SHARES[1:]:
                weight = free(share * self.size(one) / self.size(other))
                both = [(1, (Factor(one),)), (weight, (Factor(other),))]
                yield applied("", both, -1)
                yield applied("", [*both, (free(share * self.size(one) / 2), ())], -1)

    def _of_time(self) -> Iterator[Factor]:
        times, clock = self.points["t"], (Factor("t"),)
        span = float(np.ptp(times))
        yield Factor("t")
        yield from self._beyond(clock, float(times.min()), float(times.max()), (-1,))
        yield from (applied("exp", [(free(-swing / span), clock)]) for swing in SWINGS)
        for frequency in np.arange(3, 4 * PERIODS) * np.pi / 2 / span:
            for phase in (0.5, 0.5 + np.pi / 2):
                yield applied("sin", [(free(phase), ()), (free(frequency), clock)])

    def _beyond(
        self, part: Product, low: float, high: float, powers: tuple[float, ...]
    ) -> Iterator[Factor]:
        """Powers of the distance to a point on either side of the range."""
        for share in SHARES:
            margin = share * (high - low)
            for sign, offset in ((1, margin - min(low, 0)), (-1, margin + high)):
                yield from (applied("", [(free(offset), ()), (sign, part)], p) for p in powers)

    def _bends(self, argument: Sum, span: float) -> Iterator[Factor]:
        inside = (applied("", argument),)
        for swing in SWINGS if span else ():
            yield from (applied("exp", [(free(s * swing / span), inside)]) for s in (1, -1))
            yield applied("tanh", [(free(2 * swing / span), inside)])
