"""Each column of cells becomes numbers, dates, clock times or labels."""

from typing import Any

import numpy as np
import pandas as pd

from dolq_engine.data.cells import ANY_NUMBER, CLOCK, DATE, MISSING, NUMBER
from dolq_engine.data.dates import read_clocks, read_dates, since_epoch
from dolq_engine.data.layout import Layout
from dolq_engine.data.names import counted, is_unit, listed, words
from dolq_engine.data.precision import split_limits
from dolq_engine.data.table import CENSORED, Table
from dolq_engine.errors import InputError

# Enough cells to tell what kind a column is.
_SAMPLE = 1000
_ZONE = r":\d\d.*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"


def type_columns(table: Table, layout: Layout) -> None:
    """Convert the table's columns in place."""
    texts, typed = {}, {}
    for column, cells in table.frame.items():
        if pd.api.types.is_datetime64_any_dtype(cells):
            typed[column] = since_epoch(cells)
            table.dates.add(column)
            if cells.dt.tz:
                table.zoned.add(column)
        elif pd.api.types.is_timedelta64_dtype(cells):
            typed[column] = cells.dt.total_seconds()
            table.clocks.add(column)
        elif pd.api.types.is_complex_dtype(cells):
            raise InputError(f"Column {column!r} is complex. Give its two parts as two columns.")
        elif pd.api.types.is_numeric_dtype(cells) and not _are_compact_dates(column, cells):
            typed[column] = cells.astype(float)
        else:
            texts[column] = _tidied(table, column, layout)
    split = {column: split_limits(cells) for column, cells in texts.items()}
    marks = {column: _decimal_marks(cells) for column, (cells, _) in split.items()}
    limits = {}
    shared = {"comma"} if table.decimal == "comma" else set().union(*marks.values())
    if table.decimal == "either" and not shared:
        shared = set(NUMBER)
    for column, cells in texts.items():
        evidence: set[str] = {layout.decimal} if layout.decimal else marks[column] or shared
        try:
            typed[column] = _read(table, column, split[column][0], evidence, layout)
        except InputError as flaw:
            table.flaws[column] = str(flaw)
            typed[column] = cells
        if not pd.api.types.is_float_dtype(typed[column]):
            typed[column] = cells
        elif split[column][1] is not None:
            limits[CENSORED + column] = split[column][1]
    table.frame = pd.DataFrame(
        {column: _finite(table, column, typed[column], layout) for column in table.frame} | limits,
        index=table.frame.index,
    )


def _are_compact_dates(column: str, cells: Any) -> bool:
    """20240131 is followed by 20240201, so such a column cannot be read as numbers."""
    return words(column) == ["date"] and bool(cells.dropna().between(1e7, 3e7).all())


def _tidied(table: Table, column: str, layout: Layout) -> Any:
    """The cells that hold something, in plain characters and without a unit that all share."""
    cells = table.frame[column].dropna().astype("string")
    odd = cells.str.contains(r"[^ -~]")
    cells[odd] = cells[odd].str.normalize("NFKC").str.replace("−", "-")
    cells = cells.str.strip()
    declared = cells.isin(layout.missing)
    table.record(_declared(column), table.frame.index.isin(cells.index[declared]))
    cells = cells[~declared]
    measured = cells[~cells.str.fullmatch(MISSING)]
    sample = measured.iloc[:_SAMPLE]
    if words(column) == ["date"] and sample.str.fullmatch(r"\d{8}(?:\.0)?").all():
        return measured.str.replace(r"^(\d{4})(\d\d)(\d\d).*", r"\1-\2-\3", regex=True)
    if len(sample) and not sample.str.contains(r"^[^A-Za-z]?[\d.,]|\d:|\d{4}$|(?i:^inf)").any():
        return cells[cells != ""]  # among labels, "none" is a label too
    units = sample.str.extract(rf"^{ANY_NUMBER} ?([^-\d\s.,(\[].*)$")[0]
    if len(units) and units.notna().all() and units.nunique() == 1 and is_unit(units.iloc[0]):
        table.units[column] = units.iloc[0]
        return measured.str.removesuffix(units.iloc[0]).str.strip()
    return measured


def _decimal_marks(cells: Any) -> set[str]:
    """The decimal marks that some cell must have. 1,234 could have either."""
    point, comma = (cells.str.fullmatch(pattern) for pattern in NUMBER.values())
    found = {"point": (point & ~comma).any(), "comma": (comma & ~point).any()}
    return {mark for mark, certain in found.items() if certain}


def _read(table: Table, column: str, cells: Any, marks: set[str], layout: Layout) -> Any:
    subject = f"Column {column!r} of {table.name}"
    sample = cells.iloc[:_SAMPLE].drop_duplicates()
    if sample.empty:
        return cells.astype(float)
    if sample.str.fullmatch(DATE).mean() > 0.5:
        table.dates.add(column)
        if sample.str.contains(_ZONE).any():
            table.zoned.add(column)
        kind, values = "whole date, such as 2024-01-31", read_dates(cells, layout.dates, subject)
    elif sample.str.fullmatch(CLOCK).mean() > 0.5:
        table.clocks.add(column)
        kind, values = "clock time", read_clocks(cells, table.unit(column))
    elif sample.str.fullmatch(rf"[<>~(]? ?{ANY_NUMBER}[-)*]?").mean() >= 0.5:
        kind, values = "number", _numbers(cells, marks, subject)
    else:
        return cells
    bad = cells[values.isna()]
    if len(bad):
        others = f" ({len(bad):,} such cells)" if len(bad) > 1 else ""
        raise InputError(
            f"{subject}: {bad.iloc[0][:60]!r} on line {bad.index[0]} is not a {kind}{others}. "
            "Correct it, declare it with --missing TEXT, or leave the column out with --ignore."
        )
    return values


def _numbers(cells: Any, marks: set[str], subject: str) -> Any:
    """NaN stands for a cell that is no number."""
    if len(marks) == 1:
        [mark] = marks
    else:
        doubtful = cells[cells.str.contains("[.,]" if marks else ",")]
        if len(doubtful):
            raise InputError(
                f"{subject}: the decimal mark of {doubtful.iloc[0]!r} on line {doubtful.index[0]} "
                "is unclear. Say which it is with --decimal point or --decimal comma."
            )
        mark = "point"
    plain = cells.where(cells.str.fullmatch(NUMBER[mark]))
    plain = plain.str.replace("[, '’]" if mark == "point" else "[. '’]", "", regex=True)
    plain = plain.str.replace(",", ".").str.replace("[dD]", "e", regex=True)
    return plain.astype("Float64").astype(float)


def _finite(table: Table, column: str, values: Any, layout: Layout) -> Any:
    """Infinities, and numbers such as -999 that the user declares, were not measured."""
    if not pd.api.types.is_float_dtype(values):
        return values
    infinite = np.isinf(values)
    if infinite.any():
        table.notes.append(
            f"Read {counted(infinite.sum(), 'infinite value')} of {column} as missing "
            f"(line {listed(values.index[infinite], 5)})."
        )
    declared = values.isin(pd.to_numeric(list(layout.missing), errors="coerce")) & values.notna()
    for what, cells in (
        (f"Read an infinite value of {column} as missing", infinite),
        (_declared(column), declared),
    ):
        table.record(what, table.frame.index.isin(values.index[cells]))
    return values.mask(infinite | declared)


def _declared(column: str) -> str:
    return f"Read a value of {column} as missing, as --missing declares"
