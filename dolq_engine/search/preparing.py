"""Which measurements are fitted, and the ways in which their table could be read."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Mask
from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import InputError
from dolq_engine.results.answer import LeftOut
from dolq_engine.simulation.course import Timing
from dolq_engine.simulation.signals import Interpolation


def without(data: Dataset, masks: Iterable[Mask]) -> Dataset:
    """The data without the measurements marked in each experiment's mask."""
    pairs = list(zip(data.experiments, masks, strict=True))
    if not any(mask.any() for _, mask in pairs):
        return data
    blanked = (replace(e, states=np.where(mask, np.nan, e.states)) for e, mask in pairs)
    return replace(data, experiments=tuple(blanked))


def positive_part(data: Dataset) -> Dataset:
    """The measurements that have a logarithm. Zeros are left out, and negative values refused."""
    for experiment in data.experiments:
        for row, column in np.argwhere(experiment.states < 0)[:1]:
            raise InputError(
                f"--noise log needs positive values, but {data.state_names[column]} is "
                f"{experiment.states[row, column]:g} on line {experiment.lines[row]}. If the "
                "values are logarithms already, use --noise equal."
            )
    return without(data, (experiment.states == 0 for experiment in data.experiments))


def left_out(before: Dataset, after: Dataset, reason: str) -> Iterator[LeftOut]:
    for old, new in zip(before.experiments, after.experiments, strict=True):
        for row, column in np.argwhere(np.isfinite(old.states) & np.isnan(new.states)).tolist():
            yield LeftOut(
                experiment=old.name,
                column=before.state_names[column],
                line=int(old.lines[row]),
                time=old.times[row],
                value=old.states[row, column],
                reason=reason,
            )


def timings(data: Dataset) -> list[Timing]:
    """The courses that the inputs could take between rows, the likeliest by their looks first."""
    if not data.hold_inputs:
        return [Timing(inputs=dict.fromkeys(data.input_names, "linear"))]
    flowing, gentle = [], []
    for k, name in enumerate(data.input_names):
        steps, bends = (
            np.abs(np.concatenate([np.diff(e.inputs[:, k], n) for e in data.experiments]))
            for n in (1, 2)
        )
        # An input that rests between its changes was switched, and did not glide.
        if ((steps[1:] > 0) & (steps[:-1] > 0)).sum() > max(np.count_nonzero(steps) / 2, 2):
            flowing.append(name)
            gentle += [name] * bool(bends.sum() < steps.sum())  # each change goes on from the last
    options: list[tuple[list[str], Interpolation]] = [(gentle, "smooth"), ([], "held")]
    options += [(names, kind) for names in (gentle, flowing) for kind in ("linear", "smooth")]
    found = (Timing(inputs=dict.fromkeys(names, kind)) for names, kind in options)
    return list({timing.model_dump_json(): timing for timing in found}.values())


def has_two_clocks(data: Dataset) -> bool:
    """Whether time could count from each experiment's start as well as from one date."""
    return bool(data.origin) and len({experiment.times[0] for experiment in data.experiments}) > 1
