"""Several tables as one, with each column in one unit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dolq_engine.data.layout import Layout
from dolq_engine.data.limits import check_shape
from dolq_engine.data.names import distinct, is_unnamed, listed, split_unit
from dolq_engine.data.table import SOURCE, Table
from dolq_engine.errors import InputError


def join(tables: Sequence[Table], layout: Layout, chosen: bool) -> Table:
    """One table, in which columns of the same heading line up whatever their order.

    A table may have columns of its own only if the states are `chosen`.
    """
    files: list[str] = []
    sources: list[str] = []
    homes: dict[str, Table] = {}  # the first table to give each column's unit
    for table in tables:
        files.append(distinct(table.name, files))
        sources.append(distinct(Path(table.name.removesuffix(".gz")).stem, sources))
        _line_up(table, homes)
        homes |= {c: table for c in table.columns if c not in homes or not homes[c].unit(c)}
        if not chosen:
            _check_columns(tables[0], table, layout)
    frames = [table.frame.assign(**{SOURCE: n}) for n, table in enumerate(tables)]
    if len(tables) == 1:
        return replace(tables[0], frame=frames[0], files=tuple(files), sources=tuple(sources))
    joined = Table(listed(files, 3), None, files=tuple(files), sources=tuple(sources))
    joined.units = {column: home.unit(column) for column, home in homes.items()}
    for table, file in zip(tables, files, strict=True):
        joined.flaws |= table.flaws
        joined.dates |= table.dates
        joined.zoned |= table.zoned
        joined.clocks |= table.clocks
        joined.notes += [f"{table.name}: {note}" for note in table.notes]
        joined.changes += [replace(change, source=file) for change in table.changes]
    check_shape(joined.name, sum(map(len, frames)), len(homes))
    # A column without cells must not decide the type of the whole.
    joined.frame = pd.concat(f.dropna(axis=1, how="all") for f in frames)
    marks = [mark + column for column in homes for mark in joined.marks(column)]
    joined.frame = joined.frame.reindex(columns=[*homes, *marks, SOURCE])
    return joined


def _line_up(table: Table, homes: dict[str, Table]) -> None:
    """Give a table the headings and the units of those before it."""
    for column, heading in _counterparts(table, homes).items():
        home = homes[heading]
        if not (table.frame[column].count() and home.frame[heading].count()):
            pass
        elif (kind := table.kind(column)) != home.kind(heading):
            table.flaws[column] = (
                f"Column {heading!r} holds {home.kind(heading)} in {home.name}, but {kind} in "
                f"{table.name}. Write them alike."
            )
        elif not (table.is_dated(column) or home.is_label(heading) or heading in home.flaws):
            table.convert(column, table.unit(column), home.unit(heading), home.numbers(heading))
        table.rename(column, heading)


def _counterparts(table: Table, homes: dict[str, Table]) -> dict[str, str]:
    """The earlier heading of each column: the same, or the only one that differs in its unit."""
    pairs = {column: column for column in table.columns if column in homes}
    own: dict[str, list[str]] = {}
    earlier: dict[str, list[str]] = {}
    for by_stem, headings in ((own, table.columns), (earlier, list(homes))):
        for heading in headings:
            stem, unit = split_unit(heading)
            if unit and heading not in pairs:
                by_stem.setdefault(stem, []).append(heading)
    single = [stem for stem in own if len(own[stem]) == len(earlier.get(stem, ())) == 1]
    return pairs | {own[stem][0]: earlier[stem][0] for stem in single}


def _check_columns(first: Table, other: Table, layout: Layout) -> None:
    own = [
        f"{column} is only in {table.name}"
        for table, rest in ((first, other), (other, first))
        for column in table.columns
        if column not in rest.frame and not table.is_label(column) and table.varies(column)
        if not is_unnamed(column) and column not in layout.ignore
    ]
    if own:
        raise InputError(
            f"The tables have different columns: {listed(own, 4)}. "
            "Head them alike, or choose the columns with --state."
        )
