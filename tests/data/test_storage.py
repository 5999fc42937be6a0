import json
from dataclasses import replace

import numpy as np
import pytest

from dolq_engine.data.dataset import Change, Dataset, Experiment, Variable
from dolq_engine.data.storage import from_json, to_json
from dolq_engine.errors import InputError


@pytest.mark.parametrize("inputs", [0, 1])
def test_a_dataset_comes_back_bit_for_bit(inputs):
    generator = np.random.default_rng(0)
    states = generator.normal(size=(500, 2)) * 10.0 ** generator.integers(-300, 300, (500, 2))
    states[3] = np.nan, -0.0
    driving, doses = generator.normal(size=(500, inputs)), states[:, :inputs].copy()
    experiment = Experiment("a", np.arange(500) / 3, states, driving, doses, np.arange(500) + 7)
    variables = (Variable("θ", 'the "angle"', "°", "a\nb"), Variable("v"))
    dataset = Dataset(
        Variable("t"), variables, (Variable("u"),) * inputs, (experiment,), "n", "d", False, ("x",)
    )
    change = Change("Sorted by time", "a.csv", "3, 7-12")
    dataset = replace(
        dataset, doses=(Variable("D"),) * inputs, origin="2024-06-01T06:00:00", changes=(change,)
    )
    text = to_json(dataset)
    assert json.loads(text)["experiments"][0]["states"][0][3] is None
    back = from_json(text)
    assert vars(replace(back, experiments=())) == vars(replace(dataset, experiments=()))
    for part in ("times", "states", "inputs", "doses", "lines"):
        stored, original = getattr(back.experiments[0], part), getattr(experiment, part)
        assert (stored.shape, stored.tobytes()) == (original.shape, original.tobytes())


def test_the_first_format_is_still_read():
    stored = {"name": "a", "times": [0, 1], "states": [[2, None]], "inputs": []}
    fields = {"time": {"name": "t"}, "states": [{"name": "x"}], "inputs": [], "notes": ["n"]}
    dataset = from_json(json.dumps(fields | {"experiments": [stored], "hold_inputs": False}))
    [experiment] = dataset.experiments
    assert (dataset.hold_inputs, dataset.notes, dataset.changes) == (False, ("n",), ())
    assert (experiment.doses.shape, experiment.lines.tolist()) == ((2, 0), [1, 2])


@pytest.mark.parametrize("text", ["", '{"time": {"na', "[]", "{}"])
def test_damage_is_reported(text):
    with pytest.raises(InputError, match="damaged"):
        from_json(text)
