"""Intervals for the constants and for formulas of them, from the data alone."""

from collections.abc import Callable, Iterator
from itertools import combinations, permutations

import numpy as np
from scipy.special import stdtrit

from dolq_engine.arrays import Array
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.rates import STEP
from dolq_engine.inference.shooting import DIFFERENCE
from dolq_engine.model.constants import Interval

Formula = Callable[[dict[str, Array]], Array]

# A constant is open if its error exceeds it, and would be this many times less but for the others.
CONFOUNDED = 30.0
# Combinations are sought among at most this many open constants.
MOST_OPEN = 8


class Uncertainty:
    """Student's intervals, from `effective` independent observations.

    For constants that vary between experiments, they are those of the mean.
    """

    def __init__(self, fit: Fit, effective: float) -> None:
        parameters, self._model, self._fit = fit.parameters, fit.model, fit
        freedom = max(effective - fit.spent, 1)
        self._reach = float(stdtrit(freedom, 0.975))
        scale = np.sqrt(len(fit.residuals) * (fit.misfit + fit.weights.floor / 1e4) / freedom)
        jacobian = fit.jacobian / parameters.chain(fit.vector)
        norms = np.linalg.norm(jacobian, axis=0)
        dead = ~(norms > 0) | np.isinf(norms)
        norms[dead], jacobian[:, dead] = 1, 0
        padded = np.vstack([jacobian / norms, np.zeros((len(norms), len(norms)))])
        _, singular, directions = np.linalg.svd(padded, full_matrices=False)
        # Directions that are flatter than the error of the derivatives are not determined at all.
        flat = singular < 10 * (DIFFERENCE if fit.tangent.task.differenced else STEP)
        self._mean = (parameters.index[..., None] == np.arange(len(norms))).mean(0) / norms
        self._flat, self._scale = directions[flat], scale
        self._root = scale * directions[~flat] / singular[~flat, None]

    def interval(self, name: str) -> Interval | None:
        """None for a constant that is fixed, or that the data leave open."""
        constant = self._model.constants[name]
        _, interval = self.estimate(lambda named: named[name], constant.log)
        if interval and self.relative(name) > 1 and not self._is_slight(name):
            return None
        return interval and (max(interval[0], constant.low), min(interval[1], constant.high))

    def relative(self, name: str) -> float:
        """A constant's standard error as a share of its value."""
        value, error, _ = self._error(lambda named: named[name])
        return error / (abs(value) or 1e-300)

    def estimate(self, formula: Formula, positive: bool = False) -> tuple[float, Interval | None]:
        """A `positive` value gets its interval on a log scale, unless it may well be zero."""
        value, error, alone = self._error(formula)
        if not 0 < error < np.inf or error > max(abs(value), CONFOUNDED * alone):
            return value, None
        reach = self._reach * error
        if positive and reach < value:
            return value, (
                value * float(np.exp(-reach / value)),
                value * float(np.exp(reach / value)),
            )
        return value, (max(value - reach, 0 if positive else -np.inf), value + reach)

    def combinations(self, names: list[str]) -> dict[str, tuple[float, Interval]]:
        """Sums, differences, products and ratios of these open constants that the data do fix."""
        found: dict[str, tuple[float, Interval]] = {}
        covered: list[set[str]] = []
        for members, formulas in _combinations(sorted(names)[:MOST_OPEN]):
            errors = {text: self._error(formula) for text, formula in formulas.items()}
            shares = {
                text: error / abs(value) for text, (value, error, _) in errors.items() if value > 0
            }
            best = min(shares, key=shares.__getitem__, default="")
            if best and shares[best] < 1 / 4 and not any(known <= members for known in covered):
                value, interval = self.estimate(formulas[best])
                found |= {best: (value, interval)} if interval else {}
                covered.append(members)
        return found

    def _is_slight(self, name: str) -> bool:
        """Whether an uncertain constant is merely near zero, and not on its way to infinity."""
        model, points = self._model, self._fit.points
        factors = np.where(np.array(list(model.constants))[:, None] == name, [0, 1, 2], 1)
        found = model.rates(points, (model.values[:, None] * factors)[..., None])
        none, once, twice = np.stack(np.broadcast_arrays(*found, np.zeros((3, 1)))[:-1], axis=1)
        bend, part, whole = (
            np.linalg.norm(x, axis=-1) for x in (twice - 2 * once + none, once - none, once)
        )
        return bool(
            np.all((bend <= part / 4) & ((part <= whole / 2) | (not model.constants[name].log)))
        )

    def _error(self, formula: Formula) -> tuple[float, float, float]:
        """The value, its standard error, and that error if each constant were fitted alone."""
        values = self._model.values
        steps = STEP * np.where(values == 0, 1, np.abs(values))
        trials = np.column_stack([values, values[:, None] + np.diag(steps)])
        results = formula(self._model.by_name(trials)) + np.zeros(len(values) + 1)
        slopes = (results[1:] - results[0]) / steps @ self._mean
        size = float(np.linalg.norm(slopes))
        lost = np.linalg.norm(self._flat @ slopes) > 1e-3 * size
        error = np.inf if lost else float(np.linalg.norm(self._root @ slopes))
        return float(results[0]), error, self._scale * size


def _combinations(names: list[str]) -> Iterator[tuple[set[str], dict[str, Formula]]]:
    def signed(members: tuple[str, ...], last: int, product: bool) -> Formula:
        def formula(named: dict[str, Array]) -> Array:
            *first, final = (named[name] for name in members)
            return np.asarray(
                np.prod(first, 0) * final**last if product else sum(first) + last * final
            )

        return formula

    for size in (2, 3):
        for members in combinations(names, size):
            formulas = {"*".join(members): signed(members, 1, True)}
            formulas[" + ".join(members)] = signed(members, 1, False)
            for order in (o for o in permutations(members) if list(o[:-1]) == sorted(o[:-1])):
                formulas[f"{'*'.join(order[:-1])}/{order[-1]}"] = signed(order, -1, True)
                formulas[f"{' + '.join(order[:-1])} - {order[-1]}"] = signed(order, -1, False)
            yield set(members), formulas
