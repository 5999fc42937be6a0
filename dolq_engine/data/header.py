"""Where a table starts and ends among titles, comments, units and totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dolq_engine.data.cells import is_text, is_value
from dolq_engine.data.names import distinct, hints_at_time, is_time, is_unit, unnamed

Row = Sequence[str]

# Instruments write up to about a hundred lines of settings above the data.
SAMPLE_ROWS = 300
# Enough columns to tell a row of names from a row of numbers.
_SAMPLE_COLUMNS = 60
# Spreadsheet errors such as #N/A start like a comment, but are cells.
COMMENT = r"(?:#(?!N/A|[A-Z/0]+[!?])|%|//|```)"
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|median|std|sd):?")


@dataclass(frozen=True)
class Header:
    """`names` and `units` may be empty. The data are the rows from `start` on.

    `skipped` are the rows above them that hold neither, and `numeric` the columns of values.
    """

    names: Row
    units: Row
    start: int
    skipped: list[int]
    numeric: list[int]

    def headings(self, width: int) -> list[str]:
        """A distinct, non-empty heading for each column."""
        headings: dict[str, None] = {}
        for position in range(width):
            name = " ".join(_cell(self.names, position).split())
            blank = not name or re.fullmatch(r"Unnamed: [\d.]+", name)
            headings[distinct(unnamed(position) if blank else name, headings)] = None
        return list(headings)

    def is_footer(self, row: Row) -> bool:
        """Whether a row at the end is a total or a remark, not a measurement."""
        cells = [_cell(row, position) for position in self.numeric]
        return bool(cells) and (not any(map(is_value, cells)) or _is_word(cells[0]))


@dataclass(frozen=True)
class Grid:
    """The cells below a header, by line number, with the lines of `comments` left blank.

    `titles` are the lines skipped above the header, and `decimal` is the mark of any numbers that
    were read already, or "either" where 1.234 may be over a thousand.
    """

    header: Header
    frame: Any
    titles: Sequence[int]
    comments: Sequence[int] = ()
    decimal: str | None = None


def is_summary(cell: str) -> bool:
    return bool(_SUMMARY.fullmatch(cell))


def find_header(rows: Sequence[Row]) -> Header:
    """Read the first rows of a table, whose cells are stripped text."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    plain = [i for i in filled if not re.match(COMMENT, rows[i][0])]
    valued = [rows[i] for i in plain if any(map(is_value, rows[i][:_SAMPLE_COLUMNS]))]
    body = valued[len(valued) // 2 :]
    if not body:
        first = (plain or [len(rows)])[0]
        return Header(rows[first] if plain else (), (), first + 1, [], [])
    columns = range(min(max(map(len, body)), _SAMPLE_COLUMNS))
    used = [c for c in columns if _mostly([bool(_cell(row, c)) for row in body])]
    numeric = [c for c in used if _mostly([is_value(_cell(row, c)) for row in body])]
    numeric = numeric or [c for c in columns if any(is_value(_cell(row, c)) for row in body)]

    def is_data(i: int) -> bool:
        cells = [_cell(rows[i], c) for c in numeric]
        return not is_text(cells[0]) and _mostly([is_value(cell) for cell in cells])

    # One or two lines of a preamble may look like data; three in a row do not.
    runs = (i for n, i in enumerate(plain) if all(map(is_data, plain[n : n + 3])))
    data = next(runs, plain[-1])
    names, units = _heading_rows(rows, [i for i in filled if i < data], used or numeric, numeric)
    if names is None:
        start = next(i for i in plain if i == data or is_value(_cell(rows[i], numeric[0])))
        return Header((), (), start, [i for i in filled if i < start], numeric)
    headings, top = _uncommented(rows[names], rows[data]), names
    if names - 1 in plain and (qualified := _qualified(headings, rows[names - 1])):
        headings, top = qualified, names - 1
    return Header(
        headings,
        () if units is None else [unit.strip("()[]-") for unit in rows[units]],
        (units or names) + 1,
        [i for i in filled if i < top],
        numeric,
    )


def _heading_rows(
    rows: Sequence[Row], above: list[int], used: list[int], numeric: list[int]
) -> tuple[int | None, int | None]:
    """Which of the rows above the data hold the names and the units."""

    def is_wide(i: int) -> bool:
        if re.match(COMMENT, rows[i][0]):  # as NumPy writes: one name for each column, exactly
            names = [name for name in _uncommented(rows[i], used) if name]
            return len(names) == len(used) and ":" not in "".join(rows[i])
        named = [bool(_cell(rows[i], c)) for c in used]
        return _mostly(named) or (len(named) == 2 and named[1])

    def is_wordy(i: int) -> bool:
        cells = [_cell(rows[i], c) for c in numeric]
        return any(map(is_text, rows[i])) and not any(map(is_value, cells))

    def rank(i: int) -> tuple[bool, bool, int]:
        first = _cell(rows[i], numeric[0])
        plain = not re.match(COMMENT, rows[i][0])
        return plain or any(map(is_time, rows[i])), is_wordy(i) or hints_at_time(first), i

    def is_heading(i: int) -> bool:
        return is_wide(i) and is_wordy(i)

    def are_channels(i: int) -> bool:
        """As an oscilloscope heads its columns: `x-axis,1,2`."""
        first, *others = (_cell(rows[i], c) for c in numeric)
        numbered = all(re.fullmatch(r"\d\d?", cell) for cell in others)
        return _is_word(first) and numbered and 0 < len(others) == len(set(others))

    def are_units(i: int) -> bool:
        cells = [cell for cell in rows[i] if cell]
        if (
            i not in above
            or any(map(is_time, cells))
            or any(is_value(c) and c != "1" for c in cells)
        ):
            return False
        return any(map(hints_at_time, rows[i - 1])) or _mostly([is_unit(c) for c in cells])

    wide = [
        i for i in above if is_wide(i) and (is_wordy(i) or _is_word(_cell(rows[i], numeric[0])))
    ]
    if not wide:
        return None, None
    names = max(wide, key=rank)
    if (
        names - 1 in above
        and (is_heading(names - 1) or are_channels(names - 1))
        and are_units(names)
    ):
        return names - 1, names
    return names, names + 1 if are_units(names + 1) else None


def _qualified(names: Row, upper: Row) -> Row:
    """Headings that stand twice, told apart by the row above, whose cells may span columns."""
    spans = [_cell(upper, 0)]
    for position in range(1, len(names)):
        spans.append(_cell(upper, position) or spans[-1])
    joined = [
        f"{span} {name}".strip() if name and names.count(name) > 1 else name
        for span, name in zip(spans, names, strict=True)
    ]
    named = [name for name in joined if name]
    return joined if joined != list(names) and len(set(named)) == len(named) else ()


def _uncommented(row: Row, like: Sequence[object]) -> Row:
    """`# t x` and `#t x` both name two columns. `% CO2` names one, and keeps its sign."""
    first = re.sub(r"^(#+|//|%$)\s*", "", row[0])
    return row[1:] if row[0] and not first and len(row) > len(like) else [first, *row[1:]]


def _is_word(cell: str) -> bool:
    return is_text(cell) and not re.search(r"\d", cell)


def _cell(row: Row, position: int) -> str:
    return row[position] if position < len(row) else ""


def _mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
