"""Spreadsheets: xlsx, and the other formats that calamine reads."""

import datetime
import io
import zipfile
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook

from dolq_engine.data.header import SAMPLE_ROWS, Grid, find_header
from dolq_engine.data.limits import MIN_ROWS, check_limit, check_shape
from dolq_engine.data.names import find, listed
from dolq_engine.data.table import label
from dolq_engine.errors import InputError

# Excel counts days from here, so a clock that runs past 24 hours comes back as a date soon after.
_DAY_ZERO = datetime.datetime(1899, 12, 31)
_LONGEST_CLOCK = datetime.timedelta(days=59)
_ADVICE = "Save the table as CSV or Parquet."


def read_workbook(raw: bytes, name: str, sheet: str | None) -> Grid:
    """The sheet that was asked for, else the one that holds a table."""
    if zipfile.is_zipfile(io.BytesIO(raw)):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(raw)).infolist())
        check_limit(f"{name}, unpacked,", unpacked, "bytes", _ADVICE)
    book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    titles = book.sheet_names if sheet is None else [find(sheet, book.sheet_names, "sheet")]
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
    return Grid(headers[title], frame.iloc[headers[title].start :].replace("", None))


def _grid(sheet: Any, name: str) -> list[list[str]]:
    last_row, last_column = sheet.end or (0, 0)
    check_shape(name, last_row, last_column + 1)
    check_limit(name, last_row * (last_column + 1), "cells to be read as text", _ADVICE)
    return [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]


def _text(cell: object) -> str:
    """Cells become text, and are then read as any text is. Floats lose no digit by it."""
    if isinstance(cell, datetime.date):
        elapsed = pd.Timestamp(cell).to_pydatetime() - _DAY_ZERO
        cell = elapsed if datetime.timedelta(0) <= elapsed < _LONGEST_CLOCK else cell
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    # With a fourth decimal, a stored 1.234 cannot be taken for a thousand among decimal commas.
    if isinstance(cell, float) and label(cell)[-4:-3] == "." and "e" not in label(cell):
        return f"{cell}0"
    return label(cell).strip()
