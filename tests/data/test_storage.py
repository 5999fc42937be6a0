import json
from dataclasses import replace

import numpy as np
import pytest

from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.data.storage import from_json, to_json
from dolq_engine.errors import InputError


@pytest.mark.parametrize("inputs", [0, 1])
def test_a_dataset_comes_back_bit_for_bit(inputs):
    generator = np.random.default_rng(0)
    states = generator.normal(size=(500, 2)) * 10.0 ** generator.integers(-300, 300, (500, 2))
    states[3] = np.nan, -0.0
    experiment = Experiment("a", np.arange(500) / 3, states, generator.normal(size=(500, inputs)))
    variables = (Variable("θ", 'the "angle"', "°", "a\nb"), Variable("v"))
    dataset = Dataset(
        Variable("t"), variables, (Variable("u"),) * inputs, (experiment,), "n", "d", False, ("x",)
    )
    text = to_json(dataset)
    assert json.loads(text)["experiments"][0]["states"][0][3] is None
    back = from_json(text)
    assert vars(replace(back, experiments=())) == vars(replace(dataset, experiments=()))
    for part in ("times", "states", "inputs"):
        stored, original = getattr(back.experiments[0], part), getattr(experiment, part)
        assert (stored.shape, stored.tobytes()) == (original.shape, original.tobytes())


@pytest.mark.parametrize("text", ["", '{"time": {"na', "[]", "{}"])
def test_damage_is_reported(text):
    with pytest.raises(InputError, match="damaged"):
        from_json(text)
