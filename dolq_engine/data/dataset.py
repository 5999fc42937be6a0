"""Measurements as the engine sees them, whatever file they came from."""

from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array


@dataclass(frozen=True)
class Variable:
    """`name` stands in equations; `column` is what the user called it.

    A name is an identifier that is no keyword or function and does not start with `_`.
    """

    name: str
    column: str = ""
    unit: str = ""
    description: str = ""


@dataclass(frozen=True, eq=False)
class Experiment:
    """One trajectory.

    `times` rise strictly. `states` has a row for each time and a column for each state, with NaN
    where nothing was measured. `inputs` has a column for each input and no NaN.
    """

    name: str
    times: Array
    states: Array
    inputs: Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """Experiments on one system. Time is always named `t`.

    Inputs are held from one row to the next if `hold_inputs`, else interpolated linearly.
    `notes` tell the user what reading did: rows left out, columns ignored, replicates averaged.
    """

    time: Variable
    states: tuple[Variable, ...]
    inputs: tuple[Variable, ...]
    experiments: tuple[Experiment, ...]
    name: str = ""
    description: str = ""
    hold_inputs: bool = True
    notes: tuple[str, ...] = ()

    @property
    def state_names(self) -> tuple[str, ...]:
        return tuple(state.name for state in self.states)

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.inputs)

    @property
    def variables(self) -> tuple[str, ...]:
        """Every name that a term may use: time, the states, the inputs."""
        return (self.time.name, *self.state_names, *self.input_names)

    def columns(self) -> dict[str, Array]:
        """Each variable's values, over all experiments."""
        table = np.vstack(
            [np.column_stack([e.times, e.states, e.inputs]) for e in self.experiments]
        )
        return dict(zip(self.variables, table.T, strict=True))
