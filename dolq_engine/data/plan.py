"""The role of every column, from the user's flags and from the table itself."""

from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Indices
from dolq_engine.data.groups import find_groups, is_id
from dolq_engine.data.layout import Layout, Mentions
from dolq_engine.data.limits import MIN_ROWS, check_limit
from dolq_engine.data.names import counted, find, identifiers, is_time, listed
from dolq_engine.data.reshaping import keep_where, shared_rows, spread
from dolq_engine.data.roles import Role, choose, measurements, mentioned, name_variables
from dolq_engine.data.side_by_side import check_one_system
from dolq_engine.data.switching import find_settings
from dolq_engine.data.table import SOURCE, Table, label
from dolq_engine.data.timeline import Timeline, count_time, find_timeline, is_index
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME


@dataclass(frozen=True)
class Plan:
    """The columns of each state, input and dose, and the rows of each experiment, by name.

    `problems` has the experiments that stay together under --each. In a long layout, rows with
    one number in `shared` make up one row.
    """

    time: Timeline
    states: Role
    inputs: Role
    doses: Role
    runs: dict[str, Indices]
    problems: dict[str, list[str]]
    shared: Indices | None

    @property
    def columns(self) -> Role:
        return self.states | self.inputs | self.doses


def make_plan(table: Table, layout: Layout, mentions: Mentions | None, origin: str = "") -> Plan:
    """Settle the roles. The table is cut and reshaped to suit, and its notes say how."""
    keep_where(table, layout)
    _check_rows(table)
    given = list(dict.fromkeys(find(column, table.columns) for column in layout.group))
    names = [find(layout.names, table.columns)] if layout.names else []
    # In a long layout the other flags may name variables that are not columns yet.
    flags = () if names else (*layout.state, *layout.ignore)
    flags += () if mentions else layout.dose
    claimed = {*given, *names, *layout.ignore, *(choose(flag, table.columns)[0] for flag in flags)}
    measured, acting = _named_in(table, mentions)
    taken = claimed | {c for c in measured | acting if not (is_time(c) or table.is_dated(c))}
    time = find_timeline(table, layout, [c for c in table.columns if c not in taken])
    _check_rows(table)
    _check_apart(time, [*given, *names, *measured, *acting])

    free = [c for c in table.columns if c not in {*claimed, *measured, *time.used}]
    values = _value_column(table, layout, free, acting)
    groups = find_groups(table, time.column, given, names, [c for c in free if c != values])
    free = [c for c in table.columns if c not in {*claimed, *time.used, *groups, values}]
    long = spread(table, names[0], values) if values else []
    runs = _runs(table, groups)
    unit = layout.variables[TIME].unit if TIME in layout.variables else ""
    time = count_time(table, time, runs.values(), unit, origin)

    roles = _roles(table, layout, mentions, time, runs, long or free, [*free, *long], groups)
    problems: dict[str, list[str]] = {}
    for name, rows in runs.items():
        problems.setdefault(_title(table, given, rows[0]) if given else name, []).append(name)
    states, inputs, doses = roles
    _check_doses(table, states, doses, runs)
    shared = None
    if long:
        wide = [c for role in roles for columns in role.values() for c in columns if c not in long]
        dosing = [column for columns in doses.values() for column in columns]
        shared = shared_rows(table, [SOURCE, *groups, time.column], long, wide, dosing)
    return Plan(time, states, inputs, doses, runs, problems, shared)


def _named_in(table: Table, mentions: Mentions | None) -> tuple[set[str], set[str]]:
    """The columns that a model measures, and those that act on it."""
    if mentions is None:
        return set(), set()
    names = identifiers(table.columns)
    measured, acting = (
        {column for column, name in names.items() if name in some}
        for some in (mentions.measured, mentions.driving | mentions.dosing)
    )
    return measured, acting


def _roles(
    table: Table,
    layout: Layout,
    mentions: Mentions | None,
    time: Timeline,
    runs: dict[str, Indices],
    candidates: list[str],
    free: list[str],
    groups: list[str],
) -> list[Role]:
    """The states, inputs and doses. States are inferred among `candidates`, some of the `free`."""
    states = [choose(flag, table.columns) for flag in layout.state]
    inputs = [choose(flag, table.columns) for flag in layout.input]
    doses = [] if mentions else [choose(flag, table.columns) for flag in layout.dose]
    chosen = dict.fromkeys(column for column, _ in (*states, *inputs, *doses))
    _check_apart(time, list(chosen))
    settled = {*chosen, *(find(flag, table.columns) for flag in layout.ignore)}
    free = [c for c in free if c not in settled]
    if mentions:
        first, second = name_variables(states, inputs)
        others = [*free, *(c for c in groups if c not in settled)]
        roles = mentioned(table, first | second, others, mentions)
        if roles[0]:
            used = {column for role in roles for columns in role.values() for column in columns}
            rest = [c for c in (*chosen, *free) if c not in used and table.frame[c].count()]
            table.leave_out(rest, "as not in the model")
            return roles
    if not states:
        candidates = [c for c in candidates if c not in settled]
        free = [c for c in free if c not in candidates]
        found = measurements(table, candidates, time.column, list(runs.values()))
        if settings := [] if layout.each else find_settings(table, found, list(runs.values())):
            table.notes.append(f"Took {listed(settings)} for input, as it jumps between levels.")
            inputs += [(column, None) for column in settings]
            found = [column for column in found if column not in settings]
        if not layout.each:
            check_one_system(table, found)
        states = [(column, None) for column in found]
    table.leave_out([column for column in free if table.frame[column].count()], "as not chosen")
    if not states:
        raise InputError(
            f"{table.name} has no column of changing numbers to find an equation for. "
            + " ".join(table.notes)
        )
    first, second = name_variables(states, inputs)
    return [first, second, name_variables(doses, [], first | second)[0]]


def _check_rows(table: Table) -> None:
    if len(table.frame) < MIN_ROWS:
        raise InputError(
            f"{table.name} has {counted(len(table.frame), 'row')} of data, and at least "
            f"{MIN_ROWS} are needed. {' '.join(table.notes)}".strip()
        )


def _check_apart(time: Timeline, columns: list[str]) -> None:
    if time.column in columns:
        raise InputError(
            f"Column {time.column!r} is the time, so it can have no other role. "
            f"In equations, time is {TIME}."
        )


def _check_doses(table: Table, states: Role, doses: Role, runs: dict[str, Indices]) -> None:
    """Tables often repeat a subject's one dose on each of its rows, as they do its weight."""
    measured = [column for columns in states.values() for column in columns]
    for name, columns in doses.items():
        for column in columns:
            amounts = table.exact(column)
            filled = table.frame[[*measured, column]].notna().any(axis=1).to_numpy()
            series = (amounts[rows[filled[rows]]] for rows in runs.values())
            dosed = [x for x in series if len(x) > 1 and np.nan_to_num(x).any()]
            if dosed and all((x == x[0]).all() for x in dosed):
                raise InputError(
                    f"Column {column!r} of {table.name} has the same number in every row of an "
                    "experiment, which may be one dose or a dose at each row. For one dose, keep "
                    "it only in the row where it was given, or make it a start in your own model, "
                    f"as in `A(0) = {name}/V`, with no jump. For a dose at each row, leave it "
                    "blank at each experiment's last measurement, where it has no effect."
                )


def _value_column(table: Table, layout: Layout, free: list[str], acting: set[str]) -> str | None:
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
        if table.varies(column) and column not in acting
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
            carried = cells.isna() & table.frame[column].notna()
            table.record(f"Filled {column} from the row above", carried.to_numpy())
            table.notes.append(f"Carried each {column} down over the blank cells below it.")
        table.drop(table.frame[column].isna().to_numpy(), f"without a {column}")
    _check_rows(table)
    grouped = table.frame.groupby([SOURCE, *groups], sort=False)
    check_limit(table.name, grouped.ngroups, "experiments", "Check --group, or use --where.")
    runs = sorted(grouped.indices.values(), key=lambda rows: rows[0])
    return {_title(table, groups, rows[0]): rows for rows in runs}


def _title(table: Table, groups: list[str], row: int) -> str:
    parts = [f"{column}={label(table.frame[column].iloc[row])}" for column in groups]
    if len(table.sources) > 1 or not groups:
        parts.insert(0, table.sources[table.frame[SOURCE].iloc[row]])
    return ", ".join(parts)
