"""Values in one unit, given in another. A conversion that could be wrong is refused."""

import re
import threading
from functools import cache
from typing import Any

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.names import is_span
from dolq_engine.errors import InputError

# Their size depends on the country.
_REGIONAL = re.compile(r"gallon|quart|pint|ounce|barrel|cup|horsepower|(?<!metric_)\bton\b")
_DIFFERENCE = re.compile(r"Δ|∆|^d_?[A-Zθ]|(?i:delta|diff|rise|drop|change|excess|anomaly)")
# pint works out any arithmetic, but a unit has none beyond one-digit powers.
_ARITHMETIC = re.compile(r"\d\W*\d")
_LOCK = threading.Lock()


def converted(values: Array, unit: str, to: str, heading: str, others: Array) -> Array:
    """`values`, from the column `heading`, in the unit of the `others` that they will join."""
    factor, offset = conversion(unit, to)
    scaled: Array = values * factor
    if offset:
        # 5 K may be a temperature, or a difference of 5 °C.
        own, usual = (
            np.median(x[~np.isnan(x)]) if np.isfinite(x).any() else np.nan for x in (scaled, others)
        )
        if _DIFFERENCE.search(heading) or abs(own - usual) < abs(own + offset - usual):
            raise InputError(f"{unit} may stand for temperatures or for their differences")
    return scaled + offset


def conversion(unit: str, to: str) -> tuple[float, float]:
    """The factor and the offset that take a value from `unit` to the unit `to`."""
    unsure = InputError(f"there is no sure way from {unit} to {to}")
    if _ARITHMETIC.search(f"{unit} to {to}"):
        raise unsure
    with _LOCK:
        registry = _registry()
        try:
            old, new = (registry.Unit(_spelled(text)) for text in (unit, to))
            zero, one, two = (float(registry.convert(x, old, new)) for x in (0.0, 1.0, 2.0))
            # Root units keep the radian, which tells rpm and rad/s from Hz.
            alike = registry.get_root_units(old)[1] == registry.get_root_units(new)[1]
        except Exception:  # pint's parser raises errors of many kinds
            raise unsure from None
    factor = one - zero
    linear = np.isclose(two - one, factor, rtol=1e-9, atol=0)
    typed_loosely = unit.lower() == to.lower()  # ML is hardly meant as a billion mL
    doubtful = old != new and (typed_loosely or _REGIONAL.search(f"{old} {new}"))
    if doubtful or not (alike and linear):
        raise unsure
    return float(f"{factor:.13g}") if zero else factor, zero


def _spelled(unit: str) -> str:
    """As pint reads it: `Hours` is hours, and `mg L-1` has a power."""
    if len(unit) > 2 and is_span(unit.lower()):
        return unit.lower()
    return re.sub(r"(?<=[^\W\d])(-?[0-9])\b", r"^\1", unit.replace("℃", "°C").replace("º", "°"))


@cache
def _registry() -> Any:
    import pint  # slow, and seldom needed

    registry: Any = pint.UnitRegistry()
    for counted in ("cell", "CFU", "IU"):
        registry.define(f"{counted} = [{counted}]")
    return registry
