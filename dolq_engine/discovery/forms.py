"""The two regressions that screen an equation: on the smoothed data, and around a fitted model."""

from collections.abc import Sequence

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.ranking import Ranking
from dolq_engine.discovery.regression import Linearized, Regression
from dolq_engine.fitting.linearization import Linearization
from dolq_engine.fitting.noise import PRECISION
from dolq_engine.fitting.parameters import Parameters
from dolq_engine.fitting.problems import RateProblem
from dolq_engine.fitting.shooting import UNMEASURED, Fit
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term

# How strongly errors in the smoothed path are taken to disturb the rates.
DISTURBANCE = 1.0
# The weak form's residuals are never quite independent: they count as this many at most.
WEAK_COUNT = 60


class WeakForm:
    """Each state's increments against the integrals of the terms: no noisy derivatives.

    Errors in the smoothed path disturb the integrals, which the whitening allows for as drift.
    """

    def __init__(self, ranking: Ranking) -> None:
        series, path = ranking.series, ranking.smooth
        self._series, self._ranking = series, ranking
        self.points = series.points(path.nodes)
        self._measured = np.where(series.seen, series.measured, path.rows)
        variance = ranking.first_noise.variance(path.rows)
        spreads = ranking.shooting.spreads
        noisy = series.is_measured
        unsure = (((variance * noisy)[series.left] + path.doubt**2) / spreads**2).sum(
            1, keepdims=True
        )
        speeds = np.mean(path.rates**2, axis=1)
        speeds += np.average(speeds, axis=0, weights=series.spans)
        self._drift = DISTURBANCE * series.spans[:, None] ** 2 * speeds * unsure
        for rate, state in series.derivatives.items():
            variance[:, rate] = variance[:, state] / series.spans.mean() ** 2
        self._variance = np.where(series.seen, variance, UNMEASURED**2 * variance)

    def _linearize(self, states: Sequence[str]) -> tuple[Linearization, Array]:
        """The whitening for these states' equations, and their whitened increments."""
        series, names = self._series, self._series.data.state_names
        sought = [names.index(state) for state in states]
        integrals = {rate: of for rate, of in series.derivatives.items() if rate in sought}
        chosen = [*sought, *integrals.values()]
        slopes = np.zeros((*series.offsets.shape, len(chosen), len(chosen)))
        for rate, of in integrals.items():
            slopes[..., chosen.index(of), chosen.index(rate)] = 1
        drift = self._drift[:, chosen] * (np.arange(len(chosen)) < len(sought))
        linear = Linearization(
            series, [names[k] for k in chosen], slopes, self._variance[:, chosen], drift
        )
        nothing = np.zeros((len(series.left), len(chosen)))
        return linear, linear.defects(self._measured[:, chosen], nothing, nothing)

    def fit(self, candidate: Candidate, states: Sequence[str]) -> Candidate:
        """The candidate with the constants of these states' equations fitted from scratch."""
        part = Candidate(candidate.states, tuple(t for t in candidate.terms if t.state in states))
        parameters, shooting = Parameters(part, part.values[None]), self._ranking.shooting
        if not parameters.start.size or shooting.optimizer is None:
            return candidate
        linear, target = self._linearize(states)
        problem = RateProblem(part, parameters, self.points, linear.weigh, target)
        problem.warm = False
        values = parameters.values(shooting.optimizer.minimize(problem, shooting.context))[0]
        rest = (term for term in candidate.terms if term.state not in states)
        return Candidate.of(candidate.states, [*part.with_values(values).terms, *rest])

    def regression(
        self, state: str, given: Sequence[Term], blends: Array, experiment: int | None
    ) -> Regression:
        """The `given` terms are in the equation whatever else is."""
        series, ranking = self._series, self._ranking
        index = series.data.state_names.index(state)
        column = series.derivatives.get(index, index)
        count = np.clip(series.seen[:, column].sum() - len(series.rows), 2, WEAK_COUNT)
        noise = ranking.first_noise.variance(ranking.smooth.rows)[:, column]
        floor = np.sum((PRECISION * ranking.shooting.sizes[column]) ** 2 / noise)
        whole = Linearized(
            series, self.points, *self._linearize([state]), float(count), float(floor)
        )
        return whole.regression(state, given, blends, _speed(ranking, state), experiment)


class ModelForm:
    """The fit to the measurements themselves, linearised around a fitted model's trajectory."""

    def __init__(self, ranking: Ranking, fit: Fit, model: Candidate) -> None:
        """`model` is the fit's candidate, with the constants of the experiment to be screened."""
        self._ranking, self._model, self.points = ranking, model, fit.problem.points
        floor = ranking.floor * ranking.shooting.count
        self._whole = Linearized(
            ranking.series,
            self.points,
            fit.linearization,
            fit.problem.target,
            ranking.effective,
            floor,
        )
        self._rates = dict(zip(model.states, model.rates(self.points), strict=True))

    def regression(
        self, state: str, given: Sequence[Term], blends: Array, experiment: int | None
    ) -> Regression:
        """The other equations keep their terms and this one those `given`; all can be refitted."""
        rest = self._model.with_equation(state, given).terms
        rates = np.vstack([self._rates[state] + np.zeros(blends.shape[1]), blends])
        return self._whole.regression(state, rest, rates, _speed(self._ranking, state), experiment)


def _speed(ranking: Ranking, state: str) -> float:
    rates = ranking.smooth.rates[..., ranking.series.data.state_names.index(state)]
    return float(np.sqrt(np.mean(rates**2)))
