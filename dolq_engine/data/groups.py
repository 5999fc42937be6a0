"""Which rows belong to one experiment."""

import shlex
from typing import Any

import numpy as np
import pandas as pd

from dolq_engine.data.limits import MIN_ROWS
from dolq_engine.data.names import distinct, listed, words
from dolq_engine.data.table import SOURCE, Table
from dolq_engine.errors import InputError

_ID_WORDS = {"id", "subject", "subj", "patient", "animal", "replicate", "rep", "run", "trial"} | {
    *("experiment", "trajectory", "traj", "series", "sample", "batch", "well", "plate")
}
_NUMBER_WORDS = {"no", "nr", "num", "number", "index"}
# Loggers repeat a time now and then. More repeats than this share mean several series.
_STRAY_REPEATS = 0.1
# Enough rows to see whether values zigzag.
_SAMPLE = 20_000


def is_id(table: Table, column: str) -> bool:
    """Whether a column is headed like an identifier and holds labels or whole numbers."""
    said = [word for word in words(column) if word not in _NUMBER_WORDS]
    if not said or not (said[-1] == "id" or set(said) <= _ID_WORDS):
        return False
    cells = table.frame[column].dropna()
    if table.is_label(column) or column in table.flaws:
        return True
    # Counts headed `sample` or `animal` are measurements: they neither repeat nor count rows.
    repeats = 2 * cells.nunique() <= len(cells)
    return not (cells % 1).any() and (repeats or said[-1] == "id")


def find_groups(
    table: Table, time: str, given: list[str], names: list[str], free: list[str]
) -> list[str]:
    """The columns that tell experiments apart: those `given`, and ids. `names` splits variables.

    Rows that another of the `free` columns sets apart are never pooled as if replicates.
    """
    keys = [SOURCE, *given, *names]
    found: list[str] = []
    shape = _Shape(table.frame, time, keys)
    for column in sorted(free, key=lambda c: (not is_id(table, c), not table.is_label(c))):
        labels = is_id(table, column) or table.is_label(column)
        splits = labels or (shape.tangled and not _steps(table, time, column))
        if splits and 1 < table.frame[column].nunique() <= len(table.frame) / 2:
            finer = _Shape(table.frame, time, [*keys, *found, column])
            # Runs that were made on different days never meet in time, but are runs all the same.
            runs = is_id(table, column) and shape.groups < finer.groups <= finer.times / MIN_ROWS
            apart = runs or finer.untangles(shape)
            if apart or (labels and _smooths(table, time, keys + found, column)):
                found, shape = [*found, column], finer
    if not all(is_id(table, column) for column in found):
        flags = " ".join(f"--group {shlex.quote(column)}" for column in [*given, *found])
        raise InputError(
            f"{table.name} holds several series, told apart by {listed(found)}. If they are "
            f"experiments, give {flags}. If a column names variables, give --names COLUMN. "
            "To keep one series, give --where COLUMN=VALUE."
        )
    if found:
        table.notes.append(f"Took each {' and '.join(found)} for an experiment.")
    return [*given, *(found or ([] if names else _restarts(table, time, keys)))]


class _Shape:
    """How time runs within the groups that `keys` make."""

    def __init__(self, frame: Any, time: str, keys: list[str]) -> None:
        grouped = frame.groupby(keys, dropna=False, sort=False)[time]
        steps = grouped.diff()
        self.rows, self.groups, self.falls = len(frame), grouped.ngroups, int((steps < 0).sum())
        self.times = int(grouped.nunique().sum() if self.falls else (steps != 0).sum())
        self.tangled = self.falls > 0 or self.times < (1 - _STRAY_REPEATS) * self.rows

    def untangles(self, coarser: _Shape) -> bool:
        """Whether the groups go through the same times side by side, or one after another."""
        length = self.times / self.groups
        # A second series adds many times, and each series is nearly as long as the whole was.
        side_by_side = self.times >= 1.3 * coarser.times and (
            length >= 0.5 * coarser.times / coarser.groups
        )
        # Each new series explains a fall of time, and the rows are not simply shuffled.
        explained = 0 < self.groups - coarser.groups <= coarser.falls - self.falls
        in_turn = explained and self.falls <= _STRAY_REPEATS * self.rows
        return length >= 2 and (side_by_side or in_turn)


def _steps(table: Table, time: str, column: str) -> bool:
    """Whether a column changes only within repeated times, as an input written in steps does."""
    cells = table.frame[column].ffill().bfill()
    changes = np.diff(pd.factorize(cells)[0]) != 0
    within_file = np.diff(table.frame[SOURCE]) == 0
    return not np.diff(table.frame[time])[changes & within_file].any()


def _smooths(table: Table, time: str, keys: list[str], column: str) -> bool:
    """Whether series take turns, so that some values zigzag until `column` sets them apart."""
    rows = table.frame.iloc[:_SAMPLE].sort_values(time)
    values = rows.select_dtypes(float).drop(columns=[time, *keys, column], errors="ignore")
    mixed, apart = (
        values.groupby([rows[key].to_numpy() for key in by], dropna=False).diff().abs().median()
        for by in (keys, [*keys, column])
    )
    return bool(((apart > 0) & (apart < mixed / 2)).any())


def _restarts(table: Table, time: str, keys: list[str]) -> list[str]:
    """Number the runs, if time goes back to its start again and again with no label to say so."""
    grouped = table.frame.groupby(keys, dropna=False, sort=False)[time]
    falls = (grouped.diff() < 0).to_numpy()
    at_start = (table.frame[time] == grouped.transform("first")).to_numpy()
    if not falls.any() or not at_start[falls].all():
        return []
    series = grouped.ngroup().to_numpy()
    runs = pd.Series(falls).groupby(series).cumsum()
    if runs.groupby([series, runs]).size().min() < MIN_ROWS:
        return []
    column = distinct("run", table.columns)
    table.frame[column] = runs.to_numpy() + 1.0
    table.notes.append("Time starts again in the table, so each run is taken for an experiment.")
    return [column]
