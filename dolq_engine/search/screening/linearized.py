"""The two regressions that screen an equation: on the smooth data, and around a fitted model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.collocation import Response
from dolq_engine.inference.noise import PRECISION
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.parameters import Parameters
from dolq_engine.inference.rates import RateProblem
from dolq_engine.inference.weak import WeakForm
from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN
from dolq_engine.plugin.roles.feedback import Regression
from dolq_engine.scoring.adequacy import Calibration

# The weak form's residuals are never quite independent: they count as this many at most.
WEAK_COUNT = 60
# One experiment among many counts as at least this many measurements, if it has them.
FEWEST = 20


@dataclass(frozen=True, eq=False)
class Linearized:
    """The residuals are `response.weigh(what is added to the rate of state) - target`.

    They can also move along the `free` directions, since the other constants are fitted too.
    `rate` is the state's rate so far, and `seen` the count of the observations that tell of it.
    """

    response: Response
    state: str
    target: Array
    free: Array
    rate: Array
    seen: int
    count: float
    floor: float

    @staticmethod
    def weak(weak: WeakForm, known: Model, state: str) -> Linearized:
        """The `known` processes are in the equation whatever else is."""
        record, (response, target) = weak.record, weak.linearized([state])
        own = record.columns[response.states[-1]]
        count = np.clip(own.stop - own.start - len(record.rows), 2, WEAK_COUNT)
        size = np.sqrt(np.mean(record.value[own] ** 2)) or 1
        floor = np.sum((PRECISION * size / weak.deviation[own]) ** 2)
        given = (p for p in known.processes if state in p.states)
        changes = (
            replace(p, changes=tuple(c for c in p.changes if c.state == state)) for p in given
        )
        effect, free = _effects(known.with_processes(changes), response, target)
        seen, rate = own.stop - own.start, weak.rate(state)
        return Linearized(
            response, state, target - effect, free, rate, seen, float(count), float(floor)
        )

    @staticmethod
    def around(fit: Fit, model: Model, calibration: Calibration, state: str) -> Linearized:
        """The other equations keep their terms and this one the given ones. All can be refitted.

        `model` is the fit's, with the constants of the experiment to be screened.
        """
        record, response = fit.record, fit.tangent.response
        kept, dropped = [], 0 * response.points["t"]
        for process in model.processes:
            if process.origin != GIVEN and state in process.states:
                rate = process.rate(response.points, model.named)
                dropped = dropped + rate * process.yields(model.named)[state]
                process = replace(
                    process, changes=tuple(c for c in process.changes if c.state != state)
                )
            kept += [process] * bool(process.changes)
        target = response.weigh([state], dropped[None])[0] - fit.residuals
        _, free = _effects(model.with_processes(kept), response, target)
        in_rates = {name for process in model.processes for name in process.constants}
        outer = [k for k, name in enumerate(model.constants) if name not in in_rates]
        free = np.vstack([free, fit.jacobian.T[np.isin(fit.parameters.constant, outer)]])
        own = record.columns.get(model.velocities.get(state, state), slice(0, len(record.value)))
        own = record.columns.get(state, own)
        rate = model.rates(response.points)[model.states.index(state)] + 0 * dropped
        floor = calibration.floor * len(record.value)
        return Linearized(
            response, state, target, free, rate, own.stop - own.start, calibration.effective, floor
        )

    @cached_property
    def rest(self) -> Array:
        """What of the target the free directions cannot reach."""
        return self._beyond(self.target)

    def effects(self, columns: Array) -> Array:
        """What each column does as a rate, beyond the free directions."""
        return self._beyond(self.response.weigh([self.state], columns))

    def _beyond(self, vectors: Array) -> Array:
        basis = np.linalg.qr(np.nan_to_num(self.free).T)[0]
        return np.asarray(vectors - vectors @ basis @ basis.T)

    def regression(self, blends: Array, experiment: int | None, positive: bool) -> Regression:
        """Compressed to the span of the target and of the `blends`, within one `experiment`."""
        response, record = self.response, self.response.record
        rows = (record.experiment[response.smoother.rows] == experiment) | (experiment is None)
        columns = response.weigh([self.state], np.vstack([self.rate, blends]))
        spanning = np.nan_to_num(np.vstack([self.free, self.target, columns]))
        basis = np.linalg.qr(spanning[:, rows].T)[0][:, len(self.free) :]
        directions = np.zeros((len(rows), basis.shape[1]))
        directions[rows] = basis
        weights, share = response.weights(self.state, directions), float(rows.mean())
        count = max(self.count * share, min(self.count, len(record.value) * share, FEWEST))
        size, room = float(np.sqrt(np.mean(self.rate**2))), int(self.seen * share) - 2
        target, floor = self.target @ directions, self.floor * share
        return Regression(
            self.state, response.points, weights, target, count, floor, size, room, positive
        )


def _effects(model: Model, response: Response, like: Array) -> tuple[Array, Array]:
    """What the model's rates add to the residuals, and how its constants move them."""
    if not model.processes:
        return 0 * like, np.zeros((0, len(like)))
    problem = RateProblem(model, Parameters(model), response.points, 0 * like, response.weigh)
    slopes = problem.jacobian(problem.start).T
    return problem.residuals(problem.start), slopes[np.nan_to_num(slopes).any(1)]
