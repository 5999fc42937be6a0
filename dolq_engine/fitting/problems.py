"""Least squares on the rates along a fixed path: what optimizers are given to solve."""

from collections.abc import Callable, Sequence

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.fitting.parameters import Parameters
from dolq_engine.model.seeding import draw_constants
from dolq_engine.model.shapes import Shape
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.optimizer import Problem

Weigh = Callable[[Sequence[str], Array], Array]
STEP = 1e-7


class RateProblem(Problem):
    """The residuals are `weigh(rates at the points) - target`, with `weigh` linear.

    `experiment` says to which row of the parameters' values each point belongs.
    """

    def __init__(
        self,
        candidate: Candidate,
        parameters: Parameters,
        points: dict[str, Array],
        weigh: Weigh,
        target: Array,
        experiment: Indices | None = None,
    ) -> None:
        self.candidate, self.parameters, self.points = candidate, parameters, points
        self.target, self._weigh = target, weigh
        self.linear, self.lower, self.upper = parameters.linear, parameters.lower, parameters.upper
        self.warm = bool(np.isfinite(parameters.start[~self.linear]).all())
        self.start = np.clip(np.nan_to_num(parameters.start, nan=1.0), self.lower, self.upper)
        self._count = len(next(iter(points.values())))
        rows = len(parameters.index)
        self._row = experiment if experiment is not None and rows > 1 else np.zeros(1, dtype=int)
        self._masks = self._row == np.arange(rows)[:, None]
        self._states = [term.state for term in candidate.terms for _ in term.constants]
        self._plain = {
            term.shape: term.shape.evaluate(points, ())
            for term in candidate.terms
            if not term.shape.size
        }
        self._cache: tuple[Array, Array] | None = None
        # Sums the derivatives by each slot, in each experiment, into those by each parameter.
        self._gather = (parameters.index[..., None] == np.arange(len(self.start))) * (
            parameters.factor[:, None]
        )

    def aim(self, defects: Array) -> None:
        """Move the target so that the residuals at the start are `-defects`."""
        shift = self.residuals(self.start) + defects
        self.target = self.target + shift
        if self._cache is not None:
            self._cache = self._cache[0], self._cache[1] + shift

    def residuals(self, values: Array) -> Array:
        design, target = self.separate(values[None])
        return np.asarray(design[0] @ values[self.linear] - target[0])

    def separate(self, trials: Array) -> tuple[Array, Array]:
        if self._cache is not None and len(trials) == 1:
            return self._cache
        slots = np.flatnonzero(self.parameters.is_coefficient)
        values = self.parameters.values(trials)
        effects = self._effects(slots, self.shapes(values))
        design = effects.reshape(len(trials), values.shape[1] * len(slots), len(self.target))
        design = design.transpose(0, 2, 1)
        others = self.parameters.values(np.where(self.linear, 0, trials))[..., slots]
        given = design @ others.reshape(len(trials), design.shape[2], 1)
        gather = self._gather[:, slots].reshape(design.shape[2], len(self.start))[:, self.linear]
        separated = design @ gather, self.target - given[..., 0]
        if self.linear.all() and len(trials) == 1:
            self._cache = separated
        return separated

    def jacobian(self, values: Array) -> Array:
        if self.linear.all():
            return np.asarray(self.separate(values[None])[0][0])
        slots = np.flatnonzero(self.parameters.free[0])
        effects = self._effects(slots, self.derivatives(values)[None, slots])[0]
        gather = self._gather[:, slots].reshape(-1, len(self.start))
        return np.asarray(effects.reshape(len(gather), -1).T @ gather)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        trials = np.tile(self.start, (count, 1))
        for term, at in zip(self.candidate.terms, self.candidate.slots, strict=True):
            drawn = draw_constants(term.shape, self.points, rng.random((count, term.shape.size)))
            for slot, column in zip(range(at.start + 1, at.stop), drawn.T, strict=True):
                if self.parameters.free[0, slot]:
                    owners = self.parameters.index[:, slot]
                    trials[:, owners] = column[:, None] / self.parameters.factor[slot]
        return np.asarray(np.clip(trials, self.lower, self.upper))

    def impacts(self, parameters: Array, floor: float = 0.0) -> dict[str, float]:
        """By term id, the factor by which the loss grows if the term is zeroed, with no refit."""
        slots = np.flatnonzero(self.parameters.is_coefficient)
        values = self.parameters.values(parameters)
        effects = self._effects(slots, self.shapes(values[None]))[0]
        residuals = self.residuals(parameters)
        without = residuals - np.einsum("et,etr->tr", values[:, slots], effects)
        ratios = ((without**2).sum(1) + floor) / (residuals @ residuals + floor + 1e-300)
        return {term.id: float(x) for term, x in zip(self.candidate.terms, ratios, strict=True)}

    def shapes(self, values: Array) -> Array:
        """Each term's shape at the points (trials × terms × points), given the slots' values."""
        local = values[:, self._row].transpose(2, 0, 1)
        columns = np.empty((len(values), len(self.candidate.terms), self._count))
        for k, (term, at) in enumerate(
            zip(self.candidate.terms, self.candidate.slots, strict=True)
        ):
            columns[:, k] = self._shape(term.shape, local[at][1:])
        return columns

    def derivatives(self, parameters: Array) -> Array:
        """The derivative of the rates at the points by each slot (slots × points)."""
        local = self.parameters.values(parameters)[self._row].T
        columns = np.empty((len(local), self._count))
        for term, at in zip(self.candidate.terms, self.candidate.slots, strict=True):
            inner = local[at][1:]
            columns[at.start] = self._shape(term.shape, inner)
            if term.shape.size:
                slopes = shape_slopes(term.shape, self.points, inner, columns[at.start])
                columns[at.start + 1 : at.stop] = local[at.start] * slopes
        return columns

    def _shape(self, shape: Shape, inner: Array) -> Array:
        return np.asarray(
            shape.evaluate(self.points, list(inner)) if shape.size else self._plain[shape]
        )

    def _effects(self, slots: Indices, columns: Array) -> Array:
        """Weighed `columns` (trials × slots × points), as trials × experiments × slots × rows."""
        spread = columns[:, None] * self._masks[:, None]
        states = [self._states[slot] for slot in slots] * (len(columns) * len(self._masks))
        if not states:
            return np.zeros((*spread.shape[:3], len(self.target)))
        effects = self._weigh(states, spread.reshape(-1, self._count))
        return effects.reshape(*spread.shape[:3], -1)


def shape_slopes(shape: Shape, points: dict[str, Array], inner: Array, value: Array) -> Array:
    """The derivative of a shape by each inner constant, the first axis of `inner`."""
    steps = STEP * np.where(inner == 0, 1, np.abs(inner))
    unit = np.eye(len(inner)).reshape(len(inner), len(inner), *[1] * (inner.ndim - 1))
    return np.asarray((shape.evaluate(points, list(inner[:, None] + unit * steps)) - value) / steps)
