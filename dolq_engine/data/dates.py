"""Dates and clock times, as seconds."""

import re
from typing import Any

import numpy as np
import pandas as pd

from dolq_engine.arrays import Array
from dolq_engine.data.cells import CLOCK
from dolq_engine.errors import InputError

DAY = 86_400.0
SECONDS = {"d": DAY, "h": 3600.0, "min": 60.0, "s": 1.0}


def fitting_unit(seconds: Array) -> str:
    """The longest unit of which the record spans several, so that rates come out near 1."""
    span = np.ptp(seconds)
    return next((unit for unit, length in SECONDS.items() if span >= 4 * length), "s")


def since_epoch(moments: Any) -> Any:
    """Moments without a time zone count as UTC, so that the result is the same everywhere."""
    epoch = pd.Timestamp("1970-01-01", tz="UTC")
    return (pd.to_datetime(moments, utc=True) - epoch).dt.total_seconds()


def read_dates(cells: Any, order: str | None, subject: str) -> Any:
    """NaN stands for a cell that is no date. A column has one order of day and month throughout."""
    parts = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b"
    if not re.match(parts, cells.iloc[0]):
        return _parse(cells)
    fields = cells.str.extract(parts)
    rest = cells.str.replace(parts, "", regex=True)
    # As in POSIX, the years 69 to 99 are in the last century.
    century = (fields[3].str.len() == 2) * np.where(fields[3].fillna("") < "69", 2000, 1900)
    year = (pd.to_numeric(fields[3]) + century).astype("Int64").astype("string")
    readings = {
        "day-first": _parse(year + "-" + fields[2] + "-" + fields[0] + rest),
        "month-first": _parse(year + "-" + fields[0] + "-" + fields[2] + rest),
    }
    if order:
        return readings[order]
    day, month = readings.values()
    if day.count() != month.count():
        return max(day, month, key=lambda reading: reading.count())
    if day.equals(month) or fields[1].iloc[0] == ".":  # nobody writes month.day.year
        return day
    raise InputError(
        f"{subject}: {cells.iloc[0]!r} on line {cells.index[0]} may give the day or the month "
        "first. Say which with --dates day-first or --dates month-first."
    )


def _parse(cells: Any) -> Any:
    moments = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    others = cells[moments.isna()]
    # The lenient parser would swap an impossible month with the day, and guess what Jan-24 means.
    doubtful = others.str.contains(r"^\d{4}[-/.](?:1[3-9]|[2-9]\d)|^\D+\d\d$", na=False)
    spelled = pd.to_datetime(others[~doubtful], format="mixed", errors="coerce", utc=True)
    return since_epoch(moments).fillna(since_epoch(spelled))


def read_clocks(cells: Any, unit: str) -> Any:
    """Two fields are hours and minutes, unless a fraction or the unit makes the last seconds."""
    fields = cells.str.extract(f"^{CLOCK}$")
    days, first, second, third = (pd.to_numeric(fields[n]).astype(float) for n in range(4))
    fraction = pd.to_numeric(fields[4].str.replace(",", ".")).astype(float)
    half = fields[5].fillna("").str.lower()
    first = first.where(half == "", first % 12 + 12 * (half == "pm").astype(float))
    short = third.isna() & (fraction.notna().any() or bool(re.fullmatch(r"m\w*(:s\w*)?", unit)))
    seconds = (3600 * first + 60 * second) / np.where(short, 60, 1)
    return DAY * days.fillna(0) + seconds + third.fillna(0) + fraction.fillna(0)


def past_midnight(seconds: Array) -> Array:
    """Add a day wherever the clock passes midnight by about one of its usual steps."""
    steps = np.diff(seconds)
    if seconds.max() >= DAY or not (steps > 0).any():
        return seconds
    wraps = (steps <= -DAY / 2) & (steps + DAY <= 2 * np.quantile(steps[steps > 0], 0.9))
    return np.add(seconds, DAY * np.cumsum([0, *wraps]), dtype=float)
