"""The weak form: each state's increments against the integrals of its rate along the smooth data.

It takes no derivative of noisy data and needs no integration, so it gives the first constants.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.collocation import Response, propagators
from dolq_engine.inference.linearization import Links, Sensors, Smoother
from dolq_engine.inference.parameters import Parameters
from dolq_engine.inference.rates import RateProblem
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.model.model import Model
from dolq_engine.plugin.roles.problems import Problem
from dolq_engine.simulation.signals import Signal

Minimize = Callable[[Problem], Array]

# So many values of a lag are tried.
LAGS = 18


class WeakForm:
    """Errors in the smooth curves disturb the integrals, which the whitening allows for as drift.

    Every state of `frame` must be measured, or be the rate of one that is.
    """

    def __init__(self, smooth: Smooth, frame: Model) -> None:
        record, curves = smooth.record, smooth.curves(frame)
        self.record, self._curves = record, curves
        self._positions = {v: x for v, x in frame.velocities.items() if v not in record.columns}
        self.points = record.at_nodes | {x: curve.nodes.ravel() for x, curve in curves.items()}
        if all(np.isfinite(delay.lag.evaluate({}, frame.named)) for delay in frame.delays):
            self.points = self.points_of(frame)
        self.path = np.column_stack([curve.rows for curve in curves.values()])
        self.deviation = smooth.noise.deviations(record, smooth.expected)
        unsure = np.zeros(len(record.left))
        for state, curve in curves.items():
            variance = curve.doubt**2
            if (own := record.columns.get(state)) is not None:
                rows, noise = record.row[own], self.deviation[own] ** 2
                variance += np.interp(record.left, rows, noise)
            unsure += variance / (curve.rows.var() + 1e-6 * np.mean(curve.rows**2) or 1)
        self._drift = {}
        for state, curve in curves.items():
            speeds = np.mean(curve.rates**2, axis=1)
            speeds += np.average(speeds, weights=record.spans)
            # Nothing is known of what a dose does.
            jumps = 100 * np.mean(curve.rows**2) * (record.spans == 0)
            self._drift[state] = record.spans**2 * speeds * unsure + jumps

    def rate(self, state: str) -> Array:
        """The smooth curve's rate at the points."""
        return self._curves[state].rates.ravel()

    def linearized(self, states: Sequence[str]) -> tuple[Response, Array]:
        """For these states' equations: the response to rates, and what those must add up to."""
        record = self.record
        integrals = {rate: of for rate, of in self._positions.items() if rate in states}
        chosen = (*states, *integrals.values())
        slopes = np.zeros((*record.node_times.shape, len(chosen), len(chosen)))
        for rate, of in integrals.items():
            slopes[..., chosen.index(of), chosen.index(rate)] = 1
        transitions, gains = propagators(record.spans, slopes)
        path = np.column_stack([self._curves[state].rows for state in chosen])
        drift, defects, free = np.zeros((3, *path.shape))
        drift[record.left + 1, : len(states)] = np.column_stack([self._drift[x] for x in states])
        defects[record.left + 1] = np.einsum("hij,hj->hi", transitions, path[record.left])
        defects[record.left + 1] -= path[record.left + 1]
        free[record.firsts] = 1
        names = record.data.state_names
        places = np.array([chosen.index(x) if x in chosen else -1 for x in names])[record.column]
        seen = places >= 0
        rows, places, deviation = record.row[seen], places[seen], self.deviation[seen]
        sensors = Sensors(rows, places[:, None], 1 / deviation[:, None])
        sizes = np.sqrt(np.mean(path**2, axis=0))
        links = [Links(record.left + 1, record.left, transitions)]
        smoother = Smoother(links, sensors, np.where(sizes > 0, sizes, 1), free, drift)
        errors = (path[rows, places] - record.value[seen]) / deviation
        residuals = smoother.solve(defects[None], errors[None])[0][0]
        return Response(record, chosen, self.points, gains, smoother), -residuals

    def fit(self, model: Model, minimize: Minimize, states: Sequence[str] = ()) -> Model:
        """The model with the constants of these states' rates, or of all, fitted from scratch."""
        return self._fit(model, minimize, states)[1]

    def starts(self, model: Model, minimize: Minimize) -> list[Model]:
        """The same; and if there are lags to be found, at the best few of a range of them."""
        names = {name for delay in model.delays for name in delay.lag.constants}
        lags = sorted(name for name in names if not model.constants[name].fixed)
        times, fits = self.record.times[self.record.rows[0]], []
        grid = np.geomspace(
            np.ptp(times) / len(times) / 2, np.ptp(times) / 3, LAGS * len(lags) or 1
        )
        orders = [np.random.default_rng(k).permutation(grid) for k in range(len(lags))]
        for trial in zip(*orders, strict=True) if lags else [()]:
            limits = (model.constants[name] for name in lags)
            within = [np.clip(x, c.low, c.high) for x, c in zip(trial, limits, strict=True)]
            values = model.named | dict(zip(lags, within, strict=True))
            fits.append(self._fit(model.with_values(values.values()), minimize, ()))
        return [fitted for _, fitted in sorted(fits, key=lambda fit: fit[0])[: LAGS // 6]]

    def points_of(self, model: Model) -> dict[str, Array]:
        """The points, with the model's delayed variables."""
        record, parts = self.record, []
        for number, rows in enumerate(record.rows if model.delays else ()):
            curves = self._curves.items()
            past = {
                x: Signal.of(record.times[rows], curve.rows[rows], "linear") for x, curve in curves
            }
            signals = record.courses[number].signals(model, model.named, past)
            times = record.node_times[rows[:-1] - number].ravel()
            parts.append({delay.name: signals[delay.name].at(times) for delay in model.delays})
        return self.points | {
            d.name: np.concatenate([x[d.name] for x in parts]) for d in model.delays
        }

    def _fit(self, model: Model, minimize: Minimize, states: Sequence[str]) -> tuple[float, Model]:
        states = [x for x in states or model.states if x not in self._positions.values()]
        rates = Model(model.states, constants=model.constants).with_processes(
            replace(p, changes=tuple(c for c in p.changes if c.state in states))
            for p in model.processes
            if set(p.states) & set(states)
        )
        parameters = Parameters(rates)
        if not parameters.start.size:
            return 0.0, model
        response, target = self.linearized(states)
        problem = RateProblem(rates, parameters, self.points_of(model), target, response.weigh)
        problem.warm = False
        solution = minimize(problem)
        found = rates.by_name(parameters.values(solution)[0])
        return problem.loss(solution), model.with_values((model.named | found).values())
