"""Delimited text: CSV, TSV and columns set apart by spaces."""

import csv
import io
import re
from dataclasses import replace
from itertools import islice
from typing import Any

import charset_normalizer
import pandas as pd

from dolq_engine.data.cells import is_value
from dolq_engine.data.header import COMMENT, SAMPLE_ROWS, Header, Row, find_header
from dolq_engine.data.layout import Layout
from dolq_engine.data.limits import check_shape
from dolq_engine.errors import InputError

# What Excel, Notepad and instruments write.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_COMMENT_LINE = re.compile(rf"\n{COMMENT}.*".encode())


def read_text(raw: bytes, name: str, layout: Layout) -> tuple[Header, Any, int]:
    """The header, the cells below it by line number, and the number of comments among them."""
    decoded = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{name} is not a table. Give CSV, TSV or spaced text, xlsx or Parquet.")
    content = str(decoded).encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    del decoded
    head = list(islice(io.BytesIO(content), SAMPLE_ROWS))
    lines = [line.decode().rstrip("\n") for line in head]
    delimiter = _delimiter(lines)
    rows = _rows(lines, delimiter)
    header = find_header(rows)
    data = [row for row in rows[header.start :] if row and not re.match(COMMENT, row[0])]
    width = max(map(len, [header.names, *data, "."]))
    check_shape(name, content.count(b"\n") - header.start, width)
    header = _aligned(header, data, name)

    # The line end before the body is kept, so that a comment on its first line is found too.
    content = b"\n" + content[sum(map(len, head[: header.start])) :]
    content, comments = _COMMENT_LINE.subn(b"\n", content)
    # pandas would read 1.230 at once, though a comma elsewhere may make it a thousand.
    commas = re.search(rb',\d[\d.,]*"', content) if delimiter == "," and b'"' in content else None
    as_text = layout.decimal == "comma" or commas or (delimiter != "," and b"," in content)
    try:
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(width),
            dtype=str if as_text else None,
            keep_default_na=False,
            na_values=["", "NaN", "nan"],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        reason = re.sub(
            r"(?<=line )\d+", lambda line: str(int(line[0]) + header.start - 1), str(error)
        )
        raise InputError(
            f"Cannot read {name}: {reason.split('error: ')[-1].strip()}. "
            "Give each row one cell for each column, and close every quote."
        ) from None
    frame.index += header.start
    return header, frame.iloc[1:], comments


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    """Line by line, so that a stray quote in a title cannot swallow the table."""
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    split = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    return [[cell.strip() for cell in row] for row in split]


def _delimiter(lines: list[str]) -> str:
    """Of the marks that split most rows, the one that leaves the most cells readable."""
    data = [line for line in lines if re.search(r"\d", line) and not re.match(COMMENT, line)]
    sample = data[len(data) // 2 :][:20]
    shares = {}
    for delimiter in "\t;|, ":
        rows = [row for row in _rows(sample, delimiter) if len(row) > 1]
        cells = [cell for row in rows for cell in row[:100] if cell]
        # Spaces part words as well as cells, so they compete only with a decimal comma.
        if 2 * len(rows) > len(sample) and cells and (delimiter != " " or set(shares) <= {","}):
            shares[delimiter] = sum(map(is_value, cells)) / len(cells)
    return max(shares, key=shares.__getitem__, default=",")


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
