"""Spreadsheets: xlsx, and the other formats that calamine reads."""

import datetime
import io
import zipfile
from collections.abc import Sequence
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from dolq_engine.data.header import SAMPLE_ROWS, Grid, find_header
from dolq_engine.data.limits import MIN_ROWS, check_limit, check_shape
from dolq_engine.data.names import find, listed
from dolq_engine.data.table import label
from dolq_engine.errors import InputError

# Excel counts days from 1900 or, on old Macs, from 1904. So a clock that runs past 24 hours comes
# back as a date soon after one of these. The second allows for Excel's 29 February 1900.
_DAYS_ZERO = {
    datetime.datetime(1899, 12, 31): datetime.datetime(1899, 12, 31),
    datetime.datetime(1900, 3, 1): datetime.datetime(1899, 12, 30),
    datetime.datetime(1904, 1, 1): datetime.datetime(1904, 1, 1),
}
_LAST_CLOCK_YEAR = 1905
_ADVICE = "Save the table as CSV or Parquet."


def read_workbook(raw: bytes, name: str, sheet: str | None) -> Grid:
    """The sheet that was asked for, else the visible one that holds a table."""
    if zipfile.is_zipfile(io.BytesIO(raw)):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(raw)).infolist())
        check_limit(f"{name}, unpacked,", unpacked, "bytes", _ADVICE)
    book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    titles = (
        (shown or book.sheet_names) if sheet is None else [find(sheet, book.sheet_names, "sheet")]
    )
    grids = {
        title: _grid(book.get_sheet_by_name(title, load_merged_cells=False), name)
        for title in titles
    }
    headers = {title: find_header(grid[:SAMPLE_ROWS]) for title, grid in grids.items()}
    tables = [
        title
        for title, header in headers.items()
        if header.numeric and max(len(grids[title]) - header.start, len(header.numeric)) >= MIN_ROWS
    ]
    if len(tables) > 1:
        raise InputError(f"{name} has tables on the sheets {listed(tables)}. Choose with --sheet.")
    title = (tables or titles)[0]
    frame = pd.DataFrame(grids[title], index=range(1, len(grids[title]) + 1), dtype="string")
    header = headers[title]
    return Grid(header, frame.iloc[header.start :].replace("", None), frame.index[header.skipped])


def _grid(sheet: Any, name: str) -> list[list[str]]:
    last_row, last_column = sheet.end or (0, 0)
    check_shape(name, last_row, last_column + 1)
    check_limit(name, last_row * (last_column + 1), "cells to be read as text", _ADVICE)
    columns = map(_with_durations, zip(*sheet.to_python(skip_empty_area=False), strict=True))
    return [[_text(cell) for cell in row] for row in zip(*columns, strict=True)]


def _with_durations(column: Sequence[Any]) -> Sequence[Any]:
    """Where a column of clock times goes on in dates at the start of the calendar, it is one."""
    if not any(isinstance(cell, datetime.time | datetime.timedelta) for cell in column):
        return column
    return [_duration(cell) if isinstance(cell, datetime.date) else cell for cell in column]


def _duration(date: datetime.date) -> datetime.date | datetime.timedelta:
    moment: datetime.datetime = pd.Timestamp(date).to_pydatetime()
    zeros = [zero for since, zero in _DAYS_ZERO.items() if since <= moment]
    return moment - zeros[-1] if zeros and moment.year <= _LAST_CLOCK_YEAR else date


def _text(cell: object) -> str:
    """Cells become text, and are then read as any text is. Floats lose no digit by it."""
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    # With a fourth decimal, a stored 1.234 cannot be taken for a thousand among decimal commas.
    if isinstance(cell, float) and label(cell)[-4:-3] == "." and "e" not in label(cell):
        return f"{cell}0"
    return label(cell).strip()
