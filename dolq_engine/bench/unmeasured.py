"""The verdict where some states were not measured.

Such states can be written in many ways, so terms cannot be compared. An answer counts if it has
as many states as the truth, is about as plain, and explains an experiment that it never saw.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from dolq_engine.arrays import Array
from dolq_engine.bench.judging import Judgement, finite
from dolq_engine.examples.solving import solve
from dolq_engine.examples.systems import System, read

FRESH_R2 = 0.999
SPARE_CONSTANTS = 1
# The misfit, in standard deviations, that stands for a solution that does not exist.
FAILED = 1e3
MOST_STEPS = 40


@np.errstate(all="ignore")
def judge_unmeasured(
    system: System, answer: Sequence[str], guesses: Sequence[Sequence[float]]
) -> Judgement:
    """`answer` has the measured states first. Each of the `guesses` is a start of the others."""
    seen, fresh = (_refitted_r2(system, answer, start, guesses) for start in (0, 1))
    states, constants = len(answer) - len(system.rhs), size(answer) - size(system.rhs)
    return Judgement(
        terms=(states == 0 and constants <= SPARE_CONSTANTS and fresh >= FRESH_R2,),
        reconstruction=finite(seen),
        generalization=finite(fresh),
        spare_states=states,
        spare_constants=constants,
    )


def size(rhs: Sequence[str]) -> int:
    """One for each term, multiplied out, and one for each distinct decimal inside it."""
    return sum(1 + len(set(term.inner)) for term in read(tuple(rhs)).terms)


def _refitted_r2(
    system: System, answer: Sequence[str], start: int, guesses: Sequence[Sequence[float]]
) -> float:
    """The worst measured state's R², with the answer's start fitted and its constants not."""
    true = solve(system.rhs, system.starts[start], system.times)[:, system.columns]

    def misfit(first: Array) -> Array:
        found = solve(answer, first.tolist(), system.times)[:, : true.shape[1]]
        errors = np.nan_to_num((found - true) / true.std(axis=0), nan=FAILED)
        return np.asarray(errors.clip(-FAILED, FAILED).ravel())

    best = -np.inf
    for guess in dict.fromkeys(map(tuple, guesses)):
        first = np.append(true[0], guess)
        fit = least_squares(misfit, first, x_scale="jac", diff_step=1e-6, max_nfev=MOST_STEPS)
        if np.any(fit.fun < FAILED):
            best = max(best, 1 - np.mean(fit.fun.reshape(true.shape) ** 2, axis=0).max())
        if best >= FRESH_R2:
            break
    return float(best)
