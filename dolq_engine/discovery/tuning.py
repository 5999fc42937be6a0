"""Variable projection on many small subsets at once, to give their inner constants a fair trial."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.fitting.problems import shape_slopes
from dolq_engine.model.terms import Term

# The share of the trials that goes on after each step, and the number that always does.
SURVIVAL = 0.55
SURVIVORS = 8
STEPS = 9
# No step changes a shape by more than this share of its size.
TRUST = 0.7
RIDGE = 1e-11


@dataclass(frozen=True, eq=False)
class Trial:
    """`plain` holds weighed columns of length 1; `terms` are the ones with inner constants."""

    plain: Array
    terms: Sequence[Term]
    inner: Sequence[tuple[float, ...]]
    cost: float


def tune(
    trials: Sequence[Trial],
    points: dict[str, Array],
    weights: Array,
    target: Array,
    worth: float,
    floor: float,
) -> dict[int, list[tuple[float, ...]]]:
    """Better inner constants for the promising trials, by their position.

    `worth` is the nats that a factor of e in the squared error is worth against a trial's cost.
    """
    batch = _Batch(trials, points, weights, target)
    costs = np.array([trial.cost for trial in trials])
    best, errors = batch.start.copy(), np.full(len(trials), np.inf)
    hopes, steps = errors.copy(), np.zeros_like(best)
    active = promising = np.arange(len(trials))
    for number in range(STEPS):
        tried = np.clip(best + steps, batch.lower, batch.upper)
        error, hope, step = batch.evaluate(active, tried)
        better = error < errors[active]
        won = active[better]
        steps[active] /= 4
        best[won], steps[won] = tried[won], step[better]
        errors[won], hopes[won] = error[better], hope[better]
        hopes[active[~better]] = np.sqrt(hopes * errors)[active[~better]]
        ranked = active[np.argsort(worth * np.log(hopes[active] + floor) + costs[active])]
        active = ranked[: max(int(SURVIVAL * len(ranked)), SURVIVORS)]
        promising = active if number <= 1 else promising
        active = active[hopes[active] + floor < (1 - 1e-3) * (errors[active] + floor)]
        if not active.size:
            break
    return {int(k): batch.unpack(k, best[k]) for k in promising if np.isfinite(errors[k])}


class _Batch:
    """Trials padded to one size. Each has columns for its terms, then for its inner constants."""

    def __init__(
        self, trials: Sequence[Trial], points: dict[str, Array], weights: Array, target: Array
    ) -> None:
        self.trials, self.points, self.weights = trials, points, weights
        self.width = max(len(trial.plain) + len(trial.terms) for trial in trials)
        depth = max(sum(map(len, trial.inner)) for trial in trials)
        total = self.width + depth
        self.table = np.zeros((len(trials), total + 1, len(target) + total))
        self.table[:, -1, : len(target)] = target
        self.table[:, np.arange(total), len(target) + np.arange(total)] = RIDGE
        self.start, self.lower, self.upper = np.zeros((3, len(trials), depth))
        self.owner = np.zeros((len(trials), depth), dtype=int)
        places: dict[Term, list[tuple[int, int, int]]] = {}
        for row, trial in enumerate(trials):
            self.table[row, : len(trial.plain), : len(target)] = trial.plain
            first = 0
            for column, (term, inner) in enumerate(
                zip(trial.terms, trial.inner, strict=True), len(trial.plain)
            ):
                own = slice(first, first + len(inner))
                self.start[row, own], self.owner[row, own] = inner, column
                self.lower[row, own] = [constant.low for constant in term.constants[1:]]
                self.upper[row, own] = [constant.high for constant in term.constants[1:]]
                places.setdefault(term, []).append((row, column, first))
                first = own.stop
        self.places = {term: np.array(found) for term, found in places.items()}

    def evaluate(self, active: np.ndarray, inner: Array) -> tuple[Array, Array, Array]:
        """Each active trial's squared error, that after a Gauss-Newton step, and the step."""
        position = np.full(len(self.trials), -1)
        position[active] = np.arange(len(active))
        rows, columns, blocks = [], [], []
        for term, places in self.places.items():
            row, column, first = places[position[places[:, 0]] >= 0].T
            if row.size:
                slots = first + np.arange(term.shape.size)[:, None]
                constants = inner[row, slots][..., None]
                value = term.shape.evaluate(self.points, list(constants))
                blocks += [value, *shape_slopes(term.shape, self.points, constants, value)]
                rows += [position[row]] * (1 + len(slots))
                columns += [column, *(self.width + slots)]
        weighed = np.vstack(blocks) @ self.weights
        norms = np.ones((len(active), self.table.shape[1] - 1))
        at = np.concatenate(rows), np.concatenate(columns)
        norms[at] = np.linalg.norm(weighed, axis=1) + 1e-300
        table = self.table[active]
        table[*at, : weighed.shape[1]] = weighed / norms[at][:, None]
        broken = ~np.isfinite(norms).all(1)
        table[broken] = self.table[active[broken]]
        triangle = np.linalg.qr(table.transpose(0, 2, 1), mode="r")
        solution = np.linalg.solve(triangle[:, :-1, :-1], triangle[:, :-1, -1:])[..., 0]
        plain = slice(self.width)
        linear = np.linalg.solve(triangle[:, plain, plain], triangle[:, plain, -1:])[..., 0]
        each, owner = np.arange(len(active))[:, None], self.owner[active]
        change = np.nan_to_num(solution[:, self.width :] / linear[each, owner])
        share = TRUST / np.maximum(np.abs(change).max(1), TRUST)
        step = share[:, None] * change * norms[each, owner] / norms[:, self.width :]
        error = np.where(broken, np.inf, (triangle[:, self.width :, -1] ** 2).sum(1))
        least = triangle[:, -1, -1] ** 2
        return error, least + (error - least) * (1 - share) ** 2, np.nan_to_num(step)

    def unpack(self, row: int, inner: Array) -> list[tuple[float, ...]]:
        values = iter(inner.tolist())
        return [tuple(next(values) for _ in old) for old in self.trials[row].inner]
