"""The `de` optimizer: differential evolution, and with `polish` the DoLQ paper's whole recipe."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.optimize import differential_evolution, minimize

from dolq_engine.api import Array, Context, Objective, Optimizer, Problem, hookimpl

STEPS = 12


class DifferentialEvolution(Optimizer):
    """Global and slow: it evolves all constants, the linear ones too."""

    bound: PositiveFloat = Field(100, description="Constants are sought within ± this.")
    generations: PositiveInt = Field(1000, description="The most generations.")
    polish: bool = Field(
        False, description="Also run BFGS from the start and from the result, and keep the best."
    )

    def minimize(self, problem: Problem, context: Context) -> Array:
        if not isinstance(problem, Objective):
            return self._evolve(problem, context)
        # Each value of an objective costs an integration, so its approximations are evolved.
        values, step = problem.start, problem.step(problem.start)
        for _ in range(STEPS):
            if step is None:
                break
            values = self._evolve(step.problem, context)
            if step.settled(values) or step.problem.loss(values) > 2 * problem.ceiling:
                break
            step = step.take(values, 1 / max(1, step.distance(values)))
        return values

    def _evolve(self, problem: Problem, context: Context) -> Array:
        reach = np.maximum(self.bound, 2 * np.abs(problem.start))
        lower, upper = np.maximum(problem.lower, -reach), np.minimum(problem.upper, reach)

        def place(values: Array) -> Array:
            return np.clip(values, problem.lower, problem.upper)

        def loss(values: Array) -> float:
            return min(problem.loss(place(values)), 1e100)

        with np.errstate(all="ignore"):
            evolved = differential_evolution(
                loss,
                np.column_stack([lower, upper]),
                strategy="best1bin",
                popsize=20,
                tol=1e-5,
                maxiter=self.generations,
                polish=False,
                rng=context.rng,
            ).x
            found = [problem.start, evolved]
            if self.polish:
                options = {"gtol": 1e-9, "maxiter": 400}
                found += [minimize(loss, x, method="BFGS", options=options).x for x in found]
            return place(min(found, key=loss))


@hookimpl
def dolq_optimizers() -> Mapping[str, type[Optimizer]]:
    return {"de": DifferentialEvolution}
