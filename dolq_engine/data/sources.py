"""Files, DataFrames and arrays, each as a table."""

import csv
import io
import zipfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from dolq_engine.data.cells import is_text
from dolq_engine.data.changes import ranges
from dolq_engine.data.columns import type_columns
from dolq_engine.data.compression import unpacked
from dolq_engine.data.dataset import Change
from dolq_engine.data.header import SAMPLE_ROWS, Grid, Header, find_header, is_summary
from dolq_engine.data.layout import Layout
from dolq_engine.data.limits import LIMITS, MIN_ROWS, check_limit, check_shape
from dolq_engine.data.names import counted, distinct, hints_at_time, listed
from dolq_engine.data.table import Table, label
from dolq_engine.data.text import read_text
from dolq_engine.data.workbook import read_workbook
from dolq_engine.errors import InputError

# A path, a DataFrame, a mapping of named columns, or a pair of times and states.
Source = Any

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def load(source: Source, layout: Layout, default_name: str) -> Table:
    if isinstance(source, str | PathLike):
        table = _from_file(Path(source).expanduser(), layout)
    else:
        table = _from_frame(_as_frame(source), default_name)
    type_columns(table, layout)
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows of data. At least {MIN_ROWS} are needed.")
    return table


def is_bare_pair(source: Source) -> bool:
    """Whether a source is `(times, states)` with no names for the states."""
    is_pair = isinstance(source, tuple | list) and len(source) == 2
    return is_pair and not isinstance(source[1], Mapping | pd.DataFrame)


def with_names(pair: Source, names: Sequence[str]) -> Source:
    frame = _as_frame(pair)
    if frame.shape[1] != len(names) + 1:
        raise InputError(
            f"The array has {counted(frame.shape[1] - 1, 'column')}. Give one for each of "
            f"{listed(names)}."
        )
    return frame.set_axis(["t", *names], axis=1)


def _from_file(path: Path, layout: Layout) -> Table:
    """The content decides the format, since instruments call text `.xls` and worse."""
    name = path.name
    try:
        check_limit(name, path.stat().st_size, "bytes")
        with path.open("rb") as file:
            raw = file.read(path.stat().st_size or LIMITS["bytes"] + 1)  # a pipe has no size
        check_limit(name, len(raw), "bytes")
        raw = unpacked(raw, name)
        if raw.startswith(b"PAR1"):
            return _from_frame(_read_parquet(raw, name), name)
        if raw.startswith(_WORKBOOK_STARTS):
            return _from_grid(name, read_workbook(raw, name, layout.sheet), layout)
        return _from_grid(name, read_text(raw, name, layout), layout)
    except (OSError, CalamineError, zipfile.BadZipFile, csv.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot read {str(path)!r}: {reason}. Give the path of a CSV, xlsx or Parquet file."
        ) from None


def _read_parquet(raw: bytes, name: str) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            f'{name} is Parquet, and needs PyArrow. Add it: pip install "dolq-engine[parquet]"'
        ) from None

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(raw))
        check_shape(name, file.metadata.num_rows, file.metadata.num_columns)
        return file.read(use_threads=False).to_pandas(use_threads=False)
    except pyarrow.ArrowException as error:
        raise OSError(str(error)) from None


def _from_grid(name: str, grid: Grid, layout: Layout) -> Table:
    header, frame = grid.header, grid.frame.dropna(how="all")
    notes, changes = [], []
    if layout.step and len(frame) and frame.index[-1] - frame.index[0] >= len(frame):
        if frame.shape[1] == 1 and not grid.comments:  # how a lone column shows a missing value
            frame = grid.frame.loc[frame.index[0] : frame.index[-1]]
        else:
            notes.append("Counted no step for a blank line. Write NA for a missed measurement.")
    if skipped := [*grid.titles, *grid.comments]:
        notes.append(f"Skipped {counted(len(skipped), 'line')} of titles or comments.")
        changes.append(Change("Skipped, as titles or comments", name, ranges(np.array(skipped))))
    if _lies_on_its_side(header, frame):
        notes.append("Read each row as a variable, and the first row as time.")
        rows = [list(row) for row in zip(*_texts(frame), strict=True)]
        rows[0][0] = rows[0][0] if hints_at_time(rows[0][0]) else "time"
        header = find_header(rows[:SAMPLE_ROWS])
        frame = pd.DataFrame(rows[header.start :], dtype="string").replace("", None)
        frame.index += header.start + 1  # the columns of the file stand in for its lines
    frame.columns = header.headings(frame.shape[1])
    units = dict(zip(frame, header.units, strict=False))
    table = Table(name, frame, units, notes=notes, changes=changes, decimal=grid.decimal)
    table.drop(_footer(header, frame), "of totals or remarks below the data")
    if header.numeric and header.names:
        first = table.frame.iloc[:, header.numeric[0]]
        if not pd.api.types.is_numeric_dtype(first):
            table.drop(first.isin([first.name]).to_numpy(), "repeating the header")
    return table


def _lies_on_its_side(header: Header, frame: Any) -> bool:
    """Whether each row is a named series, under a first row of times."""
    if header.names or header.numeric[:1] != [1] or frame.shape[1] <= MIN_ROWS or len(frame) < 2:
        return False
    return bool(frame[0].is_unique) and all(is_text(str(cell)) for cell in frame[0].iloc[1:])


def _footer(header: Header, frame: Any) -> Any:
    tail = _texts(frame.iloc[-SAMPLE_ROWS:, : max(header.numeric, default=0) + 1])
    firsts = [row[0] for row in tail]
    end = len(frame)
    for row in reversed(tail):
        if not (header.is_footer(row) or (is_summary(row[0]) and firsts.count(row[0]) == 1)):
            break
        end -= 1
    return np.arange(len(frame)) >= end


def _texts(frame: Any) -> list[list[str]]:
    cells = frame.to_numpy(dtype=object)
    return [["" if pd.isna(cell) else label(cell).strip() for cell in row] for row in cells]


def _as_frame(source: Source) -> Any:
    try:
        match source:
            case pd.DataFrame() | pd.Series():
                return pd.DataFrame(source)
            case Mapping():
                return pd.DataFrame(dict(source))
            case (times, states):
                return _paired(times, states)
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read the arrays: {error}. Give one row for each time.") from None
    raise InputError(
        f"Cannot read data of type {type(source).__name__}. "
        "Give a path, a DataFrame or a pair (times, states)."
    )


def _paired(times: Any, states: Any) -> Any:
    times = pd.Series(np.ravel(times))
    frame = pd.DataFrame(dict(states) if isinstance(states, Mapping) else states)
    if not isinstance(states, Mapping | pd.DataFrame):
        # `solve_ivp` gives a row for each state.
        frame = frame.T if len(frame) != len(times) == frame.shape[1] else frame
        frame = frame.rename(columns=lambda c: f"x{c}" if isinstance(c, int) else c)
    frame = frame.reset_index(drop=True)
    if len(frame) != len(times):
        raise ValueError(f"there are {len(times):,} times and {len(frame):,} rows of states")
    frame.insert(0, distinct("t", frame.columns), times)
    return frame


def _from_frame(frame: Any, name: str) -> Table:
    """An index counts as a column if it has a name or holds times, never if it only counts rows."""
    check_shape(name, *frame.shape)
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.dtype.kind in "fmM" and not any(hints_at_time(str(c)) for c in frame):
        frame = frame.rename_axis("time").reset_index()
    names = [
        "" if heading == position else " ".join(map(str, np.atleast_1d(heading))).strip()
        for position, heading in enumerate(frame.columns)
    ]
    headings = Header(names, (), 0, [], []).headings(len(names))
    return Table(name, frame.set_axis(headings, axis=1).set_axis(range(1, len(frame) + 1)))
