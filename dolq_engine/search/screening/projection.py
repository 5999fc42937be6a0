"""Variable projection on many small subsets at once, to give their inner constants a fair trial."""

from collections.abc import Sequence

import numpy as np

from dolq_engine.arrays import Array, Indices, triangle_of
from dolq_engine.inference.rates import STEP
from dolq_engine.model.shapes import Shape
from dolq_engine.scoring.evidence import INNER_SPREAD
from dolq_engine.search.screening.subsets import RIDGE, Subset, Subsets

STEPS = 10
# The share of the trials that goes on after each step, and the number that always does.
SURVIVAL = 0.6
SURVIVORS = 10
KEPT = 24
# The nats that a trial gains by fitting e times better than any subset with as few constants.
WORTH = 6.0
# No step changes a shape by more than this share of its size.
TRUST = 0.7


def tune(subsets: Subsets, trials: Sequence[Subset]) -> list[Subset]:
    """The most promising of the trials, best first, on new columns with better inner constants."""
    room, floor = len(subsets.regression.target) - 2, subsets.regression.floor
    trials = [
        trial for trial in dict.fromkeys(trials) if len(trial) < subsets.constants(trial) < room
    ]
    if not trials:
        return []
    batch, handicaps = _Batch(subsets, trials), _handicaps(subsets, trials)
    best, errors = batch.start.copy(), np.full(len(trials), np.inf)
    hopes, steps, active = errors.copy(), np.zeros_like(best), np.arange(len(trials))
    for _ in range(STEPS):
        tried = np.clip(best + steps, batch.lower, batch.upper)
        error, hope, step = batch.evaluate(active, tried)
        better = error < errors[active]
        won, lost = active[better], active[~better]
        best[won], steps[won] = tried[won], step[better]
        errors[won], hopes[won] = error[better], hope[better]
        steps[lost], hopes[lost] = steps[lost] / 4, np.sqrt(hopes[lost] * errors[lost])
        active = active[hopes[active] + floor < 0.995 * (errors[active] + floor)]
        # A trial that is falling fast will likely fall as far again.
        outlook = hopes[active] ** 2 / errors[active] + floor
        active = active[np.argsort(WORTH * np.log(outlook) + handicaps[active])]
        active = active[: max(int(SURVIVAL * len(active)), SURVIVORS)]
        if not active.size:
            break
    kept = np.argsort(WORTH * np.log(errors + floor) + handicaps)[:KEPT]
    return batch.results(kept[np.isfinite(errors[kept])], best)


def settle(subsets: Subsets, chosen: Sequence[Subset]) -> None:
    """Replace the guessed cost of these subsets' inner constants by the one their slopes give."""
    chosen = [subset for subset in dict.fromkeys(chosen) if subsets.outcomes[subset].guessed]
    if not chosen:
        return
    batch = _Batch(subsets, chosen)
    triangle, _, linear = batch.factorise(np.arange(len(chosen)), batch.start)
    pivots = np.einsum("bkk->bk", triangle)[:, batch.width : -1]
    signals = INNER_SPREAD * pivots * np.take_along_axis(linear, batch.holder, axis=1)
    for subset, signal in zip(chosen, signals, strict=True):
        old = subsets.outcomes[subset]
        cost = np.log1p(signal**2 * subsets.regression.count / old.error).sum() / 2
        subsets.outcomes[subset] = old._replace(score=old.score - old.guessed + cost, guessed=0.0)


def _handicaps(subsets: Subsets, trials: Sequence[Subset]) -> Array:
    """Each trial's cost, less what any subset with as many constants has gained already."""
    counts = np.array([subsets.constants(trial) for trial in trials])
    bars = np.full(counts.max() + 1, np.inf)
    for subset, outcome in subsets.outcomes.items():
        if (count := subsets.constants(subset)) < len(bars):
            bars[count] = min(bars[count], outcome.error)
    costs = subsets.costs
    totals = np.array([costs[list(trial)].sum() for trial in trials])
    return np.asarray(totals / 2 - WORTH * np.log(np.minimum.accumulate(bars))[counts])


class _Batch:
    """Trials padded to one size. Each has columns for its terms, then for its inner constants."""

    def __init__(self, subsets: Subsets, trials: Sequence[Subset]) -> None:
        self.subsets, self.trials = subsets, trials
        target = subsets.regression.target
        self.width = max(map(len, trials))
        depth = max(subsets.constants(trial) - len(trial) for trial in trials)
        total = np.arange(self.width + depth)
        self.table = np.zeros((len(trials), len(total) + 1, len(target) + len(total)))
        self.table[:, -1, : len(target)] = target
        self.table[:, total, len(target) + total] = RIDGE
        self.start, self.lower, self.upper = np.zeros((3, len(trials), depth))
        self.holder = np.zeros((len(trials), depth), dtype=int)
        places: dict[int, list[tuple[int, int, int, int]]] = {}
        for row, trial in enumerate(trials):
            self.table[row, : len(trial), : len(target)] = subsets.columns[list(trial)]
            first = 0
            for place, column in enumerate(trial):
                if inner := subsets.inner[column]:
                    places.setdefault(subsets.owners[column], []).append(
                        (row, place, first, column)
                    )
                    self.start[row, first : first + len(inner)] = inner
                    first += len(inner)
        self.places = []
        for found in places.values():
            term, (rows, place, firsts, _) = subsets.term(found[0][3]), np.array(found).T
            slots = firsts + np.arange(term.shape.size)[:, None]
            self.holder[rows, slots] = place
            self.lower[rows, slots] = [[constant.low] for constant in term.constants[1:]]
            self.upper[rows, slots] = [[constant.high] for constant in term.constants[1:]]
            self.places.append((term.shape, rows, place, slots))

    def factorise(self, active: Indices, inner: Array) -> tuple[Array, Array, Array]:
        """The active trials' QR factors, their columns' lengths and their terms' coefficients."""
        table, norms = self._table(active, inner)
        broken = ~np.isfinite(norms).all(1)
        table[broken] = self.table[active[broken]]
        triangle, plain = triangle_of(table.transpose(0, 2, 1)), slice(self.width)
        linear = np.linalg.solve(triangle[:, plain, plain], triangle[:, plain, -1:])[..., 0]
        return triangle, norms, linear

    def evaluate(self, active: Indices, inner: Array) -> tuple[Array, Array, Array]:
        """Each active trial's squared error, that hoped for after a Gauss-Newton step, the step."""
        triangle, norms, linear = self.factorise(active, inner)
        broken = ~np.isfinite(norms).all(1)
        solution = np.linalg.solve(triangle[:, :-1, :-1], triangle[:, :-1, -1:])[..., 0]
        each, holder = np.arange(len(active))[:, None], self.holder[active]
        change = np.nan_to_num(solution[:, self.width :] / linear[each, holder])
        share = TRUST / np.maximum(np.abs(change).max(1), TRUST)
        step = share[:, None] * change * norms[each, holder] / norms[:, self.width :]
        error = np.where(broken, np.inf, (triangle[:, self.width :, -1] ** 2).sum(1))
        least = triangle[:, -1, -1] ** 2
        return error, least + (error - least) * (1 - share) ** 2, np.nan_to_num(step)

    def results(self, rows: Indices, inner: Array) -> list[Subset]:
        subsets, wanted = self.subsets, []
        for row in rows:
            values = iter(inner[row].tolist())
            curved = (column for column in self.trials[row] if subsets.inner[column])
            wanted += [
                (subsets.owners[k], tuple(next(values) for _ in subsets.inner[k])) for k in curved
            ]
        added = iter(subsets.add(wanted))
        found = [[next(added) if subsets.inner[k] else k for k in self.trials[row]] for row in rows]
        return [tuple(sorted(subset)) for subset in found if min(subset) >= 0]

    def _table(self, active: Indices, inner: Array) -> tuple[Array, Array]:
        """The active trials' columns at these inner constants, and their lengths before scaling."""
        regression = self.subsets.regression
        position = np.full(len(self.trials), -1)
        position[active] = np.arange(len(active))
        rows, columns, blocks = [], [], []
        for shape, own, place, slots in self.places:
            if (alive := position[own] >= 0).any():
                constants = inner[own[alive], slots[:, alive]][..., None]
                value = shape.evaluate(regression.points, list(constants))
                blocks += [value, *_slopes(shape, regression.points, constants, value)]
                rows += [position[own[alive]]] * (1 + len(slots))
                columns += [place[alive], *(self.width + slots[:, alive])]
        weighed = np.vstack(blocks) @ regression.weights
        table, at = self.table[active], (np.concatenate(rows), np.concatenate(columns))
        norms = np.ones((len(active), table.shape[1] - 1))
        norms[at] = np.linalg.norm(weighed, axis=1) + 1e-300
        table[*at, : weighed.shape[1]] = weighed / norms[at][:, None]
        return table, norms


def _slopes(shape: Shape, points: dict[str, Array], inner: Array, value: Array) -> Array:
    """The derivative of a shape by each inner constant, the first axis of `inner`."""
    steps = STEP * np.where(inner == 0, 1, np.abs(inner))
    unit = np.eye(len(inner)).reshape(len(inner), len(inner), *[1] * (inner.ndim - 1))
    return np.asarray((shape.evaluate(points, list(inner[:, None] + unit * steps)) - value) / steps)
