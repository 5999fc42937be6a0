"""Columns that describe each experiment as a whole, such as a subject's weight."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from dolq_engine.arrays import Indices
from dolq_engine.data.groups import is_id
from dolq_engine.data.table import Table, label

# With fewer experiments than this, no trait can be shown to matter.
FEWEST_EXPERIMENTS = 6
MOST_TRAITS = 20


def traits(table: Table, runs: list[Indices], taken: Collection[str]) -> list[dict[str, float]]:
    """For each run, the columns that are constant within every run and differ between them.

    Text with two values becomes 0 and 1, under a name such as `Sex=Male`.
    """
    found: dict[str, list[float]] = {}
    runs = runs if len(runs) >= FEWEST_EXPERIMENTS else [rows[:0] for rows in runs]
    owner = np.repeat(np.arange(len(runs)), [len(rows) for rows in runs])
    for column in table.columns if len(owner) else ():
        if (
            column in taken
            or column in table.flaws
            or table.is_dated(column)
            or table.marks(column)
        ):
            continue
        cells = table.frame[column].iloc[np.concatenate(runs)].groupby(owner)
        firsts = cells.first()
        if firsts.nunique() < 2 or (cells.nunique() != 1).any() or is_id(table, column):
            continue
        if not table.is_label(column):
            found[column] = firsts.tolist()
        elif firsts.nunique() == 2:
            codes, names = pd.factorize(firsts, sort=True)
            found[f"{column}={label(names[1])}"] = codes.astype(float).tolist()
        if len(found) == MOST_TRAITS:
            break
    return [{name: values[k] for name, values in found.items()} for k in range(len(runs))]
