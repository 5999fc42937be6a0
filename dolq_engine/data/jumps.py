"""Two values at one time that are a before and an after, not replicates."""

import numpy as np
import pandas as pd

from dolq_engine.arrays import Array, Mask
from dolq_engine.data.dataset import Experiment
from dolq_engine.errors import InputError

# A jump is this many times the scatter of the values nearby, which replicates hardly ever are.
_CLEAR = 10
# Times on each side that show the scatter, and the fewest in all that are enough.
_NEARBY = 6
_ENOUGH = 3
# Enough repeated times to look at, widest first, to find a jump among stray repeats.
_SUSPECTS = 20


def check_jumps(experiment: Experiment, states: list[str], inside: Mask, source: str) -> None:
    """Stop at a jump, among the rows `inside` the window, that no dose accounts for."""
    times = experiment.times
    if np.diff(times).all():
        return
    dosed = np.isin(times, times[~np.isnan(experiment.doses).all(axis=1)])
    for name, values in zip(states, experiment.states.T, strict=True):
        rows = np.flatnonzero(~np.isnan(values))
        after = _find(times[rows], values[rows], (inside & ~dosed)[rows])
        if after is not None:
            pair = rows[after - 1 : after + 1]
            (old, new), (first, second) = values[pair], experiment.lines[pair]
            raise InputError(
                f"{name} jumps from {old:.4g} to {new:.4g} at t = {times[pair[0]]:g} "
                f"(lines {first} and {second} of {source}). If something was added, put its "
                f"amount on line {first} in a column `dose`, and give `fit` the statement "
                f"`{name} += dose`. Or keep to one side of the jump with "
                "--since or --until, or make the sides experiments with --group."
            )


def _find(times: Array, values: Array, allowed: Mask) -> int | None:
    """The first row after a jump. Only a time with more rows than is usual can hold one."""
    grouped = pd.Series(values).groupby(times)
    sizes = grouped.transform("size").to_numpy()
    if grouped.ngroups <= _ENOUGH:
        return None
    extra = sizes > grouped.size().quantile(0.5, interpolation="lower")
    suspects = 1 + np.flatnonzero((np.diff(times) == 0) & (extra & allowed)[1:])
    suspects = suspects[values[suspects] != values[suspects - 1]]
    widest = suspects[np.argsort(-np.abs(values[suspects] - values[suspects - 1]))][:_SUSPECTS]
    return next((int(row) for row in np.sort(widest) if _is_jump(times, values, extra, row)), None)


def _is_jump(times: Array, values: Array, extra: Mask, row: int) -> bool:
    """Whether the rows before `row` and those from it on are two smooth curves, far apart."""
    sides = [
        _side(times[rows], values[rows], extra[rows])
        for rows in (slice(row - 1, None, -1), slice(row, None))
    ]
    (earlier, before), (later, after) = sides
    if not later.any():  # a lone last value is as likely an outlier
        return False
    if not earlier.any():  # after a lone first one, the record must turn back towards it
        jump = after[0] - before[0]
        if 2 * abs(jump) < np.ptp(values) or jump * (after[-1] - after[0]) > 0:
            return False
    # Noise may grow with the level, so a jump must show among the logarithms too.
    clarity = [_clarity(sides)]
    if min(before.min(), after.min()) > 0:
        clarity.append(_clarity([(at, np.log(side)) for at, side in sides]))
    return max(clarity) > _CLEAR and min(clarity) > _CLEAR / 2


def _clarity(sides: list[tuple[Array, Array]]) -> float:
    """The gap between two sides over their scatter, if each leads up to its own end of it."""
    gap = abs(sides[0][1][0] - sides[1][1][0])
    scatter: list[float] = []
    for at, side in sides:
        moments, position, counts = np.unique(at, return_inverse=True, return_counts=True)
        means = np.bincount(position, side) / counts
        if len(moments) > 2:
            slope = (means[2] - means[1]) / (moments[2] - moments[1])
            if 2 * abs(means[1] - slope * moments[1] - means[0]) > gap:
                return 0.0
        share = np.diff(moments)[:-1] / (moments[2:] - moments[:-2])
        bends = means[1:-1] - (1 - share) * means[:-2] - share * means[2:]
        scatter += [*bends, *(side - means[position])[counts[position] > 1]]
    if len(scatter) < _ENOUGH or not gap:
        return 0.0
    return float(gap / max(np.sqrt(np.mean(np.square(scatter))), 1e-9 * gap))


def _side(times: Array, values: Array, extra: Mask) -> tuple[Array, Array]:
    """The values near the first, by distance in time, up to the next that may be a jump."""
    distance = np.abs(times - times[0])
    near = np.cumsum(np.diff(distance, prepend=0) > 0) <= _NEARBY
    beyond = np.maximum.accumulate(extra & (distance > 0) & (np.diff(distance, prepend=0) == 0))
    return distance[near & ~beyond], values[near & ~beyond]
