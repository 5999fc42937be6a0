"""Delimited text: CSV, TSV and columns set apart by spaces."""

import csv
import io
import re
from dataclasses import replace
from itertools import accumulate, islice
from typing import Any

import numpy as np
import pandas as pd

from dolq_engine.data.cells import is_value
from dolq_engine.data.decoding import decoded
from dolq_engine.data.header import COMMENT, SAMPLE_ROWS, Grid, Header, Row, find_header
from dolq_engine.data.layout import Layout
from dolq_engine.data.limits import check_limit, check_shape
from dolq_engine.errors import InputError

# A heading that was wrapped in its spreadsheet cell goes on over a line end, inside quotes.
_LINE = re.compile(rb'(?:(?<![^,;\t\n])"[^"]{0,200}"(?=[,;\t\n])|[^\n])*+\n?')
# In spaced text, a unit in brackets belongs to the word before it.
_SPACED_CELL = re.compile(r'"[^"]*"|[^\W\d]\S* [(\[][^)\]]*[)\]]|[^ \t]+')
# Spaces that really part cells leave at least this share of them readable as values.
_NEARLY_ALL = 0.9
# A point that cannot stand between thousands.
_DECIMAL_POINT = re.compile(rb"(?<![\d.])(?:(?:0|\d{4,})\.\d|\d+\.(?:\d\d?|\d{4,})(?![\d.]))")
_COMMENT_LINE = re.compile(rf"\n{COMMENT}.*".encode())


def read_text(raw: bytes, name: str, layout: Layout) -> Grid:
    content = _as_utf8(raw, name)
    head = [match[0] for match in islice(_LINE.finditer(content), SAMPLE_ROWS)]
    lines = [line.decode().rstrip("\n").replace("\n", " ") for line in head]
    delimiter = _delimiter(lines)
    rows = _rows(lines, delimiter)
    header = find_header(rows)
    data = [row for row in rows[header.start :] if row and not re.match(COMMENT, row[0])]
    width = max([1, *map(len, [header.names, *data])])
    height = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))) - header.start
    check_shape(name, height, width)
    header = _aligned(header, data, name)

    ends = [0, *accumulate(line.count(b"\n") for line in head[: header.start])]
    above, titles = ends[-1], [ends[row] + 1 for row in header.skipped]
    # The body starts with a line end, so that a comment on its first line is found too.
    content = b"".join([b"\n", memoryview(content)[sum(map(len, head[: header.start])) :]])
    content, comments = _without_comments(content, above)
    options, decimal = _number_options(content, delimiter, layout)
    if "dtype" in options:
        advice = "Write the numbers with one decimal mark and nothing between thousands."
        check_limit(name, height * width, "cells to be read as text", advice)
    # Where rows are counted or cells are not marked off, NaN must not pass for a blank.
    blanks = [""] if delimiter == " " or layout.step else ["", "NaN", "nan", "NA", "#N/A"]
    try:
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(width),
            keep_default_na=False,
            na_values=blanks,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,  # or a column of numbers and text comes in pieces, with a warning
            **options,
        )
    except pd.errors.ParserError as error:
        reason = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + above - 1), str(error))
        raise InputError(
            f"Cannot read {name}: {reason.split('error: ')[-1].strip()}. "
            "Give each row one cell for each column, and close every quote."
        ) from None
    frame.index += above
    if delimiter == " ":
        _check_full(frame[frame[0].notna()], header, name)
    return Grid(header, frame.iloc[1:], titles, comments, decimal)


def _without_comments(body: bytes, above: int) -> tuple[bytes, list[int]]:
    """The body with its comment lines left blank, and their numbers."""
    if not any(mark in body for mark in b"#%/`"):
        return body, []
    parts = _COMMENT_LINE.split(body)
    steps = (part.count(b"\n") + 1 for part in parts[:-1])
    return b"\n".join(parts), [above + step for step in accumulate(steps)]


def _as_utf8(raw: bytes, name: str) -> bytes:
    text = decoded(raw)
    if "\0" in text:
        raise InputError(f"{name} is not a table. Give CSV, TSV or spaced text, xlsx or Parquet.")
    content = text.encode()
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _number_options(
    body: bytes, delimiter: str, layout: Layout
) -> tuple[dict[str, Any], str | None]:
    """Options for pandas, and what the text shows of its decimal mark.

    pandas reads the numbers, which is quickest, unless that mark needs thought.
    """
    # Where cells are set apart by semicolons, 1.234 is often over a thousand.
    thousands = delimiter == ";" and not layout.decimal and re.search(rb"\.\d{3}\b", body)
    if thousands and not _DECIMAL_POINT.search(body):
        return {"dtype": str}, "either"
    quoted = b'"' in body and re.search(rb',\d[\d.,]*"', body)
    commas = quoted if delimiter == "," else b"," in body
    if not commas and layout.decimal != "comma":
        return {}, None
    # No thousands end in other than three digits.
    certain = layout.decimal != "point" and re.search(rb"[\s;|]-?\d+,(\d\d?|\d{4,})[\s;|]", body)
    if certain and delimiter != "," and b"." not in body:
        return {"decimal": ","}, "comma"
    return {"dtype": str}, None


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    """Line by line, so that a stray quote in a title cannot swallow the table."""
    if delimiter == " ":
        return [[cell.strip('"') for cell in _SPACED_CELL.findall(line)] for line in lines]
    split = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    return [[cell.strip() for cell in row] for row in split]


def _delimiter(lines: list[str]) -> str:
    """Of the marks that split most rows, the one that leaves the most cells readable.

    `csv.Sniffer` only counts marks, so it is misled by short rows and by decimal commas.
    """
    data = [line for line in lines if re.search(r"\d", line) and not re.match(COMMENT, line)]
    sample = data[len(data) // 2 :][:20]
    shares: dict[str, float] = {}
    for delimiter in "\t;|, ":
        rows = [row for row in _rows(sample, delimiter) if len(row) > 1]
        cells = [cell for row in rows for cell in row[:100] if cell]
        if 2 * len(rows) > len(sample) and cells:
            shares[delimiter] = sum(map(is_value, cells)) / len(cells)
    # Spaces part words as well as cells, so they win only over commas that are decimal marks.
    if len(shares) > 1 and (set(shares) != {",", " "} or shares[" "] < _NEARLY_ALL):
        shares.pop(" ", None)
    return max(shares, key=shares.__getitem__, default=",")


def _check_full(frame: Any, header: Header, name: str) -> None:
    """Spaces cannot show which cell of a short row is the blank one."""
    for line, row in frame[frame.iloc[:, -1].isna()].iterrows():
        cells = [str(cell) for cell in row.dropna()]
        if not header.is_footer(cells):
            raise InputError(
                f"Line {line} of {name} has {len(cells)} cells for {len(row)} columns. In spaced "
                "text, write NA in a blank cell and put quotes around several words."
            )


def _aligned(header: Header, data: list[Row], name: str) -> Header:
    """Make sure that each name stands over its own column."""
    width = len(header.names)
    longer = [row for row in data if any(row[width:])]
    if not width or not longer:
        return header
    first = [row[0] for row in data]
    counts = all(map(str.isdigit, first)) and first == [str(n + 1) for n in range(len(first))]
    if counts and all(len(row) == width + 1 for row in data):  # R gives row names no heading
        return replace(header, names=["", *header.names], units=["", *header.units])
    raise InputError(
        f"{name} names {width} columns, but this row has more cells: {list(longer[0][:12])}. "
        "Name every column. If the commas are decimal marks, set the cells apart with semicolons."
    )
