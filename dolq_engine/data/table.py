"""A table with named and typed columns, before any column has a role."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dolq_engine.arrays import Array, Mask
from dolq_engine.data.changes import ranges
from dolq_engine.data.dataset import Change
from dolq_engine.data.names import counted, listed, split_unit
from dolq_engine.data.units import converted
from dolq_engine.errors import InputError

# The column that numbers the file which each row came from. No heading is empty.
SOURCE = ""
# Before a heading, these name the columns that go with it: the standard deviation of each value,
# and -1 or 1 where a value is only an upper or a lower limit. No heading starts so.
SD, CENSORED = MARKS = "\1±", "\1<"


@dataclass
class Table:
    """Each column of `frame` holds floats or labels, and its index holds line numbers.

    Columns of `dates` and of `clocks` are in seconds, and `zoned` dates came with a time zone.
    `flaws` says why a column cannot be read as numbers, which matters only if it is used.
    `files` names the sources, `sources` their experiments, and `decimal` is the mark of numbers
    that were read already, or "either" where 1.234 may be over a thousand.
    """

    name: str
    frame: Any
    units: dict[str, str] = field(default_factory=dict)
    dates: set[str] = field(default_factory=set)
    zoned: set[str] = field(default_factory=set)
    clocks: set[str] = field(default_factory=set)
    flaws: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    files: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    decimal: str | None = None

    @property
    def columns(self) -> list[str]:
        return [c for c in self.frame.columns if c != SOURCE and not c.startswith(MARKS)]

    def marks(self, column: str) -> list[str]:
        """Those of the `MARKS` that a column has."""
        return [mark for mark in MARKS if mark + column in self.frame]

    def unit(self, column: str) -> str:
        return self.units.get(column) or split_unit(column)[1]

    def is_dated(self, column: str) -> bool:
        return column in self.dates or column in self.clocks

    def kind(self, column: str) -> str:
        """How a column tells time, for a message."""
        if column in self.dates:
            return f"dates {'with' if column in self.zoned else 'without'} a time zone"
        return "clock times" if column in self.clocks else "plain numbers"

    def is_label(self, column: str) -> bool:
        return column not in self.flaws and not pd.api.types.is_float_dtype(self.frame[column])

    def varies(self, column: str) -> bool:
        cells = self.frame[column].dropna()
        return len(cells) > 0 and bool((cells != cells.iloc[0]).any())

    def exact(self, column: str) -> Array:
        """The numbers of a column that is no measurement, in which a limit has no meaning."""
        if CENSORED in self.marks(column) and self.frame[CENSORED + column].count():
            line = self.frame[CENSORED + column].first_valid_index()
            raise InputError(
                f"Column {column!r} of {self.name} has a limit such as '<1' on line {line}. "
                "Only a measured state may have one. Write a number there."
            )
        return self.numbers(column)

    def numbers(self, column: str) -> Array:
        if column in self.flaws:
            raise InputError(self.flaws[column])
        if self.is_label(column):
            raise InputError(
                f"Column {column!r} of {self.name} holds text, not numbers "
                f"({listed(map(repr, self.frame[column].dropna().unique()), 3)}). "
                "Text can serve in --group, --where or --names."
            )
        values: Array = self.frame[column].to_numpy()
        return values

    def convert(self, column: str, unit: str, to: str, others: Array) -> None:
        """Give a column the unit of the `others`, or else a flaw. A blank unit fits any."""
        if not unit or to in ("", unit) or column in self.flaws or self.is_label(column):
            return
        try:
            self.frame[column] = converted(self.numbers(column), unit, to, column, others)
        except InputError as reason:
            self.flaws[column] = (
                f"Column {column!r} of {self.name} has different units from the other data: "
                f"{reason}. Convert it to {to}, and head it so."
            )
            return
        what = f"Converted {column} from {unit} to {to}"
        self.notes.append(f"{what}.")
        self.changes += [Change(what, file, "all") for file in self.files or (self.name,)]

    def rename(self, column: str, heading: str) -> None:
        if column == heading:
            return
        self.frame = self.frame.rename(columns={x + column: x + heading for x in ("", *MARKS)})
        for texts in (self.units, self.flaws):
            if column in texts:
                texts[heading] = texts.pop(column)
        for kind in (self.dates, self.zoned, self.clocks):
            if column in kind:
                kind ^= {column, heading}

    def record(self, what: str, rows: Mask) -> None:
        """List the rows that a change affects."""
        lines = self.frame.index.to_numpy()[rows]
        origins = self.frame[SOURCE].to_numpy()[rows] if self.files else np.zeros_like(lines)
        for number in np.unique(origins):
            source = self.files[number] if self.files else self.name
            self.changes.append(Change(what, source, ranges(lines[origins == number])))

    def drop(self, rows: Mask, reason: str) -> None:
        """Leave rows out, and say so."""
        if rows.any():
            lines = f" (line {listed(self.frame.index[rows], 5)})" if rows.sum() <= 5 else ""
            self.notes.append(f"Left out {counted(int(rows.sum()), 'row')} {reason}{lines}.")
            self.record(f"Left out, as rows {reason}", rows)
            self.frame = self.frame[~rows].copy()

    def leave_out(self, columns: list[str], reason: str, advice: str = "") -> None:
        """Say that columns have no role."""
        if columns:
            self.notes.append(f"Left out {reason}: {listed(columns)}. {advice}".strip())


def label(value: object) -> str:
    """A cell as the name of a group or a variable: 2.0 is `2`."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
