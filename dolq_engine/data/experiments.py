"""The rows of one experiment, put in order: one row for each time."""

from collections import Counter

import numpy as np
import pandas as pd

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Experiment
from dolq_engine.data.layout import Layout
from dolq_engine.data.names import counted
from dolq_engine.errors import InputError

# What can be done to the rows, as the user is told of it.
_SORTED = ("Sorted {} by time.", "experiment")
_AVERAGED = ("Averaged the replicates at {}.", "repeated time")
_LAST = ("Took the last value of an input at {}.", "repeated time")
_FILLED = ("Filled {} of the inputs from the rows around.", "blank cell")
_OUTSIDE = ("Left out {} outside --since and --until.", "row")
_UNMEASURED = ("Left out {} at which no state was measured.", "time")
_GAPS = ("The states have {}, which the fit skips.", "missing value")

Changes = Counter[tuple[str, str]]


def tidy(raw: Experiment, inputs: list[str], layout: Layout, changes: Changes) -> Experiment:
    """Make `raw` keep the promises of an `Experiment`, and count the changes made."""
    times, states, driving = raw.times, raw.states, raw.inputs
    if not (np.diff(times) > 0).all():
        changes[_SORTED] += bool((np.diff(times) < 0).any())
        measured, given = (pd.DataFrame(cells).groupby(times) for cells in (states, driving))
        changes[_AVERAGED] += int((measured.count() > 1).any(axis=1).sum())
        changes[_LAST] += int((given.max() > given.min()).any(axis=1).sum())
        states, driving = measured.mean().to_numpy(), given.last().to_numpy(dtype=float)
        times = np.unique(times)
    driving = driving.copy()
    for name, values in zip(inputs, driving.T, strict=True):
        if np.isnan(values).all():
            raise InputError(f"The input {name} has no value in {raw.name}. Give it at least one.")
        changes[_FILLED] += int(np.isnan(values).sum())
        values[:] = _filled(times, values, layout.interpolate)

    since = -np.inf if layout.since is None else layout.since
    until = np.inf if layout.until is None else layout.until
    inside = (since <= times) & (times <= until)
    blank = np.asfortranarray(np.isnan(states))  # which makes the next line several times faster
    known = inside & ~blank.all(axis=1)
    # Between two measurements, a row without one still tells what the inputs did.
    between = np.maximum.accumulate(known) & np.maximum.accumulate(known[::-1])[::-1]
    kept = between if inputs else known
    changes[_OUTSIDE] += int((~inside).sum())
    changes[_UNMEASURED] += int((inside & ~kept).sum())
    changes[_GAPS] += int(np.count_nonzero(blank & kept[:, None]))
    rows = slice(None) if kept.all() else kept
    return Experiment(raw.name, times[rows], states[rows], driving[rows])


def describe(changes: Changes) -> list[str]:
    return [note.format(counted(count, noun)) for (note, noun), count in changes.items() if count]


def _filled(times: Array, values: Array, interpolate: bool) -> Array:
    known = ~np.isnan(values)
    filled: Array = np.take(values[known], np.cumsum(known) - 1, mode="clip")
    return np.interp(times, times[known], values[known]) if interpolate else filled
