"""What a table says of its own precision: standard deviations, and limits of detection."""

from typing import Any

import numpy as np
import pandas as pd

from dolq_engine.data.cells import ANY_NUMBER
from dolq_engine.data.layout import Layout
from dolq_engine.data.names import find, lookup, words
from dolq_engine.data.table import CENSORED, SD, Table, label
from dolq_engine.errors import InputError

_SIDES = {"<": -1.0, "≤": -1.0, ">": 1.0, "≥": 1.0}
_MARK = r"^(?:[<>]=?|[≤≥]) ?"
_SD_WORDS = {"sd", "std", "stdev", "stddev"}


def split_limits(cells: Any) -> tuple[Any, Any]:
    """The cells without the signs of `<3.16` and `>100`, and -1 or 1 where they had one."""
    marked = cells[cells.str.fullmatch(_MARK + ANY_NUMBER)]
    if len(marked) in (0, len(cells)):  # a column of nothing but limits names classes
        return cells, None
    return cells.str.replace(_MARK, "", regex=True), marked.str[0].map(_SIDES).astype(float)


def restore_labels(table: Table, layout: Layout) -> None:
    """In a column that tells rows apart, `<5` is a name, and another than `5`."""
    for flag in filter(None, (*layout.group, *layout.where, layout.names)):
        if (column := lookup(flag, table.columns)) and CENSORED + column in table.frame:
            signs = table.frame.pop(CENSORED + column).map({-1.0: "<", 1.0: ">"}).astype("string")
            names = table.frame[column].map(label, na_action="ignore").astype("string")
            table.frame[column] = signs.fillna("") + names


def take_sds(table: Table, layout: Layout) -> None:
    """Attach to each column the SDs that --sd gives it, or that stand beside it as in `E_sd`."""
    given = dict(_pair(flag, table, layout) for flag in layout.sd)
    flags = (*layout.state, *layout.input, *layout.ignore, *layout.group, layout.values or "")
    used = {lookup(flag.rpartition("=")[2], table.columns) for flag in flags if flag}
    by_words = {tuple(words(c)): c for c in table.columns if not table.is_label(c)}
    for said, column in by_words.items():
        rest = tuple(word for word in said if word not in _SD_WORDS)
        if rest != said and rest in by_words and column not in {*used, *given.values()}:
            given.setdefault(by_words[rest], column)
    for column, source in given.items():
        if isinstance(source, str):
            table.convert(source, table.unit(source), table.unit(column), table.numbers(column))
            table.notes.append(f"Took {source} for the standard deviation of {column}.")
        sds = table.numbers(source) if isinstance(source, str) else source
        sds = pd.Series(sds, table.frame.index).where(table.frame[column].notna().to_numpy())
        for line, sd in sds[(sds < 0) | np.isinf(sds)].iloc[:1].items():
            raise InputError(f"The standard deviation of {column} is {sd:g} on line {line}.")
        if (sds == 0).any():
            table.notes.append(f"Where the standard deviation of {column} is 0, it is fitted.")
        table.frame[SD + column] = sds.mask(sds == 0).to_numpy()
    table.frame = table.frame.drop(columns=[c for c in set(given.values()) if isinstance(c, str)])


def _pair(flag: str, table: Table, layout: Layout) -> tuple[str, str | float]:
    name, equals, source = (part.strip() for part in flag.partition("="))
    if not (name and equals and source):
        raise InputError(f"--sd takes COLUMN=SD_COLUMN or COLUMN=NUMBER, but got {flag!r}.")
    renamed = dict(state.split("=", 1) for state in layout.state if "=" in state)
    column, number = find(renamed.get(name, name), table.columns), pd.to_numeric(source, "coerce")
    if np.isnan(number) and find(source, table.columns) == column:
        raise InputError(f"--sd {flag}: a column cannot be its own standard deviation.")
    return column, find(source, table.columns) if np.isnan(number) else float(number)
