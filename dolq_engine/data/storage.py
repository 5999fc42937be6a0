"""A dataset as JSON, exactly: every number comes back bit for bit, and NaN is `null`."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pydantic_core

from dolq_engine.data.dataset import Change, Dataset, Experiment, Variable
from dolq_engine.errors import InputError

_MARKS = ("sds", "censored")


def to_json(dataset: Dataset) -> str:
    """Each experiment's states, inputs and doses are stored as one list for each variable."""
    experiments = [
        {
            "name": experiment.name,
            "times": experiment.times.tolist(),
            "states": experiment.states.T.tolist(),
            "inputs": experiment.inputs.T.tolist(),
            "doses": experiment.doses.T.tolist(),
            "lines": experiment.lines.tolist(),
        }
        | {name: x.T.tolist() for name in _MARKS if (x := getattr(experiment, name)).size}
        | ({"traits": experiment.traits} if experiment.traits else {})
        for experiment in dataset.experiments
    ]
    stored = {field.name: getattr(dataset, field.name) for field in fields(dataset)}
    return pydantic_core.to_json(
        stored | {"experiments": experiments}, inf_nan_mode="null"
    ).decode()


def from_json(text: str | bytes) -> Dataset:
    try:
        whole = pydantic_core.from_json(text)
        dataset = Dataset(**whole)
        return replace(
            dataset,
            time=Variable(**whole["time"]),
            states=tuple(Variable(**state) for state in whole["states"]),
            inputs=tuple(Variable(**variable) for variable in whole["inputs"]),
            experiments=tuple(_experiment(stored, dataset) for stored in whole["experiments"]),
            notes=tuple(dataset.notes),
            doses=tuple(Variable(**dose) for dose in whole.get("doses", ())),
            changes=tuple(Change(**change) for change in whole.get("changes", ())),
        )
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"The stored data are damaged: {error}.") from None


def _experiment(stored: dict[str, Any], dataset: Dataset) -> Experiment:
    times = np.array(stored["times"], dtype=float)
    states, inputs, doses, sds, censored = (
        np.array(stored.get(role, ()), dtype=float).reshape(len(names), len(times)).T.copy()
        for role, names in (
            ("states", dataset.states),
            ("inputs", dataset.inputs),
            ("doses", dataset.doses),
            *((name, dataset.states if name in stored else ()) for name in _MARKS),
        )
    )
    lines = np.array(stored.get("lines", range(1, len(times) + 1)), np.intp).reshape(len(times))
    traits = {name: float(x) for name, x in dict(stored.get("traits", {})).items()}
    return Experiment(stored["name"], times, states, inputs, doses, lines, sds, censored, traits)
