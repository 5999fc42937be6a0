"""The `hybrid` optimizer: a global search over random trials, and Gauss-Newton steps from there."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field, PositiveInt

from dolq_engine.api import Array, Context, Objective, Optimizer, Problem, hookimpl
from dolq_plugins.hybrid import projection, shooting


class Hybrid(Optimizer):
    """Multiple shooting from many starts, with the linear constants solved exactly at each step."""

    draws: PositiveInt = Field(64, description="Random trials for each constant that needs them.")
    starts: PositiveInt = Field(8, description="How many of the best trials are polished.")

    def minimize(self, problem: Problem, context: Context) -> Array:
        count = self.draws * int((~problem.linear).sum())
        with np.errstate(all="ignore"):
            if isinstance(problem, Objective):
                if problem.warm:
                    return shooting.refine(problem)
                return shooting.explore(
                    problem, problem.draw(min(4 * count, 2000), context.rng), self.starts
                )
            if problem.warm or not count:
                return projection.polish(problem, problem.start)
            trials = np.vstack([problem.start, problem.draw(count, context.rng)])
            return projection.best_of(problem, trials, self.starts)


@hookimpl
def dolq_optimizers() -> Mapping[str, type[Optimizer]]:
    return {"hybrid": Hybrid}
