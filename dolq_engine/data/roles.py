"""Which columns are states and which are inputs."""

from collections.abc import Collection

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.data.groups import is_id
from dolq_engine.data.layout import Mentions
from dolq_engine.data.names import (
    find,
    hints_at_time,
    identifier,
    identifiers,
    is_time,
    is_unnamed,
    listed,
)
from dolq_engine.data.rates import find_rates
from dolq_engine.data.table import Table
from dolq_engine.data.timeline import is_index
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME

# One time in two units correlates this well, even when rounded.
_SAME_TIME = 0.9999

# A column, and the name that the user gave it, if any.
Choice = tuple[str, str | None]
# The columns of each variable, by its name.
Role = dict[str, list[str]]


def choose(flag: str, columns: list[str]) -> Choice:
    """Read `COLUMN` or `NAME=COLUMN`."""
    name, equals, column = flag.partition("=")
    if flag in columns or not equals or not name.strip():
        return find(flag, columns), None
    return find(column.strip(), columns), identifier(name.strip())


def name_variables(
    states: list[Choice], inputs: list[Choice], taken: Collection[str] = ()
) -> list[Role]:
    """The states and the inputs by name. Columns under one name are experiments side by side."""
    bare = [column for column, name in states if name is None and is_unnamed(column)]
    numbered = {column: f"x{n}" for n, column in enumerate(bare)}
    states = [(column, name or numbered.get(column)) for column, name in states]
    choices = [*states, *inputs]
    given = {*taken, *(name for _, name in choices if name)}
    names = identifiers([column for column, name in choices if name is None], given)
    roles: list[Role] = [{}, {}]
    for role, chosen in zip(roles, (states, inputs), strict=True):
        for column, name in dict.fromkeys(chosen):
            role.setdefault(name or names[column], []).append(column)
    if both := roles[0].keys() & roles[1].keys():
        raise InputError(f"{listed(both)} cannot be both a --state and an --input. Choose one.")
    return roles


def mentioned(table: Table, flagged: Role, others: list[str], mentions: Mentions) -> list[Role]:
    """The states, inputs and doses of a model, among the `flagged` and the `others` columns."""

    def has_name(column: str) -> bool:
        return not is_unnamed(column) or (
            table.varies(column) and not table.is_label(column) and not is_index(table, column)
        )

    unflagged, _ = name_variables([(c, None) for c in others if has_name(c)], [], flagged)
    offered = flagged | {name: c for name, c in unflagged.items() if name not in flagged}
    return [
        {name: offered.pop(name) for name in list(offered) if name in names}
        for names in (mentions.measured, mentions.driving, mentions.dosing)
    ]


def measurements(table: Table, free: list[str], time: str, runs: list[Indices]) -> list[str]:
    """The `free` columns that could be states. The notes say why each other one is not."""
    frame = table.frame

    def is_condition(column: str) -> bool:
        return not any(_varies(table.numbers(column)[rows]) for rows in runs)

    constant = "To use one, give --input or --state."
    reasons = [
        (lambda c: frame[c].isna().all() and is_unnamed(c), "", ""),
        (lambda c: frame[c].isna().all(), "as empty", ""),
        (lambda c: _is_other_time(table, c, time), "as other times", ""),
        (lambda c: is_id(table, c) or is_index(table, c), "as row numbers or ids", ""),
        (table.is_label, "as text", ""),
        (lambda c: not _varies(table.numbers(c)), "as constant", constant),
        (is_condition, "as constant within each experiment", constant),
    ]
    for test, reason, advice in reasons:
        unfit = dict.fromkeys(filter(test, free))
        table.leave_out(list(unfit) if reason else [], reason, advice)
        free = [column for column in free if column not in unfit]
    longest = max(runs, key=len)
    rates = find_rates(table.numbers(time)[longest], {c: table.numbers(c)[longest] for c in free})
    table.leave_out(rates, "as rates of other columns", "To use one, give --state.")
    return [column for column in free if column not in rates]


def _is_other_time(table: Table, column: str, time: str) -> bool:
    """Whether a column tells the same time in another way."""
    if table.is_dated(column) or table.is_label(column) or not hints_at_time(column):
        return table.is_dated(column)
    if not table.varies(column):
        return False
    if _agree(table.numbers(time), table.numbers(column)):
        return True
    if is_time(column) and column != TIME:
        raise InputError(
            f"{table.name} has other times in {column!r}, and some columns may belong to those. "
            f"Choose the columns that go with {time!r} by --state."
        )
    return False


def _agree(times: Array, others: Array) -> bool:
    known = ~np.isnan(others)
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(times[known], others[known])[0, 1] > _SAME_TIME)


def _varies(values: Array) -> bool:
    return bool(np.fmax.reduce(values) > np.fmin.reduce(values))
