"""Dates and clock times, as seconds."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dolq_engine.arrays import Array
from dolq_engine.data.cells import CLOCK
from dolq_engine.errors import InputError

DAY = 86_400.0
HOUR = 3600.0
SECONDS = {"d": DAY, "h": HOUR, "min": 60.0, "s": 1.0}
# Taking cells apart needs much memory, so this many are read at a time.
_BLOCK = 100_000
_DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.]"
_SHORT_YEAR = r"^(\d\d)[-/.](\d\d?)[-/.](\d\d?)\b"
_ORDERS = {"day-first": r"\3-\2-\1", "month-first": r"\3-\1-\2", "year-first": r"\3-\2-\1"}


def fitting_unit(span: float) -> str:
    """The longest unit of which `span` seconds hold several, so that rates come out near 1."""
    return next((unit for unit, length in SECONDS.items() if span >= 4 * length), "s")


def since_epoch(moments: Any) -> Any:
    """Moments without a time zone count as UTC, so that the result is the same everywhere."""
    epoch = pd.Timestamp("1970-01-01", tz="UTC")
    return (pd.to_datetime(moments, utc=True) - epoch).dt.total_seconds()


def moment(seconds: float, zoned: bool) -> str:
    """Seconds since 1970, in ISO 8601."""
    stamp = pd.Timestamp(round(seconds * 1e6), unit="us", tz="UTC" if zoned else None)
    return str(stamp.isoformat())


def read_dates(cells: Any, order: str | None, subject: str) -> Any:
    """NaN stands for a cell that is no date. A column has one order of its fields throughout."""
    unordered = cells[cells.str.match(rf"{_DAY_AND_MONTH}\d")]
    if unordered.empty:
        return _in_blocks(_parse, cells)
    if order:
        return _in_blocks(_reordered, cells, order)
    first = unordered.iloc[0]
    orders = list(_ORDERS) if unordered.str.match(_SHORT_YEAR).all() else list(_ORDERS)[:2]
    readings = {name: _in_blocks(_reordered, cells, name) for name in orders}
    counts = {name: reading.count() for name, reading in readings.items()}
    orders = [name for name in orders if counts[name] == max(counts.values())]
    if orders == ["year-first"]:  # which an impossible day, as in 29/02/23, must not make it
        orders = [name for name in readings if counts[name] > counts["year-first"] / 2]
    if re.match(r"\d+\.", first):  # nobody writes month.day.year
        orders = [name for name in orders if name != "month-first"] or orders
    # Nearly any day could be a year, so that a slip in one cell may leave the wrong order valid.
    doubtful = counts.get("year-first", 0) >= max(counts["month-first"], 1)
    fitting = [readings[x] for x in orders if not doubtful or _runs_one_way(readings[x])]
    if fitting and all(reading.equals(fitting[0]) for reading in fitting):
        return fitting[0]
    choices = dict.fromkeys([*orders, "day-first", "year-first" if doubtful else "month-first"])
    raise InputError(
        f"{subject}: {first!r} on line {unordered.index[0]} leaves the order of day, month and "
        f"year open. Say which with {' or '.join(f'--dates {name}' for name in choices)}."
    )


def _runs_one_way(seconds: Any) -> bool:
    """Dates may come again, as they do for each subject."""
    seconds = seconds.dropna().drop_duplicates()
    return bool(seconds.is_monotonic_increasing or seconds.is_monotonic_decreasing)


def _in_blocks(read: Callable[..., Any], cells: Any, *how: object) -> Any:
    starts = range(0, len(cells), _BLOCK)
    return pd.concat(read(cells.iloc[start : start + _BLOCK], *how) for start in starts)


def _reordered(cells: Any, order: str) -> Any:
    """pandas takes `dayfirst` only as a hint, so it is given the year first."""
    if order == "year-first":  # turned round, so that its century is found as for the others
        other = cells.str.match(rf"{_DAY_AND_MONTH}\d") & ~cells.str.match(_SHORT_YEAR)
        cells = cells.mask(other, "").str.replace(_SHORT_YEAR, r"\3/\2/\1", regex=True)
    # As in POSIX, the years 69 to 99 are in the last century.
    cells = cells.str.replace(_DAY_AND_MONTH + r"(69|[7-9]\d)\b", r"\1/\2/19\3", regex=True)
    cells = cells.str.replace(_DAY_AND_MONTH + r"(\d\d)\b", r"\1/\2/20\3", regex=True)
    return _parse(cells.str.replace(_DAY_AND_MONTH + r"(\d{4})", _ORDERS[order], regex=True))


def _parse(cells: Any) -> Any:
    moments = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    others = cells[moments.isna()]
    # The lenient parser would swap an impossible month with the day, and guess what Jan-24 means.
    doubtful = others.str.contains(r"^\d{4}[-/.](?:1[3-9]|[2-9]\d)|^\D+\d\d$", na=False)
    spelled = pd.to_datetime(others[~doubtful], format="mixed", errors="coerce", utc=True)
    return since_epoch(moments).fillna(since_epoch(spelled))


def read_clocks(cells: Any, unit: str) -> Any:
    """Two fields are hours and minutes, unless the column shows that they are minutes and seconds.

    A fraction or the unit shows it, and so does the way that the clock passes the hour.
    """
    short = (cells.str.count(":") == 1).to_numpy(dtype=bool)
    hours = _in_blocks(_clock_seconds, cells, False)
    if not short.any() or hours.isna().any():
        return hours
    minutes = _in_blocks(_clock_seconds, cells, True)
    if short.all():
        # A clock that shows no hours starts again after 59:59, but a new run starts as the first.
        running = unwrapped(minutes.to_numpy(), HOUR)
        wraps = np.flatnonzero(np.diff(running - minutes.to_numpy()) > HOUR / 2) + 1
        if len(wraps) and (minutes.iloc[wraps] != minutes.iloc[0]).any():
            return pd.Series(running, minutes.index)
    if re.fullmatch(r"m\w*(:s\w*)?", unit) or cells[short].str.contains(r":.*[.,]").any():
        return minutes
    if short.all():
        return hours
    return min(hours, minutes, key=lambda seconds: _roughness(seconds.to_numpy()))


def _roughness(seconds: Array) -> float:
    return float(np.square(np.diff(unwrapped(seconds, DAY))).sum())


def _clock_seconds(cells: Any, minutes_first: bool) -> Any:
    fields = cells.str.extract(f"^{CLOCK}$")
    days, first, second, third = (pd.to_numeric(fields[n]).astype(float) for n in range(4))
    fraction = pd.to_numeric(fields[4].str.replace(",", ".")).astype(float)
    half = fields[5].fillna("").str.lower()
    first = first.where(half == "", first % 12 + 12 * (half == "pm").astype(float))
    shifted = third.isna() & days.isna() & (half == "") & minutes_first
    seconds = (HOUR * first + 60 * second) / np.where(shifted.to_numpy(dtype=bool), 60, 1)
    return DAY * days.fillna(0) + seconds + third.fillna(0) + fraction.fillna(0)


def unwrapped(seconds: Array, period: float) -> Array:
    """Add a `period` wherever the clock passes its end by about one of its usual steps."""
    steps = np.diff(seconds)
    if np.nanmax(seconds) >= period or not (steps > 0).any():
        return seconds
    wraps = (steps <= -period / 2) & (steps + period <= 2 * np.quantile(steps[steps > 0], 0.9))
    turns: Array = np.cumsum(np.append(0.0, wraps))
    return np.asarray(seconds + period * turns)
