"""Keeping some rows, and giving each variable of a long layout its own column."""

import numpy as np
import pandas as pd

from dolq_engine.arrays import Indices
from dolq_engine.data.layout import Layout
from dolq_engine.data.limits import check_shape
from dolq_engine.data.names import distinct, find
from dolq_engine.data.table import Table, label
from dolq_engine.errors import unknown


def keep_where(table: Table, layout: Layout) -> None:
    for flag, wanted in layout.where.items():
        column = find(flag, table.columns)
        cells = table.frame[column]
        present = {label(value): value for value in cells.dropna().unique()}
        kept = []
        for value in wanted if isinstance(wanted, tuple) else (wanted,):
            spellings = [label(value), label(float(pd.to_numeric(value, errors="coerce")))]
            found = [present[spelling] for spelling in spellings if spelling in present]
            if not found:
                raise unknown(f"value of {column}", spellings[0], present)
            kept.append(found[0])
        reason = f"where {column} is not {' or '.join(map(label, kept))}"
        table.drop(~cells.isin(kept).to_numpy(), reason)


def spread(table: Table, names: str, values: str) -> list[str]:
    """Make a column for each name. A row without a name may still hold an input or a dose."""
    nameless = table.frame[names].isna() & table.frame[values].notna()
    table.drop(nameless.to_numpy(), f"without a {names}")
    codes, found = pd.factorize(table.frame[names])
    check_shape(f"{table.name}, with a column for each {names},", len(codes), len(found))
    numbers = table.numbers(values)
    frame = table.frame.drop(columns=[values])
    columns: dict[str, object] = {}
    for code, name in enumerate(found):
        heading = distinct(label(name), {*frame.columns, *columns})
        columns[heading] = np.where(codes == code, numbers, np.nan)
        for mark in table.marks(values):
            columns[mark + heading] = np.where(codes == code, table.frame[mark + values], np.nan)
        table.units[heading] = table.unit(heading) or table.unit(values)
    table.frame = pd.concat([frame, pd.DataFrame(columns, index=frame.index)], axis=1)
    return [column for column in table.columns if column in columns]


def shared_rows(
    table: Table, moment: list[str], long: list[str], wide: list[str], doses: list[str]
) -> Indices:
    """One number for the rows of a long layout that make up one row of an experiment.

    They agree in the `moment` columns and in the `wide` ones, and each has another of the `long`
    variables. A row that only gives one of the `doses` keeps its place among them.
    """
    frame = table.frame.reset_index(drop=True)
    block = frame.groupby(moment, sort=False).ngroup()
    given = frame[long].notna().to_numpy()
    variable = np.where(given.any(axis=1), given.argmax(axis=1), -1)
    alone = frame[doses].notna().any(axis=1) & (variable < 0)
    keys = [block, 2 * alone.groupby(block).cumsum() - alone]
    keys += [frame[c].groupby(block).ffill().groupby(block).bfill().fillna(0) for c in wide]
    replicate = frame.groupby([*keys, variable], sort=False).cumcount().where(variable >= 0, 0)
    numbers: Indices = frame.groupby([*keys, replicate], sort=False).ngroup().to_numpy()
    return numbers
