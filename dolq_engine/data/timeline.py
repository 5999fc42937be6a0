"""Which column is time, and each row's time as a number."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dolq_engine.arrays import Array, Indices
from dolq_engine.data.dates import DAY, SECONDS, fitting_unit, moment, unwrapped
from dolq_engine.data.layout import Layout
from dolq_engine.data.names import (
    distinct,
    find,
    hints_at_time,
    is_span,
    is_time,
    is_unnamed,
    listed,
    words,
)
from dolq_engine.data.table import SOURCE, Table
from dolq_engine.data.units import conversion
from dolq_engine.errors import InputError

_INDEX = re.compile(r"(?i)index|idx|row(names?|[_ ]?(id|no|number))?|level_\d|#")
# Time and counters start again with each experiment, but go one way in this share of the rows.
_COUNTING = 0.75
# What a spreadsheet shows for a date that has lost its format.
_SERIAL_DAYS = (10_000, 100_000)


@dataclass(frozen=True)
class Timeline:
    """The table's `column` holds each row's time as a number. It was made from those in `used`.

    For dates, `origin` is the moment of t = 0.
    """

    column: str
    unit: str
    used: tuple[str, ...]
    origin: str = ""


def find_timeline(table: Table, layout: Layout, free: list[str]) -> Timeline:
    """Choose among the `free` columns, and drop rows without a time. Dates stay in seconds."""
    if layout.step is not None:
        if layout.time is not None:
            raise InputError("--time and --step both give the times. Use one of them.")
        return _from_step(table, layout)
    used = [find(layout.time, table.columns)] if layout.time else _infer(table, free)
    column = used[0]
    blank = np.isnan(sum(map(table.numbers, used)))
    timed = set(table.frame[SOURCE][~blank])
    if timed and (lost := set(table.frame[SOURCE]) - timed):
        raise InputError(f"{table.files[min(lost)]} has no times in {column!r}. Head them alike.")
    table.drop(np.asarray(blank), "without a time")
    if not table.is_dated(column) or table.frame.empty:
        if words(column) == ["date"] and table.frame[column].between(*_SERIAL_DAYS).all():
            table.notes.append(
                f"Took {column} as plain numbers. If they are a spreadsheet's dates, format them "
                "as dates there."
            )
        spans = [word for word in words(column)[1:] if is_span(word)]
        return Timeline(column, table.unit(column) or "".join(spans[:1]), (column,))
    if used[-1] in table.clocks:
        by_day = table.frame.groupby([SOURCE, *used[:-1]])[used[-1]]
        table.frame[used[-1]] = by_day.transform(lambda cells: unwrapped(cells.to_numpy(), DAY))
    table.frame[column] = sum(map(table.numbers, used))
    return Timeline(column, "s", tuple(used))


def count_time(
    table: Table, time: Timeline, runs: Iterable[Indices], unit: str, origin: str
) -> Timeline:
    """Turn dates into `unit`s since `origin`; clock times count from the first in their file.

    The unit is by default one that suits the `runs`, and the origin the earliest date.
    """
    if not table.is_dated(time.column):
        return time
    seconds = table.frame[time.column]
    if time.column in table.dates:
        origin = origin or moment(seconds.min(), time.column in table.zoned)
        if bool(pd.Timestamp(origin).tz) != (time.column in table.zoned):
            raise InputError(
                f"{table.name} has {table.kind(time.column)}, unlike the run's data, which start "
                f"at {origin}. Write them alike."
            )
        start, since = pd.Timestamp(origin).timestamp(), origin.replace("T", " ")
    else:
        start = table.frame.groupby(SOURCE)[time.column].transform("min")
        origin, since = "", f"the first {time.column}"
    elapsed = (seconds - start).round(6).to_numpy()  # seconds since 1970 are no more exact
    unit = unit or fitting_unit(max(np.ptp(elapsed[rows]) for rows in runs))
    try:
        length = SECONDS.get(unit) or conversion(unit, "s")[0]
    except InputError:
        raise InputError(
            f"Dates cannot be counted in {unit!r}. Choose a unit of time: {listed(SECONDS)}."
        ) from None
    table.frame[time.column] = elapsed / length
    table.notes.append(f"Time is in {unit} since {since}.")
    return replace(time, unit=unit, origin=origin)


def is_index(table: Table, column: str) -> bool:
    """Whether a column only numbers the rows: it counts by ones, or is headed as an index is."""
    if table.is_label(column) or column in table.flaws or table.is_dated(column):
        return False
    values = table.numbers(column)
    if not (np.rint(values) == values).all():
        return False
    # pandas and R leave the heading of an index blank, to the left of the named columns.
    first_named = next((n for n, c in enumerate(table.columns) if not is_unnamed(c)), 0)
    if _INDEX.fullmatch(column) or column in table.columns[:first_named]:
        return True
    by_one = np.diff(values) == 1
    counts = (by_one | (values[1:] == values[0])).all() and by_one.mean() >= _COUNTING
    return bool(counts or np.array_equal(np.sort(values), np.arange(len(values)) + values.min()))


def _steps(table: Table, values: Array) -> Array:
    """The changes from row to row within each file."""
    steps: Array = np.diff(values)[np.diff(table.frame[SOURCE]) == 0]
    return steps[~np.isnan(steps)]


def _infer(table: Table, free: list[str]) -> list[str]:
    """One column, or a date and a clock time that belong together."""
    usable = [c for c in free if not table.is_label(c) and table.varies(c)]
    dates = [c for c in usable if c in table.dates]
    clocks = [c for c in usable if c in table.clocks]
    named = [c for c in usable if is_time(c) and not table.is_dated(c)]
    if len(named) > 1:
        named = [c for c in named if _runs(table, c)] or named
    hinted = [c for c in usable if hints_at_time(c)]
    hinted = hinted or [c for c in usable if is_span(table.unit(c).lower())]
    hinted = [c for c in hinted if not table.is_dated(c) and _runs(table, c)]
    # A record of one day has one date, which still places its clock times.
    days = dates or [c for c in free if c in table.dates and c not in table.flaws]
    if not named and len(days) == len(clocks) == 1:
        if not (table.numbers(days[0]) % DAY > 0).any():
            return days + clocks if dates or table.frame[days[0]].notna().all() else clocks
        return dates or clocks  # a full timestamp already holds the clock time
    for candidates in (named, dates + clocks, hinted):
        if len(candidates) > 1 and not _agree(table, candidates):
            raise InputError(
                f"{table.name} has several columns that could be time: {listed(candidates)}. "
                "Choose with --time COLUMN."
            )
        if candidates:
            return candidates[:1]
    first = next((c for c in usable if not is_index(table, c)), "")
    if is_unnamed(first) and _is_even(_steps(table, table.numbers(first))):
        table.notes.append(f"Took {first} for time, as it rises in even steps.")
        return [first]
    filled = [column for column in table.columns if table.frame[column].count()]
    raise InputError(
        f"{table.name} has no column that is plainly time. Its columns are {listed(filled)}."
        " Name one with --time COLUMN, or give the time between rows with --step SIZE."
    )


def _runs(table: Table, column: str) -> bool:
    """Whether a column behaves as time does. A plain `Year` may come in any order."""
    if column in table.flaws or all(is_span(w) and len(w) > 3 for w in words(column)):
        return True
    values = table.numbers(column)
    steps = _steps(table, values)
    rising, falling = steps[steps > 0], steps[steps < 0]
    if words(column) == ["t"] and not is_time(column) and not is_span(table.unit(column)):
        # A temperature may rise throughout too, but not from about zero or in even steps.
        from_zero = 0 <= np.nanmin(values) <= 2 * np.max(rising, initial=0)
        if table.unit(column) or not (from_zero or _is_even(rising)):
            return False
    return max(len(rising), len(falling)) >= _COUNTING * (len(rising) + len(falling)) > 0


def _is_even(steps: Array) -> bool:
    """To within the rounding of printed times."""
    return len(steps) > 0 and bool(steps.min() > 0.98 * steps.max() > 0)


def _agree(table: Table, columns: list[str]) -> bool:
    """Whether the columns are copies of one another, as when each series has its own time."""
    first, *others = (table.frame[column] for column in columns)
    return all(first.equals(other) for other in others)


def _from_step(table: Table, layout: Layout) -> Timeline:
    used: tuple[str, ...] = ()
    try:
        steps = [float(layout.step or 0)]
    except ValueError:
        used = (find(str(layout.step), table.columns),)
        values = table.numbers(used[0])
        steps = np.unique(values[~np.isnan(values)]).tolist()
    if len(steps) != 1 or not 0 < steps[0] < math.inf:
        raise InputError(f"--step needs one positive number, not {listed(steps, 3) or 'none'}.")
    keys = [find(c, table.columns) for c in (*layout.group, layout.names) if c is not None]
    column = distinct(f"every {steps[0]:g}", table.columns)
    table.frame[column] = steps[0] * table.frame.groupby([SOURCE, *keys], dropna=False).cumcount()
    return Timeline(column, table.unit(used[0]) if used else "", (column, *used))
