"""Experiments that stand side by side in a table, and would pass for the states of one system."""

import re
import shlex
from collections.abc import Collection
from itertools import pairwise

import numpy as np
import pandas as pd

from dolq_engine.data.limits import TOO_MANY_STATES, check_limit
from dolq_engine.data.names import (
    distinct,
    hints_at_time,
    identifier,
    is_time,
    is_unnamed,
    listed,
    lookup,
    split_unit,
)
from dolq_engine.data.table import Table
from dolq_engine.errors import InputError

_RUN = re.compile(
    r"(?i)(?<![a-z])(?:(?:run|trial|rep(?:licate|eat)?|exp(?:eriment)?|data ?set|sample|subject"
    r"|patient|animal|mouse|batch)[ _.#-]*\d+|well[ _.#-]*[a-p]?\d+|latest(?=:))(?![a-z\d])"
)
_WELL = re.compile(r"(?<![A-Za-z\d])[A-P](?:0?[1-9]|1\d|2[0-4])(?![A-Za-z\d])")
# How a heading that stands twice is told apart, here and by pandas.
_REPEAT = re.compile(r"[_.]\d+$")
# A1 to A5 may be compartments, unless their curves are this much alike. More are a plate.
_PLATE = 6
_ALIKE = 0.9


def stack_runs(table: Table, wanted: Collection[str]) -> None:
    """Put runs that each have their own time and the same headings under one another.

    The table stays as it is if the user has `wanted` one run's column by name.
    """
    columns = [c for c in table.columns if not is_unnamed(c) or table.frame[c].count()]
    plain = {column: _without(_RUN, column) for column in columns}
    if all(plain[column] == column for column in columns):
        plain = {c: bare if (bare := _REPEAT.sub("", c)) in plain else c for c in columns}
    starts = [n for n, column in enumerate(columns) if plain[column] == plain[columns[0]]]
    blocks = [columns[start:end] for start, end in pairwise([*starts, len(columns)])]
    if len(blocks) < 2 or len({tuple(plain[c] for c in block) for block in blocks}) > 1:
        return
    first = blocks[0]
    headings = [plain[column] for column in first]
    if len(set(headings)) < max(2, len(headings)) or not any(map(hints_at_time, headings)):
        return
    if any(lookup(name, columns) and not lookup(name, headings) for name in wanted):
        return
    for block in blocks[1:]:
        for column, model in zip(block, first, strict=True):
            if not (table.is_dated(model) or table.is_label(model) or model in table.flaws):
                table.convert(column, table.unit(column), table.unit(model), table.numbers(model))
            if column in table.flaws:
                table.flaws.setdefault(model, table.flaws[column])
    run = distinct("run", headings)
    parts = []
    for number, block in enumerate(blocks, 1):
        pairs = zip(block, first, strict=True)
        names = {x + c: x + model for c, model in pairs for x in ("", *table.marks(c))}
        part = table.frame[list(names)].rename(columns=names).dropna(how="all")
        parts.append(part.assign(**{run: float(number)}))
    table.frame = pd.concat(parts)
    for column in first:
        table.rename(column, plain[column])
    table.notes.append(f"Read the columns as {len(blocks)} runs side by side.")


def check_one_system(table: Table, states: list[str]) -> None:
    """Stop if the headings of the would-be `states` differ as those of experiments do."""
    check_limit(table.name, len(states), "states", TOO_MANY_STATES)
    for pattern in (_RUN, _WELL, *_series_marks(table)):
        sets: dict[str, list[str]] = {}
        for column in filter(pattern.search, states):
            sets.setdefault(_without(pattern, column), []).append(column)
        for stem, columns in sets.items():
            if len(columns) > 1 and (pattern is not _WELL or _are_wells(table, columns)):
                _refuse(
                    table, identifier(split_unit(stem)[0]) if stem[:1].isalpha() else "y", columns
                )


def _series_marks(table: Table) -> list[re.Pattern[str]]:
    """Where each series has a time of its own, what tells the times apart tells the series."""
    named = (c for c in table.columns if any(map(is_time, _words(c))) and table.varies(c))
    times = [_words(column) for column in named if _runs_forward(table, column)]
    marks = "|".join(sorted({word for words in times for word in words if not is_time(word)}))
    return [re.compile(rf"(?:{marks})(?![^\W_])")] if len(times) > 1 and marks else []


def _runs_forward(table: Table, column: str) -> bool:
    """A rate may be headed `x_t` too, but does not count up as a clock does."""
    if table.is_dated(column) or table.is_label(column) or column in table.flaws:
        return True
    values = pd.Series(table.numbers(column)).dropna()
    return bool(values.is_monotonic_increasing and values.iloc[0] >= 0)


def _refuse(table: Table, name: str, columns: list[str]) -> None:
    def flags(prefix: str) -> str:
        shown = " ".join(f"--state {shlex.quote(prefix + column)}" for column in columns[:2])
        return shown + (" and so on" if len(columns) > 2 else "")

    raise InputError(
        f"The columns {listed(columns, 4)} of {table.name} look like separate experiments. For "
        f"equations of each one's own, give --each. For equations that they share, give "
        f"{flags(f'{name}=')}. If they are states of one system, give {flags('')}."
    )


def _are_wells(table: Table, columns: list[str]) -> bool:
    if len(columns) >= _PLATE or len(columns) < 3:
        return len(columns) >= _PLATE
    curves = pd.DataFrame({column: table.numbers(column) for column in columns})
    return bool(np.median(curves.corr().to_numpy()[np.triu_indices(len(columns), 1)]) > _ALIKE)


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", split_unit(heading)[0])


def _without(mark: re.Pattern[str], heading: str) -> str:
    """`Run 1: Time (s)` and `Time (s) Run #1` are both `Time (s)`."""
    rest, found = mark.subn("", heading)
    return " ".join(re.sub(r"\(\)|\[\]", "", rest).split()).strip(" :_,.-") if found else heading
