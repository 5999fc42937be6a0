"""A row of a model's table of constants."""

import math
from dataclasses import dataclass, replace

Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Constant:
    """A `value` of NaN is still to be fitted. `interval` holds it with 95% confidence.

    A `log` constant is positive, and fitted on a log scale. One that `varies` has a value of its
    own in each experiment.
    """

    value: float = math.nan
    name: str = ""
    fixed: bool = False
    low: float = -math.inf
    high: float = math.inf
    log: bool = False
    varies: bool = False
    interval: Interval | None = None

    def at(self, value: float) -> Constant:
        return Constant(value, self.name, self.fixed, self.low, self.high, self.log, self.varies)

    def times(self, factor: float) -> Constant:
        """The constant as it stands in a term that has `factor` times it."""
        if factor == 1:
            return self

        def scaled(ends: Interval) -> Interval:
            low, high = sorted(end * factor for end in ends)
            return low, high

        low, high = scaled((self.low, self.high)) if factor else (-math.inf, math.inf)
        interval = self.interval and scaled(self.interval)
        return replace(
            self, value=self.value * factor, low=low, high=high, log=False, interval=interval
        )
