"""What drives a model through one experiment, and how the experiment's table is read for that."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset, Experiment
from dolq_engine.model.functions import TIME, Values
from dolq_engine.model.model import Model
from dolq_engine.simulation.signals import Interpolation, Signal


class Timing(BaseModel):
    """What a table leaves open: each input's course between rows, and where time counts from.

    With `own_clocks`, `t` is the time since each experiment's first row.
    """

    model_config = ConfigDict(frozen=True)

    inputs: dict[str, Interpolation] = {}
    own_clocks: bool = False

    def clocked(self, data: Dataset) -> Dataset:
        """The data with the times that the model's `t` stands for."""
        if not self.own_clocks:
            return data
        experiments = tuple(replace(e, times=e.times - e.times[0]) for e in data.experiments)
        return replace(data, experiments=experiments, origin="")


@dataclass(frozen=True, eq=False)
class Course:
    """`doses` has each dose column's values at the `dose_times`, with NaN where it is blank."""

    inputs: Mapping[str, Signal] = field(default_factory=dict)
    dose_times: Array = field(default_factory=lambda: np.empty(0))
    doses: Mapping[str, Array] = field(default_factory=dict)

    @staticmethod
    def of(data: Dataset, experiment: Experiment, timing: Timing) -> Course:
        times, dosed = experiment.times, np.isfinite(experiment.doses).any(1)
        inputs = {
            name: Signal.of(times, column, timing.inputs.get(name, "held"))
            for name, column in zip(data.input_names, experiment.inputs.T, strict=True)
        }
        doses = dict(zip(data.dose_names, experiment.doses[dosed].T, strict=True))
        return Course(inputs, times[dosed], doses)

    @property
    def first_doses(self) -> dict[str, float]:
        """The first number in each dose column, or 0."""
        return {name: np.append(x[np.isfinite(x)], 0)[0] for name, x in self.doses.items()}

    def at(self, times: Array) -> dict[str, Array]:
        """The time and each input."""
        return {TIME: times, **{name: signal.at(times) for name, signal in self.inputs.items()}}

    def signals(
        self, model: Model, values: Values, past: Mapping[str, Signal]
    ) -> dict[str, Signal]:
        """The inputs and delayed variables that the model uses. `past` has the delayed states."""
        sources = {**self.inputs, **past}
        delayed = {
            delay.name: sources[delay.source].delayed(float(delay.lag.evaluate({}, values)))
            for delay in model.delays
        }
        laws = (process.law for process in model.processes)
        used = set[str]().union(*(law.shape.variables for law in laws))
        return {name: signal for name, signal in self.inputs.items() if name in used} | delayed


def jumped(model: Model, states: Array, point: Values, values: Values) -> Array:
    """The `states` (last axis) after the jumps whose doses have a number at `point`."""
    point = {**point, **dict(zip(model.states, np.moveaxis(states, -1, 0), strict=True))}
    after = states.copy()
    for jump in model.jumps:
        given = np.isfinite(sum(point[name] for name in jump.doses))
        amount = jump.amount.evaluate(point, values)
        after[..., model.states.index(jump.state)] += np.where(given, amount, 0)
    return after
