"""Inputs, and the past of delayed states, as piecewise polynomials in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dolq_engine.arrays import Array

Interpolation = Literal["held", "linear", "smooth"]


@dataclass(frozen=True, eq=False)
class Signal:
    """From each of the rising `knots` on, a cubic in the time since that knot.

    `powers` has a row for each knot, with the constant part first. Before the first knot the signal
    has the value `before`, and from the last it is constant.
    """

    knots: Array
    powers: Array
    before: float

    @staticmethod
    def of(times: Array, values: Array, interpolation: Interpolation) -> Signal:
        """Two values at one time make a step."""
        spans, powers = np.diff(times), np.zeros((len(times), 4))
        powers[:, 0] = values
        if interpolation != "held":
            np.divide(np.diff(values), spans, out=powers[:-1, 1], where=spans > 0)
        if interpolation == "smooth" and np.isfinite(values).all():
            from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

            for run in np.split(np.arange(len(times)), 1 + np.flatnonzero(spans == 0)):
                if len(run) > 2:
                    powers[run[:-1]] = CubicSpline(times[run], values[run]).c[::-1].T
        last = np.append(spans > 0, True)
        times, powers = times[last], powers[last]
        steady = (powers[1:] == powers[:-1]).all(1) & ~powers[1:, 1:].any(1)
        kept = np.append(True, ~steady)
        return Signal(times[kept], powers[kept], float(values[0]))

    @staticmethod
    def joined(first: Signal, second: Signal) -> Signal:
        """`first` until the other begins."""
        early = first.knots < second.knots[0]
        knots = np.append(first.knots[early], second.knots)
        return Signal(knots, np.vstack([first.powers[early], second.powers]), first.before)

    def delayed(self, lag: float) -> Signal:
        return Signal(self.knots + lag, self.powers, self.before)

    def at(self, times: Array) -> Array:
        return self.taylor(times, times)[..., 0]

    def taylor(self, times: Array, inside: Array) -> Array:
        """The powers about each of `times`, of the piece that holds at the time `inside`."""
        piece = np.searchsorted(self.knots, inside, side="right") - 1
        a, b, c, d = np.moveaxis(self.powers[piece], -1, 0)
        s = times - self.knots[piece]
        about = [a + s * (b + s * (c + s * d)), b + s * (2 * c + 3 * s * d), c + 3 * s * d, d]
        return np.where((piece < 0)[..., None], [self.before, 0, 0, 0], np.stack(about, axis=-1))


def knots_of(signals: Sequence[Signal]) -> Array:
    """Every time at which one of the signals changes its course."""
    return np.unique(np.concatenate([np.empty(0), *(signal.knots for signal in signals)]))
