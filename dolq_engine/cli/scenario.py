"""The starts, inputs and times that the flags of `simulate` describe."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.layout import Layout
from dolq_engine.errors import InputError
from dolq_engine.run.config import pairs
from dolq_engine.run.result import Result

SMOOTH_POINTS = 501


def numbers(texts: Iterable[str], flag: str) -> dict[str, float]:
    values = {}
    for name, text in pairs(texts, flag):
        try:
            values[name] = float(text)
        except ValueError:
            raise InputError(f"{flag} {name} needs a number, but got {text!r}.") from None
    return values


def schedule(
    result: Result,
    experiment: str | None,
    file: Path | None,
    until: float | None,
    points: int | None,
) -> tuple[Array | None, dict[str, Array]]:
    """The times to simulate at, if not the experiment's own, and the inputs that `file` gives."""
    if file and (until is not None or points):
        raise InputError("--inputs brings its own times. Leave out --until and --points.")
    if file:
        return _read_inputs(result, file)
    if until is None and points is None:
        return None, {}
    scenario = result.scenario(experiment)
    first, last = scenario.origin, scenario.experiment.times[-1] if until is None else until
    if not first < last < np.inf:
        raise InputError(f"--until {last:g} must lie after the first time, {first:g}.")
    return np.linspace(first, last, points or SMOOTH_POINTS), {}


def ahead(result: Result, experiment: str | None, until: float | None, points: int) -> Array:
    """The times of a forecast."""
    times = result.scenario(experiment).ahead(points, until)
    if not times[0] < times[-1] < np.inf:
        raise InputError(f"--until {until:g} must lie after the last measurement, {times[0]:g}.")
    return times


def _read_inputs(result: Result, file: Path) -> tuple[Array, dict[str, Array]]:
    from dolq_engine.data.schedule import read_schedule

    if not result.data.inputs:
        raise InputError("These equations have no inputs. Leave out --inputs.")
    own = {key: value for key, value in result.run.settings.items() if key in Layout.model_fields}
    timing = result.answer.timing
    held = all(course == "held" for course in timing.inputs.values())
    return read_schedule(
        file, Layout(**own), replace(timing.clocked(result.data), hold_inputs=held)
    )
