"""From one start to the optimum nearest to it, by Fisher scoring with Levenberg's damping."""

from collections.abc import Iterator

import numpy as np

from dolq_engine.arrays import Array, Mask
from dolq_engine.petab.likelihood import Likelihood, Point

# The longest step, in units of a factor e, or of this share of a linear parameter's range.
REACH, SHARE = 2.0, 1 / 6
MOST_SETBACKS = 5


def descent(
    likelihood: Likelihood, point: Point, tolerance: float, least: float, static: bool = False
) -> Iterator[Point]:
    """Ever better points, until a step promises less than `least` nats.

    If `static`, only those parameters move that need no new integration.
    """
    lower, upper, damping = likelihood.lower, likelihood.upper, 1.0
    movable = np.ones(len(lower), dtype=bool)
    movable[[*likelihood.profiled, *(likelihood.courses.dynamic if static else ())]] = False
    while movable.any() and point.loss < np.inf:
        try:
            gradient, root = likelihood.slopes(point, dynamic=not static)
        except np.linalg.LinAlgError:
            return
        vector, widths = point.vector, upper - lower
        units = np.where(likelihood.log, 1, np.clip(np.abs(vector), widths / 100, SHARE * widths))
        gradient, root = gradient * units, root * units
        curvature, room = root.T @ root, ((lower - vector) / units, (upper - vector) / units)
        if not np.isfinite(curvature.sum() + gradient.sum()):
            return
        free = movable & ~((vector <= lower) & (gradient > 0) | (vector >= upper) & (gradient < 0))
        for setbacks in range(MOST_SETBACKS):
            step, damping = _step(gradient, curvature, free, room, damping)
            promised = -step @ (gradient + curvature @ step / 2)
            if promised < least and not setbacks and damping > least:
                step, damping = _step(gradient, curvature, free, room, least / 10)
                promised = -step @ (gradient + curvature @ step / 2)
            if 0 <= promised < least:
                return
            moved = np.clip(vector + step * units, lower, upper)
            trial = likelihood.at(moved, tolerance, point.solution if static else None)
            gained = point.loss - trial.loss
            if gained < promised / 4 or gained <= 0:
                # Damping must first match the curvature along the step, before it shortens that.
                along = step @ curvature @ step / (step @ step)
                damping = max(4 * damping, along) if gained <= 0 else 2 * damping
            elif gained > promised * 0.6:
                damping /= 4
            if gained > 0:
                break
        else:
            return
        yield (point := trial)


def _step(
    gradient: Array, curvature: Array, free: Mask, room: tuple[Array, Array], damping: float
) -> tuple[Array, float]:
    """A step within `REACH` and the `room`, and its damping. What meets a bound stays there."""
    step, free = np.zeros(len(gradient)), free.copy()
    while free.any():
        rows = curvature[free]
        values, vectors = np.linalg.eigh(rows[:, free])
        pulls = -(gradient[free] + rows[:, ~free] @ step[~free]) @ vectors
        values = np.maximum(values, 0)
        while np.abs(move := vectors @ (pulls / (values + damping))).max() > REACH:
            damping *= max(2, np.abs(move).max() / REACH)
        step[free] = move
        outside = (step < room[0]) | (step > room[1])
        if not outside.any():
            break
        step, free = np.minimum(np.maximum(step, room[0]), room[1]), free & ~outside
    return step, max(damping, 1e-9)
