"""The data in words, which is all that the Sampler learns of the rows."""

from itertools import combinations

import numpy as np

from dolq_engine.api import Array, Dataset, Feedback, Scored

SWING = 0.25  # a turn counts once this share of the range is retraced, which noise rarely does
SETTLED = 0.05  # the share of its range within which a settled state stays at the end
CONSERVED = 0.1  # a sum is constant if it varies by this share of its steadiest member
MOST_SUMMED = 10  # states; the number of their sums doubles with each
EXPLAINED = 0.3  # the share of a residual's variance that makes a variable worth naming
BIASED = 3.0  # standard errors by which the residuals of a stretch of time must miss zero


def behaviour(data: Dataset) -> list[str]:
    """How each measured state moves in the longest experiment, and which sums are conserved."""
    rows = max(data.experiments, key=lambda experiment: len(experiment.times)).states
    series = dict(zip(data.state_names, rows.T, strict=True))
    measured = {name: x for name, x in series.items() if np.isfinite(x).sum() > 2}
    courses = [f"{name} {_course(x[np.isfinite(x)])}" for name, x in measured.items()]
    return courses + _conserved(measured)


def leftovers(feedback: Feedback) -> dict[str, list[str]]:
    """For each equation, the variables that its residual still depends on, strongest first."""
    found = {}
    for state, residual in feedback.unexplained.items():
        shares = {name: _explained(residual, x) for name, x in feedback.points.items()}
        names = sorted((n for n in shares if shares[n] > EXPLAINED), key=lambda n: -shares[n])
        if names:
            found[state] = names[:2]
    return found


def misses(scored: Scored) -> list[str]:
    """Where in time a fit runs above or below each column."""
    found = []
    for name, residuals in scored.residuals.items():
        parts = np.array_split(residuals[np.argsort(scored.times[name], kind="stable")], 3)
        words = [
            f"too {'low' if part.mean() > 0 else 'high'} {when}"
            for when, part in zip(("early", "midway", "late"), parts, strict=True)
            if len(part) > 1 and abs(part.mean()) > BIASED * part.std() / np.sqrt(len(part))
        ]
        found += [f"{name} is {' and '.join(words)}"] * bool(words)
    return found


def _course(values: Array) -> str:
    width = float(np.ptp(values))
    if width == 0:
        return "is constant"
    moves = _moves(values, SWING * width)
    words = "oscillates" if len(moves) > 2 else ", then ".join(moves)
    end = values[-max(3, len(values) // 4) :]
    return words + " and levels off" * bool(np.ptp(end) < SETTLED * width)


def _moves(values: Array, swing: float) -> list[str]:
    """The rises and falls that are larger than `swing`."""
    moves: list[str] = []
    low = high = values[0]
    for value in values.tolist():
        low, high = min(low, value), max(high, value)
        move = "rises" if value - low > swing else "falls" if high - value > swing else None
        if move and moves[-1:] != [move]:
            moves.append(move)
        if moves:
            low, high = (high, high) if moves[-1] == "rises" else (low, low)
    return moves


def _conserved(series: dict[str, Array]) -> list[str]:
    """The smallest sums of states that stay constant."""
    found: list[tuple[str, ...]] = []
    names = list(series)[:MOST_SUMMED]
    for group in (g for size in range(2, len(names) + 1) for g in combinations(names, size)):
        table = np.column_stack([series[name] for name in group])
        table = table[np.isfinite(table).all(axis=1)]
        if len(table) < 3 or any({*smaller} <= {*group} for smaller in found):
            continue
        if table.sum(axis=1).std() < CONSERVED * table.std(axis=0).min():
            found.append(group)
    return [f"{' + '.join(group)} stays constant" for group in found[:3]]


def _explained(residual: Array, values: Array) -> float:
    """The share of the residual's variance that a cubic in `values` explains."""
    usable = np.isfinite(residual) & np.isfinite(values)
    residual, values = residual[usable], values[usable]
    if len(values) < 10 or np.ptp(values) == 0 or np.ptp(residual) == 0:
        return 0.0
    residual = residual / np.abs(residual).max()
    powers = np.vander((values - values.mean()) / np.ptp(values), 4)
    left = residual - powers @ np.linalg.lstsq(powers, residual)[0]
    return float(1 - left.var() / residual.var())
