"""A table of inputs in time, to simulate a run's equations under."""

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.data.experiments import fill
from dolq_engine.data.joining import join
from dolq_engine.data.layout import Layout
from dolq_engine.data.matching import heading, layout_like, match_units, respelled
from dolq_engine.data.roles import choose
from dolq_engine.data.sources import Source, load
from dolq_engine.data.timeline import count_time, find_timeline
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME


def read_schedule(source: Source, layout: Layout, like: Dataset) -> tuple[Array, dict[str, Array]]:
    """The times, and each input of `like` at them, in its units and on its clock.

    `layout` is the one that read `like`. Two rows at one time are a step.
    """
    plain = Layout(decimal=layout.decimal, dates=layout.dates, missing=layout.missing)
    table = join([load(source, plain, "schedule")], plain, chosen=True)
    own = respelled(layout_like(like, plain), table)
    flags = own.input[: len(like.inputs)]
    columns = {v.name: choose(f, table.columns)[0] for v, f in zip(like.inputs, flags, strict=True)}
    own = own.model_copy(update={"time": layout.time and heading(table, layout.time)})
    time = find_timeline(table, own, [c for c in table.columns if c not in columns.values()])
    if table.frame.empty:
        raise InputError(f"{table.name} has no row with a time.")
    time = count_time(
        table, time, [np.arange(len(table.frame))], own.variables[TIME].unit, like.origin
    )
    match_units(table, time, {name: [column] for name, column in columns.items()}, like, layout)

    times = table.numbers(time.column)
    falls = np.flatnonzero(np.diff(times) < 0)
    if len(falls) and len(np.unique(times)) < len(times):
        raise InputError(
            f"Time goes back on line {table.frame.index[falls[0] + 1]} of {table.name}, so the "
            "order of the rows at a repeated time is unclear. Give one schedule, in order of time."
        )
    order = np.argsort(times, kind="stable")
    inputs = {}
    for name, column in columns.items():
        values = table.numbers(column)[order]
        if np.isnan(values).all():
            raise InputError(
                f"The input {name} has no value in {table.name}. Give it at least one."
            )
        inputs[name] = fill(times[order], values, not like.hold_inputs)
    return times[order], inputs
