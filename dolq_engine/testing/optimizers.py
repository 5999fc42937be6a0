"""What the engine expects of an optimizer."""

from collections.abc import Sequence

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from dolq_engine.arrays import Array
from dolq_engine.inference.noise import Weights
from dolq_engine.inference.objective import Fitter
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.plugin.roles.optimizer import Optimizer
from dolq_engine.plugin.roles.problems import Problem
from dolq_engine.testing.components import Contract
from dolq_engine.testing.samples import TRUTH, candidate

POINTS = np.linspace(0.5, 4, 20)
TRUE = np.array([2.0, 0.7])


class Curve(Problem):
    """Fit `a*sqrt(b + x)`, which is undefined for `b` below -0.5, to data from `a = 2, b = 0.7`."""

    def __init__(self, start: Sequence[float], warm: bool, most: float = np.inf) -> None:
        self.start, self.warm = np.array(start), warm
        self.lower, self.upper = np.full(2, -np.inf), np.array([most, np.inf])
        self.linear = np.array([True, False])
        self.target = TRUE[0] * np.sqrt(TRUE[1] + POINTS)

    def residuals(self, values: Array) -> Array:
        (design,), (target,) = self.separate(values[None])
        return np.asarray(design @ values[:1] - target)

    def jacobian(self, values: Array) -> Array:
        root = self.separate(values[None])[0][0]
        return np.hstack([root, values[0] / (2 * root)])

    @np.errstate(invalid="ignore")
    def separate(self, trials: Array) -> tuple[Array, Array]:
        return np.sqrt(trials[:, 1:] + POINTS)[..., None], np.tile(self.target, (len(trials), 1))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.column_stack([np.ones(count), rng.uniform(-2, 4, count)])


class OptimizerContract(Contract[Optimizer]):
    def solve(self, problem: Problem) -> Array:
        start = problem.start.copy()
        values = self.component.minimize(problem, self.context())
        assert_array_equal(problem.start, start, "the problem must be left as it was")
        assert values.shape == start.shape
        assert problem.loss(values) <= problem.loss(start) + 1e-20, "it is worse than the start"
        return values

    def test_it_finds_the_optimum_from_nearby(self) -> None:
        assert_allclose(self.solve(Curve([1.9, 0.8], warm=True)), TRUE, rtol=1e-3)

    def test_it_finds_the_optimum_beside_an_undefined_region(self) -> None:
        assert_allclose(self.solve(Curve([1.0, -0.4], warm=False)), TRUE, rtol=1e-3)

    def test_it_keeps_a_perfect_start(self) -> None:
        assert_allclose(self.solve(Curve([2.0, 0.7], warm=True)), TRUE, rtol=1e-9)

    def test_it_respects_bounds(self) -> None:
        problem = Curve([1.0, 1.0], warm=False, most=1.5)
        values = self.solve(problem)
        assert values[0] <= 1.5 * (1 + 1e-12), "a bound was crossed"
        assert problem.loss(values) < problem.loss(problem.start) / 2

    def test_it_returns_values_when_nothing_can_be_fitted(self) -> None:
        problem = Curve([1.0, 1.0], warm=False)
        problem.target = problem.target * np.nan
        assert self.solve(problem).shape == (2,)

    def test_it_fits_a_model_to_measurements(self) -> None:
        """This problem is an `Objective`, as in a run: each evaluation integrates the model."""
        context = self.context()
        fitter = Fitter(
            lambda problem: self.component.minimize(problem, context),
            context.integrator.advance,
            context.rng,
        )
        smooth = Smooth(Record.of(context.data, context.timing))
        weights = Weights.of(smooth.noise, smooth.record, smooth.expected)
        near = candidate({"x": "1.1*v", "v": "-1.7*x - 0.4*v + 0.6*force"}, ["force"])
        with np.errstate(all="ignore"):
            fit = fitter.fit(near, smooth, weights)
        assert fit is not None, "the model cannot be integrated with the values returned"
        assert_allclose(fit.model.values, candidate(TRUTH, ["force"]).values, rtol=1e-3)

    def test_it_repeats_itself_given_the_same_seed(self) -> None:
        first, second = (self.solve(Curve([1.0, 1.0], warm=False)) for _ in range(2))
        assert_array_equal(first, second, "use context.rng for chance")
