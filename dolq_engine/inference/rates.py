"""Least squares on a model's rates at fixed points, which needs no integration."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.inference.parameters import Parameters
from dolq_engine.model.model import Model
from dolq_engine.model.parts import Process
from dolq_engine.model.seeding import draw_constants
from dolq_engine.plugin.roles.problems import Problem

Weigh = Callable[[Sequence[str], Array], Array]
# The relative step of a finite difference of a formula.
STEP = 1e-7
_ONE: Indices = np.zeros(1, dtype=int)


class RateProblem(Problem):
    """The residuals are `weigh(rates at the points) - target`, with `weigh` linear.

    A flow is what one process does to one state, but for its coefficient. `experiments` says to
    which row of the table of values each point, and each residual, belongs.
    """

    def __init__(
        self,
        model: Model,
        parameters: Parameters,
        points: dict[str, Array],
        target: Array,
        weigh: Weigh = lambda states, columns: columns,
        experiments: tuple[Indices, Indices] = (_ONE, _ONE),
    ) -> None:
        self.model, self.parameters, self.points = model, parameters, points
        self.target, self._weigh = target, weigh
        self.linear, self.lower, self.upper = parameters.linear, parameters.lower, parameters.upper
        self.warm = bool(np.isfinite(parameters.start[~self.linear]).all())
        self.start = np.clip(np.nan_to_num(parameters.start, nan=1.0), self.lower, self.upper)
        self._at, self._of = experiments if len(parameters.index) > 1 else (_ONE, _ONE)
        self._count = len(next(iter(points.values())))
        self.flows = [(p, x) for p in model.processes for x in p.states]
        self.states = [state for _, state in self.flows]
        self._names = [*model.constants, ""]
        self._leads = np.array([self._names.index(p.coefficient) for p, _ in self.flows], int)
        shapes = (process.law.shape for process in model.processes)
        self._plain = {shape: shape.evaluate(points, ()) for shape in shapes if not shape.size}
        self._cache: tuple[bytes, Array, Array] | None = None

    @staticmethod
    def of(model: Model, points: dict[str, Array], rates: Array) -> RateProblem:
        """Fit the constants of a model with one equation to its `rates` at the `points`."""
        return RateProblem(model, Parameters(model), points, rates)

    def aim(self, residuals: Array) -> None:
        """Move the target so that these are the residuals at the start."""
        shift = self.residuals(self.start) - residuals
        self.target = self.target + shift
        if self._cache is not None:
            self._cache = *self._cache[:2], self._cache[2] + shift

    def residuals(self, values: Array) -> Array:
        design, target = self.separate(values[None])
        return np.asarray(design[0] @ values[self.linear] - target[0])

    def separate(self, trials: Array) -> tuple[Array, Array]:
        # The same inner constants are asked for again and again, to test a step.
        key = trials[:, ~self.linear].tobytes()
        if self._cache is not None and len(trials) == 1 and self._cache[0] == key:
            return self._cache[1:]
        effects = self._effects(self._columns(trials))
        others = self._padded(np.where(self.linear, 0, trials))[:, self._of]
        given = (effects * others.transpose(0, 2, 1)).sum(1)
        separated = self.parameters.spread(effects, self._of)[..., self.linear], self.target - given
        if len(trials) == 1:
            self._cache = key, *separated
        return separated

    def jacobian(self, values: Array) -> Array:
        if self.linear.all():
            return np.asarray(self.separate(values[None])[0][0])
        flows, constants, _, columns = zip(*self.slopes(values), strict=True)
        states = [self.states[flow] for flow in flows]
        owners = np.arange(len(self._names))[:, None] == constants
        effects = owners @ self._weigh(states, np.array(columns))
        return self.parameters.spread(effects, self._of) * self.parameters.chain(values)

    def slopes(self, values: Array) -> Iterator[tuple[int, int, bool, Array]]:
        """Each flow, each of its constants, whether that is its coefficient, and the derivative."""
        local = self._padded(values)[self._at].T
        named, ones = dict(zip(self._names, local, strict=True)), np.ones(self._count)
        for k, ((process, state), lead) in enumerate(
            zip(self.flows, self._leads.tolist(), strict=True)
        ):
            flow = self._flow(process, state, named) * ones
            yield k, lead, True, flow
            for name in dict.fromkeys(process.constants[bool(process.coefficient) :]):
                if not self.model.constants[name].fixed:
                    step = STEP * np.where(named[name] == 0, 1, np.abs(named[name]))
                    moved = self._flow(process, state, named | {name: named[name] + step})
                    yield k, self._names.index(name), False, local[lead] * (moved - flow) / step

    def rates(self, values: Array) -> Array:
        """Each flow times its coefficient, at the points."""
        leads = self._padded(values)[self._at].T[self._leads]
        return np.asarray(self._columns(values[None])[0] * leads)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        natural = np.tile(self.parameters.natural(self.start), (count, 1))
        for law in (process.law for process in self.model.processes):
            drawn = draw_constants(law.shape, self.points, rng.random((count, law.shape.size)))
            for name, column in zip(law.constants, drawn.T, strict=True):
                natural[:, self.parameters.constant == self._names.index(name)] = column[:, None]
        trials = self.parameters.scaled(np.where(self.parameters.log, np.abs(natural), natural))
        return np.asarray(np.clip(trials, self.lower, self.upper))

    def impacts(self, values: Array, floor: float = 0.0) -> dict[str, float]:
        """By term id, the factor by which the loss grows if the term is zeroed, with no refit."""
        residuals = self.residuals(values)
        own = [process.law.shape.id(state) for process, state in self.flows]
        ids = list(dict.fromkeys(own))  # parallel processes are one term
        flows = self._weigh(self.states, self.rates(values))
        without = residuals - np.equal.outer(ids, own) @ flows
        ratios = ((without**2).sum(1) + floor) / (residuals @ residuals + floor + 1e-300)
        return dict(zip(ids, ratios.tolist(), strict=True))

    def _padded(self, parameters: Array) -> Array:
        """The table of values, and a 1 for the flows that have no coefficient."""
        values = self.parameters.values(parameters)
        return np.concatenate([values, np.ones((*values.shape[:-1], 1))], axis=-1)

    def _flow(self, process: Process, state: str, named: dict[str, Any]) -> Any:
        law = process.law
        value = law.evaluate(self.points, named) if law.constants else self._plain[law.shape]
        return value * process.yields(named)[state]

    def _columns(self, trials: Array) -> Array:
        """The flows (trials × flows × points)."""
        named = self.model.by_name(self.parameters.values(trials)[:, self._at].transpose(2, 0, 1))
        columns = np.empty((len(trials), len(self.flows), self._count))
        for k, (process, state) in enumerate(self.flows):
            columns[:, k] = self._flow(process, state, named)
        return columns

    def _effects(self, columns: Array) -> Array:
        """The weighed flows, summed by coefficient (trials × constants × residuals)."""
        weighed = self._weigh(self.states * len(columns), columns.reshape(-1, self._count))
        weighed = weighed.reshape(*columns.shape[:2], len(self.target))
        effects = np.zeros((len(columns), len(self._names), len(self.target)))
        for flow, lead in enumerate(self._leads.tolist()):
            effects[:, lead] += weighed[:, flow]
        return effects
