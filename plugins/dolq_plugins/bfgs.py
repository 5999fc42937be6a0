"""The `bfgs` optimizer: a quasi-Newton descent on all constants alike."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field, PositiveInt
from scipy.optimize import minimize

from dolq_engine.api import Array, Context, Optimizer, Problem, hookimpl


class Bfgs(Optimizer):
    """Local and simple: it finds the optimum nearest to the start."""

    steps: PositiveInt = Field(400, description="The most iterations.")

    def minimize(self, problem: Problem, context: Context) -> Array:
        with np.errstate(all="ignore"):
            # Scaled so that neither the units of the constants nor those of the loss matter.
            size = np.sqrt(problem.loss(problem.start))
            scales = size / np.linalg.norm(problem.jacobian(problem.start), axis=0)
            scales[~np.isfinite(scales)] = 1

            def place(steps: Array) -> Array:
                return np.asarray(
                    np.clip(problem.start + steps * scales, problem.lower, problem.upper)
                )

            def loss(steps: Array) -> tuple[float, Array]:
                residuals = problem.residuals(place(steps)) / size
                slope = 2 * residuals @ problem.jacobian(place(steps)) * scales / size
                return (residuals @ residuals, slope) if np.isfinite(slope).all() else (1e9, steps)

            if not 0 < size < np.inf:
                return problem.start
            options = {"gtol": 1e-9, "maxiter": self.steps}
            return place(minimize(loss, 0 * scales, jac=True, method="BFGS", options=options).x)


@hookimpl
def dolq_optimizers() -> Mapping[str, type[Optimizer]]:
    return {"bfgs": Bfgs}
