"""The verdicts on an answer, from its equations alone."""

from collections.abc import Sequence

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.bench.equations import rates
from dolq_engine.bench.matching import box_around, terms_match
from dolq_engine.examples.solving import solve
from dolq_engine.examples.systems import System, read
from dolq_engine.results.answer import Part

MIN_R2 = 0.9  # ODEBench's threshold
MAX_NMSE = 1e-3  # the DoLQ paper's threshold


class Errors(Part):
    """The worst state's MSE over its variance: of the rate, and of the integrated trajectory."""

    residual: float | None = None
    integral: float | None = None


class Judgement(Part):
    """`terms` has a verdict for each state. The R² are from the first and the second start.

    `extended` covers twice the training time. A figure is None where a solution does not exist.
    If some states were not measured, `terms` has one verdict on the whole, and the `spare` counts
    say by how much the answer is larger than the truth.
    """

    terms: tuple[bool, ...] = (False,)
    reconstruction: float | None = None
    generalization: float | None = None
    training: Errors = Errors()
    extended: Errors = Errors()
    spare_states: int | None = None
    spare_constants: int | None = None

    @property
    def exact(self) -> bool:
        return all(self.terms)

    @property
    def reconstructs(self) -> bool:
        return self.reconstruction is not None and self.reconstruction > MIN_R2

    @property
    def generalizes(self) -> bool:
        return self.generalization is not None and self.generalization > MIN_R2

    @property
    def passes_nmse(self) -> bool:
        return self.extended.integral is not None and self.extended.integral < MAX_NMSE


def box(system: System) -> Array:
    """Where equations are compared: around the first trajectory, a row for each variable."""
    path = solve(system.rhs, system.starts[0], system.times)
    return box_around(np.vstack([system.times, path.T]))


@np.errstate(all="ignore")
def judge(system: System, answer: Sequence[str]) -> Judgement:
    """`answer` has the rate of each state, in `t`, `x0`, `x1`, ... and the system's own units."""

    def paths(start: int, times: Array) -> tuple[Array, Array]:
        true, found = (solve(rhs, system.starts[start], times) for rhs in (system.rhs, answer))
        return true, found

    def errors(times: Array, true: Array, found: Array) -> Errors:
        points = np.vstack([times, true.T])
        slopes = (rates(read(tuple(rhs)), points).T for rhs in (system.rhs, answer))
        return Errors(residual=_nmse(*slopes), integral=_nmse(true, found))

    training = paths(0, system.times)
    return Judgement(
        terms=tuple(terms_match(system, answer, box(system))),
        reconstruction=_r2(*training),
        generalization=_r2(*paths(1, system.times)),
        training=errors(system.times, *training),
        extended=errors(2 * system.times, *paths(0, 2 * system.times)),
    )


def _r2(true: Array, found: Array) -> float | None:
    return finite(1 - np.mean((found - true) ** 2) / true.var(axis=0).mean())


def _nmse(true: Array, found: Array) -> float | None:
    """A quantity that never varies, such as a steady rate, is measured against its square."""
    spread = np.where(np.ptp(true, axis=0) == 0, true[0] ** 2, true.var(axis=0))
    return finite(np.max(np.mean((found - true) ** 2, axis=0) / spread))


def finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None
