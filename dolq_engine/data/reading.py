"""Read measurements: sources become one table, its columns get roles, its rows experiments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.data.changes import Log, ranges
from dolq_engine.data.dataset import Change, Dataset, Experiment, Variable
from dolq_engine.data.experiments import tidy
from dolq_engine.data.joining import join
from dolq_engine.data.layout import Layout, Mentions
from dolq_engine.data.limits import MIN_ROWS, TOO_MANY_STATES, check_limit
from dolq_engine.data.matching import layout_like, match_units, respelled
from dolq_engine.data.names import counted, find, identifiers, listed, lookup
from dolq_engine.data.plan import Plan, make_plan
from dolq_engine.data.precision import restore_labels, take_sds
from dolq_engine.data.roles import Role
from dolq_engine.data.side_by_side import stack_runs
from dolq_engine.data.sources import Source, is_bare_pair, load, with_names
from dolq_engine.data.table import MARKS, SOURCE, Table
from dolq_engine.data.traits import traits
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME


def read(
    sources: Sequence[Source],
    layout: Layout,
    description: str = "",
    mentions: Mentions | None = None,
) -> list[Dataset]:
    """One dataset, or under `layout.each` one for each problem.

    A source is a path, a DataFrame or a pair `(times, states)`. With `mentions`, the user's model
    says which columns are used, and for what.
    """
    table = _table(sources, layout, mentions)
    return _datasets(table, make_plan(table, layout, mentions), layout, description)


def read_like(sources: Sequence[Source], layout: Layout, like: Dataset) -> Dataset:
    """Read further data on the variables of `like`, in its order, its units and on its clock.

    An array without names has a column for each state, then for each input and each dose.
    """
    names = (like.state_names, like.input_names, like.dose_names)
    if all(map(is_bare_pair, sources)):
        sources = [with_names(s, [name for role in names for name in role]) for s in sources]
        flags = [tuple(f"{name}={name}" for name in role) for role in names]
        layout = Layout(state=flags[0], input=flags[1] + flags[2], interpolate=not like.hold_inputs)
    mentions, own = Mentions(*map(frozenset, names)), layout_like(like, layout)
    table = _table(sources, own, mentions)
    own = respelled(own, table)
    plan = make_plan(table, own, mentions, like.origin)
    match_units(table, plan.time, plan.columns, like, layout)
    [dataset] = _datasets(table, plan, own, like.description)
    return replace(
        dataset, time=like.time, states=like.states, inputs=like.inputs, doses=like.doses
    )


def _table(sources: Sequence[Source], layout: Layout, mentions: Mentions | None) -> Table:
    if not sources:
        raise InputError("No data were given. Give a path, a DataFrame or (times, states).")
    names = [f"data {n + 1}" for n in range(len(sources))] if len(sources) > 1 else ["data"]
    tables = [load(source, layout, name) for source, name in zip(sources, names, strict=True)]
    flags = (layout.time or "", *layout.state, *layout.input, *layout.ignore)
    wanted = {flag.partition("=")[2] or flag for flag in flags if flag}
    for table in tables:
        stack_runs(table, wanted | (mentions.measured if mentions else set()))
    table = join(tables, layout, chosen=bool(layout.state or mentions))
    restore_labels(table, layout)
    take_sds(table, layout)
    return table


def _datasets(table: Table, plan: Plan, layout: Layout, description: str) -> list[Dataset]:
    variables = _variables(table, plan, layout)
    problems = _split(plan) if layout.each else {listed(table.sources, 3): plan}
    datasets = [
        replace(_dataset(table, part, variables, layout), name=name, description=description)
        for name, part in problems.items()
    ]
    faults = {dataset.name: fault for dataset in datasets if (fault := _fault(dataset))}
    if len(faults) == len(datasets):
        first = datasets[0]
        raise InputError(f"{first.name} {faults[first.name]}. {' '.join(first.notes)}".strip())
    note = (f"Left out for too few measurements: {listed(faults)}.",) if faults else ()
    lost = tuple(
        Change(
            f"Left out {name}, for too few measurements", _file(table, rows), _lines(table, rows)
        )
        for name in faults
        for rows in problems[name].runs.values()
    )
    return [
        replace(dataset, notes=dataset.notes + note, changes=dataset.changes + lost)
        for dataset in datasets
        if dataset.name not in faults
    ]


def _file(table: Table, rows: Indices) -> str:
    return table.files[int(table.frame[SOURCE].iloc[rows[0]])]


def _lines(table: Table, rows: Indices) -> str:
    return ranges(table.frame.index.to_numpy()[rows])


def _variables(table: Table, plan: Plan, layout: Layout) -> dict[str, Variable]:
    variables = {TIME: Variable(TIME, plan.time.column, plan.time.unit)}
    for name, columns in plan.columns.items():
        variables[name] = Variable(name, ", ".join(columns), table.unit(columns[0]))
    known = {v.column: name for name, v in variables.items()} | {name: name for name in variables}
    for key, about in layout.variables.items():
        if key not in known and key in identifiers(table.columns).values():
            continue  # a column that is not used
        name = known[key] if key in known else known[find(key, known, "variable")]
        unit = about.unit or variables[name].unit
        variables[name] = replace(variables[name], unit=unit, description=about.description)
    return variables


def _split(plan: Plan) -> dict[str, Plan]:
    """A problem for each group or experiment or, if there is only one, for each column."""
    if len(plan.problems) > 1:
        return {
            name: replace(plan, runs={run: plan.runs[run] for run in runs})
            for name, runs in plan.problems.items()
        }
    width = _width(plan)
    if width == 1:
        return {c[0]: replace(plan, states={name: c}) for name, c in plan.states.items()}
    return {_title(side := _side(plan, n)): side for n in range(width)}


def _width(plan: Plan) -> int:
    """How many experiments stand side by side."""
    counts = {name: len(columns) for name, columns in plan.columns.items()}
    if len(set(counts.values()) - {1}) > 1:
        given = listed(f"{name} has {count}" for name, count in counts.items())
        raise InputError(f"Give each variable one column, or one for each experiment: {given}.")
    return max(counts.values())


def _side(plan: Plan, position: int) -> Plan:
    states, inputs, doses = (
        {name: [columns[position % len(columns)]] for name, columns in role.items()}
        for role in (plan.states, plan.inputs, plan.doses)
    )
    return replace(plan, states=states, inputs=inputs, doses=doses)


def _title(side: Plan) -> str:
    return ", ".join(columns[0] for columns in side.columns.values())


def _dataset(table: Table, plan: Plan, variables: dict[str, Variable], layout: Layout) -> Dataset:
    check_limit(table.name, len(plan.states), "states", TOO_MANY_STATES)
    log = Log()
    experiments, raws = [], list(_raw(table, plan))
    unwanted = {plan.time.column, *(lookup(x, table.columns) or "" for x in layout.ignore)}
    unwanted.update(column for columns in plan.states.values() for column in columns)
    described = traits(table, [rows for _, rows in raws], unwanted)
    for (raw, rows), own in zip(raws, described, strict=True):
        shared = None if plan.shared is None else plan.shared[rows]
        if tidied := tidy(
            raw, shared, [*plan.states], [*plan.inputs], layout, log, _file(table, rows)
        ):
            experiments.append(replace(tidied, traits=own))
    notes = [*table.notes, *log.notes()]
    if gaps := sum(int(np.isnan(experiment.states).sum()) for experiment in experiments):
        notes.append(f"The states have {counted(gaps, 'missing value')}, which the fit skips.")
    if limits := sum(int(np.isfinite(experiment.censored).sum()) for experiment in experiments):
        notes.append(f"Read {counted(limits, 'value')} as censored: only a limit is known.")
    return Dataset(
        variables[TIME],
        tuple(variables[name] for name in plan.states),
        tuple(variables[name] for name in plan.inputs),
        tuple(experiments),
        hold_inputs=not layout.interpolate,
        notes=tuple(notes),
        doses=tuple(variables[name] for name in plan.doses),
        origin=plan.time.origin,
        changes=(*table.changes, *log.changes()),
    )


def _raw(table: Table, plan: Plan) -> Iterator[tuple[Experiment, Indices]]:
    """Each experiment as it stands in the table, with its rows there."""

    def cells(role: Role, rows: Indices, read: Callable[[str], Array] = table.exact) -> Array:
        columns = [read(columns[0])[rows] for columns in role.values()]
        return np.column_stack(columns) if columns else np.empty((len(rows), 0))

    def marked(mark: str, role: Role, rows: Indices) -> Array:
        """Every experiment has a kind of mark if any has it."""
        if not any(mark in table.marks(c) for columns in plan.states.values() for c in columns):
            return np.empty((len(rows), 0))
        names = [mark + columns[0] for columns in role.values()]
        return np.asarray(table.frame.iloc[rows].reindex(columns=names), dtype=float)

    width = _width(plan)
    times, lines = table.exact(plan.time.column), table.frame.index.to_numpy()
    for name, rows in plan.runs.items():
        for side in (_side(plan, position) for position in range(width)):
            title = name if width == 1 else f"{name}: {_title(side)}"
            states = cells(side.states, rows, table.numbers)
            inputs, doses = (cells(role, rows) for role in (side.inputs, side.doses))
            sds, censored = (marked(mark, side.states, rows) for mark in MARKS)
            own = times[rows], states, inputs, doses, lines[rows], sds, censored
            yield Experiment(title, *own), rows


def _fault(dataset: Dataset) -> str | None:
    """Why nothing can be learned from the dataset."""
    rows = sum(1 + np.count_nonzero(np.diff(e.times)) for e in dataset.experiments)
    if rows < MIN_ROWS:
        return f"has {counted(int(rows), 'usable time')}, and at least {MIN_ROWS} are needed"
    measured = np.sum(
        [[np.count_nonzero(~np.isnan(x)) for x in e.states.T] for e in dataset.experiments], axis=0
    )
    if np.min(measured) < 2:
        column = dataset.states[int(np.argmin(measured))].column
        return f"has fewer than two values of {column}; choose other columns with --state"
    return None
