"""Multiple shooting: the constants and the path move together, one linearisation a step."""

from dataclasses import dataclass

import numpy as np

from dolq_engine.api import Array, Objective, Step
from dolq_plugins.hybrid.projection import polish

# The most undamped steps, and the damped ones that every start gets and that the best get.
STEPS, TRIAL_STEPS, DAMPED_STEPS = 12, 6, 80
# In a loose fit each hop may miss by this many times the variance of the noise.
LOOSE = 3.0


@dataclass(frozen=True)
class _Outcome:
    """`step` is the last one made; `astray` says that the loss rose or an integration failed."""

    values: Array
    loss: float
    step: Step | None
    settled: bool = False
    astray: bool = False


def refine(problem: Objective) -> Array:
    """From a start near the optimum. A fit that goes astray is tried loosely, then with damping."""
    first = problem.step(problem.start)
    outcomes = [_gauss_newton(first, problem, 0)]
    if outcomes[0].astray and not outcomes[0].settled:
        loose = _gauss_newton(problem.step(problem.start, LOOSE), problem, LOOSE)
        if loose.step is not None and loose.loss <= problem.ceiling:
            outcomes.append(_gauss_newton(loose.step.take(loose.values), problem, 0))
    if first and problem.ceiling == np.inf and (outcomes[0].astray or not outcomes[0].settled):
        sizes = np.where(problem.start == 0, 1, np.abs(problem.start))
        reach = (first.problem.upper - first.problem.lower) / 4
        outcomes.append(
            _damped(
                first,
                np.where(first.problem.linear & (reach < np.inf), reach, sizes),
                DAMPED_STEPS // 2,
            )
        )
    least = min(outcome.loss for outcome in outcomes)
    return min(outcomes, key=lambda x: (not (x.settled and x.loss < 1.05 * least), x.loss)).values


def explore(problem: Objective, trials: Array, starts: int) -> Array:
    """Give the best trials a few steps each, and follow the best of those to their optima."""
    losses = problem.rough_losses(trials)
    order = np.argsort(losses)[: min(3 * starts, int(np.isfinite(losses).sum()))]
    scales = np.subtract(*np.nanquantile(trials, [0.8, 0.2], axis=0)) / 2
    scales = np.where(scales > 0, scales, 1)
    steps = filter(None, map(problem.step, (problem.start, *trials[order])))
    tried = sorted((_damped(step, scales, TRIAL_STEPS) for step in steps), key=lambda x: x.loss)
    finished = [
        x if x.settled else _damped(x.step, scales, DAMPED_STEPS) for x in tried[:starts] if x.step
    ]
    return (
        min(finished, key=lambda x: x.loss * (1 if x.settled else 1.1)).values
        if finished
        else problem.start
    )


def _gauss_newton(step: Step | None, problem: Objective, slack: float) -> _Outcome:
    """Each step solves its approximation outright. No path moves by more than its own spread."""
    outcome, setbacks, pace = _Outcome(problem.start, np.inf, None), 0, 1.0
    for number in range(STEPS):
        if step is None:
            break
        values = polish(step.problem, step.problem.start)
        loss, last = step.problem.loss(values), outcome.loss
        if step.settled(values):
            return _Outcome(values, loss, step, settled=True, astray=setbacks > 0)
        setbacks += loss > 1.5 * last
        if setbacks > 1:
            break
        outcome = _Outcome(values, loss, step)
        if loss > problem.ceiling * (1 if number else 2):
            return outcome
        # Large residuals can make whole steps overshoot back and forth.
        pace = 0.5 if number > 2 and loss > last else pace
        share, before = pace / max(1, step.distance(values)), step
        step = before.take(values, share, slack)
        if step is None:
            setbacks += 1
            step = before.take(values, share / 2, slack)
    return _Outcome(outcome.values, outcome.loss, outcome.step, astray=setbacks > 0)


def _damped(step: Step, scales: Array, count: int) -> _Outcome:
    """Levenberg-Marquardt, in which a move by `scales` costs a share `damping` of the loss."""
    damping, trusted = 0.1, False
    for _ in range(count):
        values = _damped_values(step, scales, damping)
        if damping < 1e-3 and step.settled(
            free := _damped_values(step, scales, min(damping, 1e-6))
        ):
            return _Outcome(free, step.problem.loss(free), step, settled=True)
        after = step.take(values, 1 / max(1, step.distance(values)))
        if after is not None and after.loss <= step.loss * (1 + 1e-9):
            step, damping, trusted = after, max(damping / 8, 1e-12), False
        elif not trusted and step.distance(step.problem.start) > 1e-3:
            # The path was no trajectory, so the loss to beat may have been too low.
            start = step.problem.start
            step, trusted = step.take(start, 1 / max(1, step.distance(start))) or step, True
        elif damping > 1e3:
            break
        else:
            damping, trusted = damping * 10, False
    return _Outcome(step.problem.start, step.loss, step)


def _damped_values(step: Step, scales: Array, damping: float) -> Array:
    problem = step.problem
    start, residuals = problem.start, problem.residuals(problem.start)
    jacobian = np.nan_to_num(problem.jacobian(start), posinf=0, neginf=0) * scales
    slope = residuals @ jacobian
    jacobian[
        :, ((start <= problem.lower) & (slope > 0)) | ((start >= problem.upper) & (slope < 0))
    ] = 0
    left, singular, right = np.linalg.svd(jacobian, full_matrices=False)
    move = -(residuals @ left * singular / (singular**2 + damping * step.loss + 1e-300)) @ right
    return np.asarray(np.clip(start + move * scales, problem.lower, problem.upper))
