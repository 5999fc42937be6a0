"""Columns that hold the rate of change of another column.

A velocity is the rate of a position and a state all the same, so agreeing with a derivative is not
enough. A rate is also headed like one, or is a finite difference to the last digits.
"""

import re
from collections.abc import Mapping

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.names import split_unit, words

# Enough rows to compare two columns, and few enough to compare every pair.
_ROWS = 2000
_COLUMNS = 150
# A rate tracks the changes of its state at least this well, even in noisy data.
_CORRELATION = 0.8
# Differences that were computed, then saved with six digits, agree this well.
_ROUNDING = 1e-5

_PLAIN = re.compile(r"d_?\(?(.+?)\)?_?/?_?dt|(.+?)(?:_?dot|_prime|['′])")
_LIKELY = re.compile(r"(.+)_t(?:_\w+)?|[dδ]_?(.+)")
_RATE_WORDS = {"rate", "deriv", "derivative", "diff", "slope", "gradient", "grad"}


def find_rates(times: Array, columns: Mapping[str, Array]) -> list[str]:
    """Which of the columns of one experiment are rates."""
    times, rows = np.unique(times, return_index=True)
    times, rows = times[:_ROWS], rows[:_ROWS]
    values = {column: cells[rows] for column, cells in columns.items()}
    stems = {column: _stem(column) for column in values}
    with np.errstate(all="ignore"):
        computed = _finite_differences(times, values) if len(values) <= _COLUMNS else set()

        def is_rate(column: str) -> bool:
            if column in computed or _named_after(_PLAIN, column, stems):
                return True
            others = [other for other in values if other != column][:_COLUMNS]
            suspects = others if _RATE_WORDS & set(words(column)) else []
            suspects = suspects or _named_after(_LIKELY, column, stems)
            return any(_tracks(times, values[state], values[column]) for state in suspects)

        return [column for column in values if is_rate(column)]


def _stem(column: str) -> str:
    return split_unit(column)[0].replace(" ", "_").lower()


def _named_after(pattern: re.Pattern[str], column: str, stems: Mapping[str, str]) -> list[str]:
    match = pattern.fullmatch(_stem(column))
    return [other for other, stem in stems.items() if stem in match.groups()] if match else []


def _tracks(times: Array, state: Array, rate: Array) -> bool:
    """Compare the state's changes with the rate's integral, over spans that outgrow noise."""
    known = ~np.isnan(state + rate)
    times, state, rate = times[known], state[known], rate[known]
    if len(times) < 3:
        return False
    integral = np.concatenate([[0], np.cumsum(np.diff(times) * (rate[1:] + rate[:-1]) / 2)])
    span = max(1, len(times) // 10)
    change, expected = state[span:] - state[:-span], integral[span:] - integral[:-span]
    # Not centred and not scaled: a rate has the size of the changes as well as their shape.
    return bool(2 * change @ expected > _CORRELATION * (change @ change + expected @ expected))


def _finite_differences(times: Array, values: Mapping[str, Array]) -> set[str]:
    """One-sided differences leave a cell blank, which tells them from steps of Euler's method."""
    if len(times) < 3 or len(values) < 2:
        return set()
    table = np.column_stack(list(values.values()))
    slopes = np.diff(table, axis=0) / np.diff(times)[:, None]
    blank = np.full_like(table[:1], np.nan)
    schemes = [
        np.gradient(table, times, axis=0),
        np.vstack([blank, slopes]),
        np.vstack([slopes, blank]),
    ]
    found = set()
    for position, (column, cells) in enumerate(values.items()):
        tolerance = _ROUNDING * np.abs(np.nan_to_num(cells)).max()
        for scheme in schemes:
            equal = np.isclose(scheme, cells[:, None], rtol=0, atol=tolerance, equal_nan=True)
            if tolerance and np.delete(equal.all(axis=0), position).any():
                found.add(column)
    return found
