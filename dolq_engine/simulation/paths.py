"""A solution with a value at every time, as an integrator's own steps give it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array


@dataclass(frozen=True, eq=False)
class Path:
    """`cubics[k, j]` multiplies the `j`-th power of the share of the step from `times[k]`."""

    times: Array
    cubics: Array

    def at(self, times: Array) -> Array:
        """A row of states for each time."""
        step = np.searchsorted(self.times[1:-1], times)
        begin, cubics = self.times[step], self.cubics[step]
        share = ((times - begin) / (self.times[step + 1] - begin))[:, None]
        rest = cubics[:, 1] + share * (cubics[:, 2] + share * cubics[:, 3])
        return np.asarray(cubics[:, 0] + share * rest)


@dataclass(frozen=True, eq=False)
class Journey:
    """One initial-value problem, with no inputs. The other fields are as in `Hops`."""

    start: Array
    begin: float
    end: float
    first_step: float
    values: Array
    tolerance: float
    floors: Array


Follow = Callable[[Journey], Path | None]
