"""A further table, matched to data that were read before: in its headings, units and clock."""

from collections.abc import Iterable, Sequence

import numpy as np

from dolq_engine.data.dataset import Dataset, Variable
from dolq_engine.data.layout import About, Layout
from dolq_engine.data.names import is_span, lookup, split_unit
from dolq_engine.data.roles import Role
from dolq_engine.data.table import Table
from dolq_engine.data.timeline import Timeline
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME


def layout_like(like: Dataset, layout: Layout) -> Layout:
    """The layout that asks for the variables of `like` and for nothing else."""

    def flags(variables: Sequence[Variable], given: Sequence[str]) -> tuple[str, ...]:
        named = [[flag for flag in given if flag.startswith(f"{v.name}=")] for v in variables]
        same = [[f"{v.name}={v.column or v.name}"] for v in variables]
        return tuple(flag for own, other in zip(named, same, strict=True) for flag in own or other)

    changed = {
        "state": flags(like.states, layout.state),
        "input": flags((*like.inputs, *like.doses), layout.input),
        "variables": {TIME: About(unit=_time_unit(like.time.column, like.time.unit))},
        **{"each": False, "since": None, "until": None, "ignore": (), "sd": ()},
    }
    return layout.model_copy(update=changed)


def respelled(layout: Layout, table: Table) -> Layout:
    """The same flags, for a table whose headings may have other units."""

    def flags(given: Iterable[str]) -> tuple[str, ...]:
        pairs = (flag.split("=", 1) for flag in given)
        return tuple(f"{name}={heading(table, column, name) or column}" for name, column in pairs)

    changed = {
        "state": flags(layout.state),
        "input": flags(layout.input),
        "time": layout.time and (heading(table, layout.time) or layout.time),
        "values": layout.values and (heading(table, layout.values) or layout.values),
    }
    return layout.model_copy(update=changed)


def heading(table: Table, column: str, *names: str) -> str | None:
    """The table's heading for `column`: the same, one with another unit, or one of the `names`."""
    found = (lookup(wanted, table.columns) for wanted in (column, split_unit(column)[0], *names))
    return next(filter(None, found), None)


def match_units(table: Table, time: Timeline, columns: Role, like: Dataset, layout: Layout) -> None:
    """Convert the time and the `columns` to the units of `like`, which `layout` read."""
    unit = _time_unit(like.time.column, like.time.unit)
    if table.is_dated(time.column) and not unit:
        raise InputError(
            f"{table.name} has dates or clock times, but the run's times are numbers without a "
            "unit. Write its times as such numbers too."
        )
    relabelled = {key for key, about in layout.variables.items() if about.unit}

    def convert(column: str, own: str, variable: Variable, to: str) -> None:
        # A unit that the user gave takes the place of the one in that heading.
        if not (column == variable.column and relabelled & {variable.name, column}):
            table.convert(column, own, to, known.get(variable.name, np.empty(0)))

    known = like.columns()
    convert(time.column, _time_unit(time.column, time.unit), like.time, unit)
    for variable in (*like.states, *like.inputs, *like.doses):
        for column in columns.get(variable.name, ()):
            convert(column, table.unit(column), variable, variable.unit)


def _time_unit(column: str, unit: str) -> str:
    """A heading such as `Minutes` is its own unit."""
    return unit or (column.lower() if len(column) > 1 and is_span(column.lower()) else "")
