import numpy as np
import pytest

from dolq_engine import examples
from dolq_engine.errors import InputError


@pytest.mark.parametrize("name", examples.EXAMPLES)
def test_every_example_is_named_and_described(name):
    data = examples.load(name)
    (experiment,) = data.experiments
    assert experiment.states.shape == (1000, len(data.states))
    assert np.isfinite(experiment.states).all()
    assert data.description
    assert all(state.description and state.name != "x0" for state in data.states)


def test_the_default_example_obeys_the_glider_equations():
    data = examples.load()
    t, v, theta = (data.columns()[name] for name in ("t", "v", "theta"))
    assert np.gradient(v, t, edge_order=2) == pytest.approx(-0.2 * v**2 - np.sin(theta), abs=5e-3)
    assert np.gradient(theta, t, edge_order=2) == pytest.approx(v - np.cos(theta) / v, abs=5e-3)


def test_an_unknown_example_lists_the_choices():
    with pytest.raises(InputError, match="Did you mean 'glider'"):
        examples.load("glidder")
