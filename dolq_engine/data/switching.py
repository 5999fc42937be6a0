"""Columns that jump between levels: settings, or the readings of a coarse sensor."""

import shlex

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.data.table import Table
from dolq_engine.errors import InputError

# A setting such as a heater's power changes in few rows, and then by much of its range.
_RARELY = 0.05
_JUMP = 0.3
# A sensor's steps are equal to within this share, and at most this share of its reading.
_RESOLUTION = 0.1
# Rows on each side of a jump in which a response shows, and its size in standard errors.
_RESPONSE = 10
_CLEAR = 5


def find_settings(table: Table, columns: list[str], runs: list[Indices]) -> list[str]:
    """The `columns` that were set, not measured, given that some were measured."""
    stepping = [column for column in columns if _switches(table.numbers(column))]
    smooth = [table.numbers(column) for column in columns if column not in stepping]
    return [column for column in stepping if smooth and _is_set(table, column, smooth, runs)]


def _switches(values: Array) -> bool:
    """Whether a column jumps between levels, as no solution of a differential equation does."""
    values = values[~np.isnan(values)]
    jumps = np.abs(np.diff(values))
    jumps = jumps[jumps > 0]
    return 0 < len(jumps) <= _RARELY * len(values) and bool(
        np.median(jumps) >= _JUMP * np.ptp(values)
    )


def _is_set(table: Table, column: str, others: list[Array], runs: list[Indices]) -> bool:
    """Rounding makes jumps too, but only of one step, and nothing responds to them."""
    values = table.numbers(column)
    runs = [rows[~np.isnan(values[rows])] for rows in runs]
    jumps = np.abs(np.concatenate([np.diff(values[rows]) for rows in runs]))
    jumps, levels = jumps[jumps > 0], np.unique(values[~np.isnan(values)])
    step = np.diff(levels).min()
    if (jumps > (1 + _RESOLUTION) * step).any() or any(_bends(x, values, runs) for x in others):
        return True
    fine = step <= _RESOLUTION * np.abs(levels).max()
    if not fine and (len(levels) == 2 or step > 1):
        return True
    if fine and len(levels) > 2:
        return False
    flag = shlex.quote(column)
    raise InputError(
        f"Column {column!r} of {table.name} moves in a few steps of {step:g}. If it was set, give "
        f"--input {flag}. If it was measured coarsely, give --state {flag} and a --state for each "
        f"other state. Or leave it out with --ignore {flag}."
    )


def _bends(response: Array, cause: Array, runs: list[Indices]) -> bool:
    """Whether `response` has a corner where `cause` jumps, and not just a curve."""
    corners, curves, everywhere = [], [], []
    for rows in runs:
        steps = np.sign(np.diff(cause[rows], prepend=cause[rows][:1]))
        width = min(_RESPONSE, max(1, len(rows) // 20))
        x = np.pad(response[rows], 2 * width, constant_values=np.nan)
        before, middle, after = x[: -2 * width], x[width:-width], x[2 * width :]
        curve = after - 2 * middle + before
        corner = curve[width:-width] - (curve[2 * width :] + curve[: -2 * width]) / 2
        known = ~np.isnan(corner)
        corners.append((steps * corner)[known & (steps != 0)])
        curves.append((steps * curve[width:-width])[known & (steps != 0)])
        everywhere.append(corner[known])
    at_jumps, curving, usual = map(np.concatenate, (corners, curves, everywhere))
    if not len(at_jumps):
        return False
    error = 1.5 * np.median(np.abs(usual)) / np.sqrt(len(at_jumps))
    return bool(abs(at_jumps.mean()) > max(_CLEAR * error, abs(curving.mean()) / 2))
