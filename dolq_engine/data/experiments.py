"""The rows of one experiment, put in order. No measurement is changed or averaged."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dolq_engine.arrays import Array, Indices, Mask
from dolq_engine.data.changes import Edit, Log
from dolq_engine.data.dataset import Experiment
from dolq_engine.data.jumps import check_jumps
from dolq_engine.data.layout import Layout
from dolq_engine.errors import InputError

_SORTED = Edit("Sorted by time", "Sorted {} by time.", "experiment")
_OUTSIDE = Edit("Left out, outside --since and --until", "Left out {} outside --since and --until.")
_UNMEASURED = Edit(
    "Left out, as no state was measured", "Left out {} at which no state was measured."
)
_SHORT = Edit(
    "Left out, as the experiment has fewer than two times",
    "Left out {} for having fewer than two times.",
    "experiment",
)


def tidy(
    raw: Experiment,
    shared: Indices | None,
    states: list[str],
    inputs: list[str],
    layout: Layout,
    log: Log,
    source: str,
) -> Experiment | None:
    """Make `raw` keep the promises of an `Experiment`, unless too little of it is left.

    Rows of a long layout that have one number in `shared` become one row.
    """
    target = np.arange(len(raw.times)) if shared is None else pd.factorize(shared)[0]
    whole = raw if shared is None else _merged(raw, target)
    if (np.diff(whole.times) < 0).any():
        order = np.argsort(whole.times, kind="stable")
        place = np.argsort(order)[target]
        log.add(_SORTED, source, raw.lines[place != target], 1)
        whole, target = whole.part(order), place

    def record(edit: Edit, rows: Mask, count: int | None = None) -> None:
        log.add(edit, source, raw.lines[rows[target]], count)

    inside = _window(whole.times, layout)
    check_jumps(whole, states, inside, source)
    kept = _informative(whole, inside)
    record(_OUTSIDE, ~inside)
    record(_UNMEASURED, inside & ~kept)
    if not kept.any() or not np.ptp(whole.times[kept]):
        record(_SHORT, kept, 1)
        return None
    filled = whole.inputs.copy()
    for name, values in zip(inputs, filled.T, strict=True):
        blank = np.isnan(values)
        if blank.all():
            raise InputError(f"The input {name} has no value in {raw.name}. Give it at least one.")
        note = f"Filled {{}} of {name} from the rows around."
        edit = Edit(f"Filled the input {name} from the rows around", note, "blank cell")
        record(edit, blank & kept, int((blank & kept).sum()))
        values[blank] = fill(whole.times, values, layout.interpolate)[blank]
    whole = replace(whole, inputs=filled)
    return whole if kept.all() else whole.part(kept)


def _window(times: Array, layout: Layout) -> Mask:
    since = -np.inf if layout.since is None else layout.since
    until = np.inf if layout.until is None else layout.until
    return (since <= times) & (times <= until)


def fill(times: Array, values: Array, interpolate: bool) -> Array:
    """An input at every row. At a repeated time, a blank takes the value of the row before."""
    known = ~np.isnan(values)
    before = np.cumsum(known) - 1
    held: Array = np.take(values[known], before, mode="clip")
    if not interpolate:
        return held
    start, end = (np.take(times[known], row, mode="clip") for row in (before, before + 1))
    share = np.divide(times - start, end - start, out=np.zeros_like(times), where=end > start)
    line: Array = held + share * (np.take(values[known], before + 1, mode="clip") - held)
    return line


def _informative(experiment: Experiment, inside: Mask) -> Mask:
    """The rows that hold a measurement, or tell what acted on the system before one."""
    measured, driven, dosed = (
        inside & ~np.asfortranarray(np.isnan(cells)).all(axis=1)  # several times faster so
        for cells in (experiment.states, experiment.inputs, experiment.doses)
    )
    kept = measured | dosed
    if experiment.inputs.shape[1]:
        kept = np.maximum.accumulate(kept | driven)
    return kept & np.maximum.accumulate(measured[::-1])[::-1]


def _merged(raw: Experiment, target: Indices) -> Experiment:
    first = np.unique(target, return_index=True)[1]
    states, inputs, doses, *marks = (
        pd.DataFrame(cells).groupby(target).first().to_numpy(dtype=float)
        for cells in (raw.states, raw.inputs, raw.doses, raw.sds, raw.censored)
    )
    return Experiment(raw.name, raw.times[first], states, inputs, doses, raw.lines[first], *marks)
