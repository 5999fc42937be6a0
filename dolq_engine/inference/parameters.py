"""From a model's table of constants to the vector that an optimizer moves."""

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.model.model import Model


class Parameters:
    """A table of `values` has a column for each constant, and a row for each experiment or for all.

    `index` has the parameter of each entry, or -1 if it is fixed, and `constant` each parameter's
    column. A parameter is the logarithm of a `log` constant. The rates are `linear` in some.
    """

    def __init__(self, model: Model, experiments: int = 1, values: Array | None = None) -> None:
        constants = list(model.constants.values())
        counts = np.array(
            [0 if c.fixed else experiments if c.varies else 1 for c in constants], int
        )
        shape = (counts.max(initial=1), len(constants))
        self._values = np.broadcast_to(model.values if values is None else values, shape)
        offsets = np.arange(shape[0])[:, None] * (counts > 1)
        self.index = np.where(counts > 0, np.cumsum(counts) - counts + offsets, -1)
        self.constant = np.repeat(np.arange(len(constants)), counts)
        self.log = np.array([c.log for c in constants], dtype=bool)[self.constant]
        natural = np.empty(len(self.constant))
        natural[self.index[:, counts > 0]] = self._values[:, counts > 0]
        limits = np.array([(c.low, c.high) for c in constants]).reshape(-1, 2)[self.constant]
        self.start, self.lower, self.upper = map(self.scaled, (natural, *limits.T))
        inner = {name for formula in model.formulas for name in formula.constants}
        inner.update(change.constant for p in model.processes for change in p.changes)
        plain = np.array([name not in inner for name in model.constants], dtype=bool)
        self.linear = plain[self.constant] & ~self.log

    def scaled(self, natural: Array) -> Array:
        """Parameters for values in the constants' own units."""
        with np.errstate(all="ignore"):
            return np.where(self.log, np.log(np.maximum(natural, 0)), natural)

    def natural(self, parameters: Array) -> Array:
        return np.where(self.log, np.exp(np.where(self.log, parameters, 0)), parameters)

    def values(self, parameters: Array) -> Array:
        """The table for a vector of parameters, or for each of many."""
        padding = np.zeros((*parameters.shape[:-1], 1))
        padded = np.concatenate([self.natural(parameters), padding], axis=-1)
        return np.where(self.index >= 0, padded[..., self.index], self._values)

    def spread(self, effects: Array, experiment: Indices) -> Array:
        """Effects (… × constants × residuals) as a column for each parameter.

        A parameter acts only on the residuals of its own `experiment`, if it has one.
        """
        columns = np.swapaxes(effects[..., self.constant, :], -1, -2)
        if len(self.index) == 1:
            return np.asarray(columns)
        own = self.index[experiment][:, self.constant] == np.arange(len(self.constant))
        return np.asarray(columns * own)

    def chain(self, parameters: Array) -> Array:
        """The derivative of each constant by its parameter."""
        return np.where(self.log, self.natural(parameters), 1.0)
