"""Numbers with as many digits as a reader needs."""

import math
from collections.abc import Mapping

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.model.functions import numeric

DIGITS = 4
MOST_DIGITS = 12
# Rounding a constant may move the rate by this share of its size. Four digits move a term by up
# to 0.05%, so more are spent only where terms outweigh their sum several times.
ROUNDING_ERROR = 2e-3


def numeral(value: float, digits: int = DIGITS) -> str:
    """`digits` significant digits, and no exponent at everyday sizes: `1900`, `2.5e-7`."""
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    if not exponent:
        return mantissa
    if not -4 <= int(exponent) < max(6, digits):
        return f"{_trimmed(mantissa)}e{int(exponent)}"
    return _trimmed(f"{value + 0.0:.{max(0, digits - 1 - int(exponent))}f}")


def interval(low: float, high: float, digits: int = DIGITS) -> str:
    """With the digits that tell the ends apart, or as a half-width if those are too many."""
    width = (high - low) / (max(abs(low), abs(high)) or 1)
    apart = math.ceil(1 - math.log10(width)) if width > 0 else MOST_DIGITS
    if apart > digits + 2:
        return f"±{numeral((high - low) / 2, 2)}"
    return " to ".join(numeral(end, max(digits, apart)) for end in (low, high))


def goodness(r2: float | None) -> str:
    """An R², which is rounded down so that only a perfect fit reads as 1."""
    if r2 is None:
        return "n/a"
    return "below -99" if r2 < -99 else f"{math.floor(round(r2 * 1e4, 9)) / 1e4:.4f}"


def digits_needed(
    rate: sympy.Expr, decimals: Mapping[str, float], points: Mapping[str, Array]
) -> dict[float, int]:
    """For each decimal in `rate`, the digits at which rounding barely moves it at `points`."""
    evaluate = numeric(rate)
    values = {**points, **{name: np.float64(value) for name, value in decimals.items()}}
    needed: dict[float, int] = {}
    with np.errstate(all="ignore"):
        exact = evaluate(values)
        allowed = ROUNDING_ERROR * _size(exact)
        for name, value in decimals.items():
            for digits in range(needed.get(value, DIGITS), MOST_DIGITS + 1):
                needed[value] = digits
                rounded = evaluate({**values, name: np.float64(numeral(value, digits))})
                if _size(rounded - exact) <= allowed:
                    break
    return needed


def _size(values: Array) -> float:
    sizes = np.abs(np.ravel(values))
    return float(sizes[np.isfinite(sizes)].sum())


def _trimmed(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text
