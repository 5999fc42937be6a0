import numpy as np
import pytest

from dolq_engine.api import Dataset, Experiment, Variable


@pytest.fixture
def dataset():
    def dataset(times, states, names="xyz"):
        experiment = Experiment("only", times, states, np.zeros((len(times), 0)))
        variables = tuple(map(Variable, names[: states.shape[1]]))
        return Dataset(Variable("t"), variables, (), (experiment,))

    return dataset
