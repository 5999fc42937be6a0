"""A chart's axis: its range and its round-numbered ticks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.report.numerals import numeral

MARGIN = 0.04
# A range below this share of the values is rounding, and is drawn as a constant.
FLAT = 1e-11


@dataclass(frozen=True)
class Axis:
    """On a `logarithmic` axis, `low` and `high` are powers of ten. `whole` values are counts."""

    low: float
    high: float
    logarithmic: bool = False
    whole: bool = False

    @staticmethod
    def around(arrays: Iterable[Array], logarithmic: bool = False) -> "Axis":
        values = np.concatenate([*map(np.ravel, arrays), np.empty(0, dtype=int)])
        whole = values.dtype.kind == "i"
        values = _warped(values, logarithmic)
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
        if logarithmic:
            low, high = math.floor(low), math.floor(high) + 1
        margin = MARGIN * (high - low) if high - low > FLAT * abs(high) else abs(high) / 10 or 1.0
        return Axis(low - margin, high + margin, logarithmic, whole)

    def place(self, values: Array, first: float, last: float) -> Array:
        """Positions from `first` to `last`. What lies far outside is drawn just outside."""
        shares = (_warped(values, self.logarithmic) - self.low) / (self.high - self.low)
        return np.asarray(first + (last - first) * np.clip(shares, -1, 2))

    def ticks(self, most: int, first: float, last: float) -> list[tuple[float, str]]:
        """The position and label of at most `most` ticks, or of two if fewer would remain."""
        span = self.high - self.low
        decade = 10.0 ** math.floor(math.log10(span / most))
        steps = [decade * size for size in (1, 2, 5, 10)]
        if self.whole or self.logarithmic:
            steps = [max(1.0, step) for step in steps]
        rows = [s * np.arange(math.ceil(self.low / s), self.high // s + 1) for s in steps]
        values = next((row for row in rows if 2 <= len(row) <= most), None)
        values = min(rows, key=lambda row: (len(row) < 2, len(row))) if values is None else values
        values = 10**values if self.logarithmic else values
        digits = 3 + max(0, round(math.log10(max(abs(self.low), abs(self.high)) / span)))
        labels = (numeral(value, digits).replace("-", "−") for value in values)
        return list(zip(self.place(values, first, last).round(1).tolist(), labels, strict=True))


def _warped(values: Array, logarithmic: bool) -> Array:
    return np.log10(np.where(values > 0, values, np.nan)) if logarithmic else values
