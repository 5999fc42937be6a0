"""A PEtab problem's measurements as the experiments of a data set, which reports draw."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.petab.problem import Problem

# A steady state is drawn after this many times the last finite time.
LATE = 30.0


@dataclass
class Group:
    """`rows` of the measurements, whose observables' placeholders have one value each."""

    before: str
    condition: str
    overrides: dict[str, str] = field(default_factory=dict)
    rows: list[int] = field(default_factory=list)


def groups(problem: Problem) -> dict[str, Group]:
    """By name. A condition has several if it was measured with other scales or offsets."""
    found: dict[tuple[str, str], list[Group]] = {}
    for row, m in enumerate(problem.measurements):
        own = found.setdefault((m.before, m.condition), [])
        fitting = (x for x in own if x.overrides | m.overrides == m.overrides | x.overrides)
        if (group := next(fitting, None)) is None:
            own.append(group := Group(m.before, m.condition))
        group.overrides |= m.overrides
        group.rows.append(row)
    uses = Counter(condition for _, condition in found)
    return {
        condition + f" after {before}" * (uses[condition] > 1) + f" ({k})" * (len(own) > 1): group
        for (before, condition), own in found.items()
        for k, group in enumerate(own, 1)
    }


def dataset(problem: Problem) -> Dataset:
    """With a row for each measurement."""
    names, late, experiments = list(problem.observables), LATE * problem.span, []
    for name, group in groups(problem).items():
        own = [problem.measurements[row] for row in group.rows]
        times = np.array([late if m.time is None else m.time for m in own])
        table = np.full((len(own), len(names)), np.nan)
        table[range(len(own)), [names.index(m.observable) for m in own]] = [m.value for m in own]
        lines = np.array(group.rows) + 2
        experiment = Experiment(name, times, table, table[:, :0], lines=lines)
        experiments.append(experiment.part(np.argsort(times, kind="stable")))
    steady = any(m.time is None for m in problem.measurements)
    return Dataset(
        Variable("t", "time"),
        tuple(Variable(name, x.column) for name, x in problem.observables.items()),
        (),
        tuple(experiments),
        name=problem.name,
        notes=(f"Steady states are fitted as such, and drawn at t = {late:g}.",) * steady,
    )
