"""Read measurements: sources become one table, its columns get roles, its rows experiments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.data.experiments import Changes, describe, tidy
from dolq_engine.data.layout import About, Layout
from dolq_engine.data.limits import MIN_ROWS, check_limit
from dolq_engine.data.names import counted, find, listed, split_unit
from dolq_engine.data.plan import Plan, make_plan
from dolq_engine.data.reshaping import join
from dolq_engine.data.sources import Source, is_bare_pair, load, with_names
from dolq_engine.data.table import Table
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME


def read(sources: Sequence[Source], layout: Layout, description: str = "") -> list[Dataset]:
    """One dataset, or under `layout.each` one for each problem.

    A source is a path, a DataFrame or a pair `(times, states)`.
    """
    if not sources:
        raise InputError("No data were given. Give a path, a DataFrame or (times, states).")
    names = [f"data {n + 1}" for n in range(len(sources))] if len(sources) > 1 else ["data"]
    table = join([load(s, layout, name) for s, name in zip(sources, names, strict=True)], layout)
    plan = make_plan(table, layout)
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
    return [replace(d, notes=d.notes + note) for d in datasets if d.name not in faults]


def read_like(sources: Sequence[Source], layout: Layout, like: Dataset) -> Dataset:
    """Read further data on the variables of `like`, in its order and its unit of time.

    An array without names has a column for each state, then one for each input.
    """
    if all(map(is_bare_pair, sources)):
        names = like.variables[1:]
        layout = Layout(
            state=like.state_names, input=like.input_names, interpolate=not like.hold_inputs
        )
        [dataset] = read([with_names(s, names) for s in sources], layout, like.description)
        return replace(dataset, time=like.time, states=like.states, inputs=like.inputs)

    def flags(variables: Sequence[Variable], given: Sequence[str]) -> tuple[str, ...]:
        named = [[flag for flag in given if flag.startswith(f"{v.name}=")] for v in variables]
        same = [[f"{v.name}={v.column or v.name}"] for v in variables]
        return tuple(flag for own, other in zip(named, same, strict=True) for flag in own or other)

    changed = {
        "state": flags(like.states, layout.state),
        "input": flags(like.inputs, layout.input),
        "variables": {TIME: About(unit=like.time.unit)},
        **{"each": False, "since": None, "until": None, "ignore": ()},
    }
    [dataset] = read(sources, layout.model_copy(update=changed), like.description)
    units = {split_unit(data.time.column)[1] for data in (like, dataset)} - {""}
    if len(units) > 1:
        raise InputError(f"The times are in different units, {listed(units)}. Convert one table.")
    return replace(dataset, states=like.states, inputs=like.inputs)


def _variables(table: Table, plan: Plan, layout: Layout) -> dict[str, Variable]:
    variables = {TIME: Variable(TIME, plan.time.column, plan.time.unit)}
    for name, columns in (plan.states | plan.inputs).items():
        variables[name] = Variable(name, ", ".join(columns), table.unit(columns[0]))
    known = {v.column: name for name, v in variables.items()} | {name: name for name in variables}
    for key, about in layout.variables.items():
        name = known[key] if key in known else known[find(key, known, "variable")]
        unit = about.unit or variables[name].unit
        variables[name] = replace(variables[name], unit=unit, description=about.description)
    return variables


def _split(plan: Plan) -> dict[str, Plan]:
    """A problem for each experiment or, if there is only one, for each column."""
    if len(plan.runs) > 1:
        return {name: replace(plan, runs={name: rows}) for name, rows in plan.runs.items()}
    width = _width(plan)
    if width == 1:
        return {c[0]: replace(plan, states={name: c}) for name, c in plan.states.items()}
    return {_title(side := _side(plan, n)): side for n in range(width)}


def _width(plan: Plan) -> int:
    """How many experiments stand side by side."""
    counts = {name: len(columns) for name, columns in (plan.states | plan.inputs).items()}
    if len(set(counts.values()) - {1}) > 1:
        given = listed(f"{name} has {count}" for name, count in counts.items())
        raise InputError(f"Give each variable one column, or one for each experiment: {given}.")
    return max(counts.values())


def _side(plan: Plan, position: int) -> Plan:
    states, inputs = (
        {name: [columns[position % len(columns)]] for name, columns in role.items()}
        for role in (plan.states, plan.inputs)
    )
    return replace(plan, states=states, inputs=inputs)


def _title(side: Plan) -> str:
    return ", ".join(columns[0] for columns in (side.states | side.inputs).values())


def _dataset(table: Table, plan: Plan, variables: dict[str, Variable], layout: Layout) -> Dataset:
    advice = "Choose with --state, or give --each if each column is an experiment of its own."
    check_limit(table.name, len(plan.states), "states", advice)
    changes = Changes()
    experiments = [tidy(raw, list(plan.inputs), layout, changes) for raw in _raw(table, plan)]
    short = [experiment.name for experiment in experiments if len(experiment.times) < 2]
    notes = [*table.notes, *describe(changes)]
    if short and len(experiments) > 1:
        notes.append(f"Left out for having fewer than two times: {listed(short)}.")
    return Dataset(
        variables[TIME],
        tuple(variables[name] for name in plan.states),
        tuple(variables[name] for name in plan.inputs),
        tuple(experiment for experiment in experiments if len(experiment.times) >= 2),
        hold_inputs=not layout.interpolate,
        notes=tuple(notes),
    )


def _raw(table: Table, plan: Plan) -> Iterator[Experiment]:
    def cells(role: dict[str, list[str]], rows: Indices) -> Array:
        columns = [table.numbers(columns[0])[rows] for columns in role.values()]
        return np.column_stack(columns) if columns else np.empty((len(rows), 0))

    width = _width(plan)
    times = table.numbers(plan.time.column)
    for name, rows in plan.runs.items():
        for side in (_side(plan, position) for position in range(width)):
            title = name if width == 1 else f"{name}: {_title(side)}"
            yield Experiment(title, times[rows], cells(side.states, rows), cells(side.inputs, rows))


def _fault(dataset: Dataset) -> str | None:
    """Why nothing can be learned from the dataset."""
    rows = sum(len(experiment.times) for experiment in dataset.experiments)
    if rows < MIN_ROWS:
        return f"has {counted(rows, 'usable time')}, and at least {MIN_ROWS} are needed"
    measured = np.sum(
        [[np.count_nonzero(~np.isnan(x)) for x in e.states.T] for e in dataset.experiments], axis=0
    )
    if np.min(measured) < 2:
        column = dataset.states[int(np.argmin(measured))].column
        return f"has fewer than two values of {column}; choose other columns with --state"
    return None
