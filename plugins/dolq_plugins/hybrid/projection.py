"""Variable projection: linear constants exactly, and the rest by Levenberg-Marquardt."""

import numpy as np
from scipy.optimize import lsq_linear

from dolq_engine.api import Array, Problem, triangle_of

# The most steps, and the share of the loss that a step must gain, from nearby and from afar.
WARM, COLD = (8, 1e-3), (60, 1e-10)
# Every start gets this many steps before only the best go on.
TRIAL_STEPS = 5
# A table of more numbers than this is first reduced to its triangle.
LARGE = 100_000


def polish(problem: Problem, start: Array, effort: tuple[int, float] = WARM) -> Array:
    return (
        _project(problem, start)[1] if problem.linear.all() else _polish(problem, start, *effort)[1]
    )


def best_of(problem: Problem, trials: Array, starts: int) -> Array:
    """Polish the best few of the trials a little, and the best of those to the end."""
    batches = np.array_split(trials, 1 + len(trials) // 64)
    losses = np.concatenate([_rough_losses(problem, batch) for batch in batches])
    tried = [_polish(problem, x, TRIAL_STEPS, WARM[1]) for x in trials[np.argsort(losses)[:starts]]]
    tried.sort(key=lambda outcome: outcome[0])
    finished = [_polish(problem, values, *COLD) for _, values, _ in tried[: 1 + starts // 4]]
    return min(finished, key=lambda outcome: outcome[0])[1]


def _rough_losses(problem: Problem, trials: Array) -> Array:
    """Each trial's loss with its best linear constants, ignoring their bounds."""
    design, target = problem.separate(trials)
    joined = np.concatenate([design, target[..., None]], axis=2)
    defined = np.isfinite(joined).all((1, 2))
    losses = np.full(len(trials), np.inf)
    triangles = triangle_of(joined[defined])
    losses[defined] = triangles[:, -1, -1] ** 2
    return losses


def _project(problem: Problem, values: Array) -> tuple[float, Array, Array]:
    """The loss, values and residuals with the best linear constants for these inner ones."""
    (design,), (target,) = problem.separate(values[None])
    norms = np.linalg.norm(design, axis=0)
    if not np.isfinite(norms.sum() + target @ target):
        return np.inf, values, target
    norms[norms == 0] = 1
    lower, upper = problem.lower[problem.linear] * norms, problem.upper[problem.linear] * norms
    table = np.column_stack([design / norms, target])
    table = triangle_of(table) if table.size > LARGE else table
    solution = np.linalg.lstsq(table[:, :-1], table[:, -1], rcond=1e-13)[0]
    if (solution < lower).any() or (solution > upper).any():
        solution = lsq_linear(table[:, :-1], table[:, -1], (lower, upper), method="bvls").x
    values = values.copy()
    values[problem.linear] = solution / norms
    residuals = design @ values[problem.linear] - target
    return float(residuals @ residuals), values, residuals


def _polish(problem: Problem, start: Array, steps: int, gain: float) -> tuple[float, Array, Array]:
    loss, values, residuals = _project(problem, start)
    damping = 1e-12
    for number in range(steps if np.isfinite(loss) else 0):
        jacobian = np.nan_to_num(problem.jacobian(values), posinf=0, neginf=0)
        slope = jacobian.T @ residuals
        pinned = ((values <= problem.lower) & (slope > 0)) | (
            (values >= problem.upper) & (slope < 0)
        )
        norms = np.linalg.norm(jacobian, axis=0)
        scales = np.where(pinned | ~(norms > 0) | np.isinf(norms), 0, 1 / norms)
        orthogonal, triangle = np.linalg.qr(jacobian * scales)
        wanted = np.concatenate([-orthogonal.T @ residuals, np.zeros(len(values))])
        # A small share of the loss of many rows is still worth one step.
        if wanted @ wanted <= (gain if number else min(gain, 1e-12)) * loss:
            break
        for _ in range(12):
            damped = np.vstack([triangle, np.diag(np.sqrt(damping) * ~problem.linear)])
            step = np.linalg.lstsq(damped, wanted, rcond=1e-13)[0] * scales
            trial = _project(problem, np.clip(values + step, problem.lower, problem.upper))
            if trial[0] < loss:
                break
            damping = max(damping * 20, 1e-9)
        else:
            break
        gained, damping = loss - trial[0], damping / 10
        loss, values, residuals = trial
        if gained <= gain * loss:
            break
    return loss, values, residuals
