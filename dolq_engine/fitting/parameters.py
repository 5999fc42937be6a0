"""Which numbers of a candidate are free, which are tied, and which differ between experiments."""

from collections.abc import Collection, Hashable

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.model.systems import Candidate


class Parameters:
    """Maps the free parameters to the candidate's `values`, one row of them for each experiment.

    With one row, all experiments share it. Given several, `separate` names the constants that
    differ between them, or is None if all do.
    """

    def __init__(
        self, candidate: Candidate, values: Array, separate: Collection[str] | None = None
    ) -> None:
        constants = [constant for term in candidate.terms for constant in term.constants]
        numbers: dict[Hashable, int] = {}
        self.index = np.full(values.shape, -1)
        for slot, constant in enumerate(constants):
            for row in range(len(values) * (not constant.fixed)):
                own = separate is None or constant.name in separate
                key = (constant.name or slot, row if own else 0)
                self.index[row, slot] = numbers.setdefault(key, len(numbers))
        self.factor = np.array([constant.factor for constant in constants])
        self.free = self.index >= 0
        self._values = values
        rows, slots = np.nonzero(self.free)
        owners = self.index[rows, slots]
        self.start = np.full(len(numbers), np.nan)
        self.start[owners] = values[rows, slots] / self.factor[slots]
        limits = np.array([(c.low, c.high) for c in constants]).reshape(-1, 2)
        limits = np.sort(limits / self.factor[:, None], axis=1)[slots]
        self.lower, self.upper = np.full(len(numbers), -np.inf), np.full(len(numbers), np.inf)
        np.maximum.at(self.lower, owners, limits[:, 0])
        np.minimum.at(self.upper, owners, limits[:, 1])
        self.is_coefficient = np.zeros(len(constants), dtype=bool)
        self.is_coefficient[[at.start for at in candidate.slots]] = True
        self.linear = np.ones(len(numbers), dtype=bool)
        self.linear[owners[~self.is_coefficient[slots]]] = False

    def values(self, parameters: Array) -> Array:
        """The values (experiments × slots) for a vector of parameters, or for each of many."""
        padded = np.concatenate([parameters, np.zeros((*parameters.shape[:-1], 1))], axis=-1)
        return np.where(self.free, padded[..., self.index] * self.factor, self._values)
