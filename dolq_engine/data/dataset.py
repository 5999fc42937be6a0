"""Measurements as the engine sees them, whatever file they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dolq_engine.arrays import Array, Indices


@dataclass(frozen=True)
class Variable:
    """`name` stands in equations; `column` is what the user called it.

    A name is an identifier that is no keyword or function and does not start with `_`.
    """

    name: str
    column: str = ""
    unit: str = ""
    description: str = ""


@dataclass(frozen=True)
class Change:
    """Something that reading did to the data of one source.

    `lines` lists every line affected, as in `3, 7-12`, or is `all`.
    """

    what: str
    source: str
    lines: str


@dataclass(frozen=True, eq=False)
class Experiment:
    """One trajectory.

    `times` never fall, but repeat for replicates and where an input steps. `states` has a row for
    each time and a column for each state, with NaN where nothing was measured. `inputs` has a
    column for each input and no NaN. `doses` has a column for each dose, with NaN where none was
    given. `lines` holds each row's line in its source.

    `sds` and `censored` are shaped like `states`, or have no column. `sds` has the standard
    deviations that are known, and else NaN. `censored` is -1 where the measurement lay below the
    value given, 1 where it lay above, and else NaN. `traits` describe the whole experiment.
    """

    name: str
    times: Array
    states: Array
    inputs: Array
    doses: Array = field(default_factory=lambda: np.empty((0, 0)))
    lines: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    sds: Array = field(default_factory=lambda: np.empty((0, 0)))
    censored: Array = field(default_factory=lambda: np.empty((0, 0)))
    traits: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("doses", "sds", "censored"):
            if not getattr(self, name).shape[1]:
                object.__setattr__(self, name, np.empty((len(self.times), 0)))
        if not len(self.lines):
            object.__setattr__(self, "lines", np.arange(1, len(self.times) + 1))

    def part(self, rows: Array | slice) -> Experiment:
        arrays = {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        columns: dict[str, Any] = {name: x[rows] for name, x in arrays.items()}
        return replace(self, **columns)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Experiments on one system. Time is always named `t`.

    Inputs are held from one row to the next if `hold_inputs`, else interpolated linearly.
    `notes` tell the user in short what reading did, and `changes` list it by row. For dated data,
    `origin` is the moment of t = 0, in ISO 8601.
    """

    time: Variable
    states: tuple[Variable, ...]
    inputs: tuple[Variable, ...]
    experiments: tuple[Experiment, ...]
    name: str = ""
    description: str = ""
    hold_inputs: bool = True
    notes: tuple[str, ...] = ()
    doses: tuple[Variable, ...] = ()
    origin: str = ""
    changes: tuple[Change, ...] = ()

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        return tuple(state.name for state in self.states)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.inputs)

    @property
    def dose_names(self) -> tuple[str, ...]:
        return tuple(dose.name for dose in self.doses)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Every name that a term may use: time, the states, the inputs."""
        return (self.time.name, *self.state_names, *self.input_names)

    def columns(self) -> dict[str, Array]:
        """Each variable's values, over all experiments."""
        table = np.vstack(
            [np.column_stack([e.times, e.states, e.inputs]) for e in self.experiments]
        )
        return dict(zip(self.variables, table.T, strict=True))

    def arranged(self, states: Sequence[str]) -> Dataset:
        """With exactly these states, in this order; those that it lacks are unmeasured."""
        if tuple(states) == self.state_names:
            return self
        known = {variable.name: variable for variable in self.states}
        columns = [self.state_names.index(name) if name in known else -1 for name in states]

        def picked(cells: Array) -> Array:
            blank = np.full(len(cells), np.nan)
            return np.column_stack([cells, blank])[:, columns] if cells.shape[1] else cells

        experiments = (
            replace(e, states=picked(e.states), sds=picked(e.sds), censored=picked(e.censored))
            for e in self.experiments
        )
        variables = tuple(known.get(name, Variable(name)) for name in states)
        return replace(self, states=variables, experiments=tuple(experiments))
