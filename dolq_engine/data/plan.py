"""The role of every column, from the user's flags and from the table itself."""

from dataclasses import dataclass

from dolq_engine.arrays import Indices
from dolq_engine.data.groups import find_groups, is_id
from dolq_engine.data.layout import Layout
from dolq_engine.data.limits import MIN_ROWS, check_limit
from dolq_engine.data.names import counted, find, listed
from dolq_engine.data.reshaping import keep_where, spread
from dolq_engine.data.roles import choose, measurements, name_variables, switches
from dolq_engine.data.table import SOURCE, Table, label
from dolq_engine.data.timeline import Timeline, find_timeline, is_index
from dolq_engine.errors import InputError


@dataclass(frozen=True)
class Plan:
    """The columns of each state and input, and the rows of each experiment, by name."""

    time: Timeline
    states: dict[str, list[str]]
    inputs: dict[str, list[str]]
    runs: dict[str, Indices]


def make_plan(table: Table, layout: Layout) -> Plan:
    """Settle the roles. The table is cut and reshaped to suit, and its notes say how."""
    keep_where(table, layout)
    _check_rows(table)
    groups = list(dict.fromkeys(find(column, table.columns) for column in layout.group))
    names = [find(layout.names, table.columns)] if layout.names else []
    # In a long layout the other flags may name variables that are not columns yet.
    flags = () if names else (*layout.state, *layout.ignore)
    claimed = {*groups, *names, *layout.ignore, *(choose(flag, table.columns)[0] for flag in flags)}
    unit = layout.variables["t"].unit if "t" in layout.variables else ""
    time = find_timeline(table, layout, [c for c in table.columns if c not in claimed], unit)
    _check_rows(table)
    _check_apart(time, [*groups, *names])

    free = [column for column in table.columns if column not in {*claimed, *time.used}]
    values = _value_column(table, layout, free)
    groups = find_groups(table, time.column, groups, names, [c for c in free if c != values])
    free = [column for column in free if column not in groups]
    if values:
        extra, free = [c for c in free if c != values], spread(table, names[0], values)
    else:
        extra = []
    runs = _runs(table, groups)

    states = [choose(flag, table.columns) for flag in layout.state]
    inputs = [choose(flag, table.columns) for flag in layout.input]
    ignored = {find(flag, table.columns) for flag in layout.ignore}
    chosen = {column for column, _ in (*states, *inputs)}
    _check_apart(time, list(chosen))
    free, extra = ([c for c in some if c not in chosen | ignored] for some in (free, extra))
    if states:
        extra += free
    else:
        found = measurements(table, free, time.column, list(runs.values()))
        settings = [c for c in found if not layout.each and switches(table.numbers(c))]
        if 0 < len(settings) < len(found):
            table.notes.append(f"Took {listed(settings)} for input, as it jumps between levels.")
            inputs += [(column, None) for column in settings]
            found = [column for column in found if column not in settings]
        states = [(column, None) for column in found]
    table.leave_out([column for column in extra if table.frame[column].count()], "as not chosen")
    if not states:
        raise InputError(
            f"{table.name} has no column of changing numbers to find an equation for. "
            + " ".join(table.notes)
        )
    named_states, named_inputs = name_variables(states, inputs)
    return Plan(time, named_states, named_inputs, runs)


def _check_rows(table: Table) -> None:
    if len(table.frame) < MIN_ROWS:
        raise InputError(
            f"{table.name} has {counted(len(table.frame), 'row')} of data, and at least "
            f"{MIN_ROWS} are needed. {' '.join(table.notes)}".strip()
        )


def _check_apart(time: Timeline, columns: list[str]) -> None:
    if time.column in columns:
        raise InputError(f"Column {time.column!r} is the time, so it can have no other role.")


def _value_column(table: Table, layout: Layout, free: list[str]) -> str | None:
    if not layout.names:
        if layout.values:
            raise InputError("--values needs --names COLUMN, the column that names the variables.")
        return None
    if layout.values:
        return find(layout.values, free)
    numeric = [
        column
        for column in free
        if not (table.is_label(column) or is_id(table, column) or is_index(table, column))
        if table.varies(column)
    ]
    if len(numeric) != 1:
        raise InputError(
            f"Say which column of {table.name} holds the values with --values COLUMN. "
            f"Choices: {listed(numeric or free)}."
        )
    return numeric[0]


def _runs(table: Table, groups: list[str]) -> dict[str, Indices]:
    for column in groups:
        cells = table.frame[column]
        # Spreadsheets often label only the first row of each block.
        if cells.isna().mean() > 0.5 and cells.dropna().is_unique:
            table.frame[column] = cells.ffill()
            table.notes.append(f"Carried each {column} down over the blank cells below it.")
        table.drop(table.frame[column].isna().to_numpy(), f"without a {column}")
    _check_rows(table)
    grouped = table.frame.groupby([SOURCE, *groups], sort=False)
    check_limit(table.name, grouped.ngroups, "experiments", "Check --group, or use --where.")
    runs = {}
    for rows in sorted(grouped.indices.values(), key=lambda rows: rows[0]):
        parts = [f"{column}={label(table.frame[column].iloc[rows[0]])}" for column in groups]
        if len(table.sources) > 1 or not groups:
            parts.insert(0, table.sources[table.frame[SOURCE].iloc[rows[0]]])
        runs[", ".join(parts)] = rows
    return runs
