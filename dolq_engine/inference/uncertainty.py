"""Intervals for the constants and for formulas of them, from the data alone."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, permutations

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from dolq_engine.arrays import Array, Mask, triangle_of
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.rates import STEP
from dolq_engine.inference.shooting import DIFFERENCE
from dolq_engine.model.constants import Interval
from dolq_engine.model.model import Model

Formula = Callable[[dict[str, Array]], Array]

# A constant is open if its error exceeds it, and would be this many times less but for the others.
CONFOUNDED = 30.0
# Combinations are sought among at most this many open constants.
MOST_OPEN = 8
# To see if a formula keeps its sign, each constant's logarithm is moved this far.
FAR = 15.0
# With this many degrees of freedom, Student's distribution is the normal one.
MOST_FREEDOM = 1e6


@dataclass(frozen=True, eq=False)
class Posterior:
    """A mixture of Student's distributions of the constants (last axes), a part for each chance.

    A part lies `shifts` from the fit. `roots` are those of the covariances, and `freedom` may
    differ by constant. The parts may come from several `sources` of the errors.
    """

    chances: Array
    shifts: Array
    roots: Array
    freedom: Array
    sources: Array = field(default_factory=lambda: np.zeros(1))

    def reach(self, slopes: Array) -> float:
        """How far to go either way from the fit to hold 95% of a sum of the constants.

        That holds under each source. Their average would be too short whenever the worst is true.
        """
        parts = (self.sources == source for source in np.unique(self.sources))
        return max(self._part(own)._reach(slopes) for own in parts)

    def _part(self, own: Mask) -> Posterior:
        chances = self.chances[own] / self.chances[own].sum()
        return Posterior(chances, self.shifts[own], self.roots[own], self.freedom[own])

    def _reach(self, slopes: Array) -> float:
        shifts, errors = self.shifts @ slopes, np.linalg.norm(self.roots @ slopes, axis=1)
        freedom = np.where(slopes != 0, self.freedom, MOST_FREEDOM).min(1, initial=MOST_FREEDOM)
        widest = float(np.max(np.abs(shifts) + stdtrit(freedom, 0.975) * errors))
        if not 0 < widest < np.inf or (len(shifts) == 1 and not shifts[0]):
            return widest

        def excess(share: float) -> float:
            ends = (np.array([[share], [-share]]) * widest - shifts) / (errors + 1e-9 * widest)
            return float(np.subtract(*stdtr(freedom, ends)) @ self.chances - 0.95)

        return widest * float(brentq(excess, 0, 1.01, rtol=1e-6))


class Uncertainty:
    """Student's intervals, from `effective` independent observations.

    For constants that vary between experiments, they are those of the mean. The data determine
    some directions: a step along each moves the residuals by a column of `basis`, the constants by
    a row of `loadings`, and the fit's parameters by a row of `moves`.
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
        jacobian /= norms
        padded = np.vstack([jacobian, np.zeros((len(norms), len(norms)))])
        _, singular, directions = np.linalg.svd(triangle_of(padded))
        # Directions that are flatter than the error of the derivatives are not determined at all.
        flat = singular < 10 * (DIFFERENCE if fit.tangent.task.differenced else STEP)
        self._mean = (parameters.index[..., None] == np.arange(len(norms))).mean(0) / norms
        self._flat, self._scale = directions[flat], scale
        steep, slopes = directions[~flat], singular[~flat, None]
        steps = steep / slopes
        self._slopes, self._steps, self.loadings = jacobian, steps, steps @ self._mean.T
        self.moves = steps / norms / parameters.chain(fit.vector)
        self._posterior = self.student(scale, freedom)

    @cached_property
    def basis(self) -> Array:
        return np.asarray(self._slopes @ self._steps.T)

    def student(self, scale: float, freedom: float) -> Posterior:
        """For independent errors of this size, in units of the fit's weights."""
        shifts, roots = np.zeros((1, len(self._mean))), scale * self.loadings[None]
        return Posterior(np.ones(1), shifts, roots, np.full((1, 1), freedom))

    def under(self, posterior: Posterior, whole: bool = False) -> Uncertainty:
        """With another distribution. A `whole` one also covers what the fit left undetermined."""
        other = copy(self)
        other._posterior, other._flat = posterior, self._flat[:0] if whole else self._flat
        other._reach = float(stdtrit(min(posterior.freedom.max(), MOST_FREEDOM), 0.975))
        return other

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
        """A `positive` value gets its interval on a log scale, down to zero if it may be that."""
        value, error, alone = self._error(formula)
        if not 0 < error < np.inf or error > max(abs(value), CONFOUNDED * alone):
            return value, None
        reach = self._reach * error
        if positive and reach < value:
            return value, (
                value * float(np.exp(-reach / value)),
                value * float(np.exp(reach / value)),
            )
        if positive:  # the upper end goes on from where the logarithm left it
            return value, (0, float(np.e * reach))
        return value, (value - reach, value + reach)

    def derived(self, formula: Formula) -> tuple[float, Interval | None]:
        """On a log scale if the formula is positive however large the positive constants are."""
        logs = np.array([constant.log for constant in self._model.constants.values()])
        factors = np.exp(np.vstack([np.eye(len(logs)), -np.eye(len(logs))]) * logs * FAR)
        results = formula(self._model.by_name((self._model.values * factors).T))
        return self.estimate(formula, bool(logs.any() and np.all(results > 0)))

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
                value, interval = self.derived(formulas[best])
                found |= {best: (value, interval)} if interval else {}
                covered.append(members)
        return found

    def _is_slight(self, name: str) -> bool:
        """Whether an uncertain constant is merely near zero, and not on its way to infinity."""
        model, points = self._model, self._fit.points
        factors = np.array([(0, 1, 2) if x == name else (1, 1, 1) for x in model.constants])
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
        value, by_constant = gradient(formula, self._model)
        slopes = by_constant @ self._mean
        size = float(np.linalg.norm(slopes))
        lost = np.linalg.norm(self._flat @ slopes) > 1e-3 * size
        error = np.inf if lost else self._posterior.reach(by_constant) / self._reach
        return value, error, self._scale * size


def gradient(formula: Formula, model: Model) -> tuple[float, Array]:
    """The formula's value, and its derivative by each of the model's constants."""
    values = model.values
    steps = STEP * np.where(values == 0, 1, np.abs(values))
    trials = np.column_stack([values, values[:, None] + np.diag(steps)])
    results = formula(model.by_name(trials)) + np.zeros(len(values) + 1)
    return float(results[0]), (results[1:] - results[0]) / steps


def _combinations(names: list[str]) -> Iterator[tuple[set[str], dict[str, Formula]]]:
    def signed(members: tuple[str, ...], last: int, product: bool) -> Formula:
        def formula(named: dict[str, Array]) -> Array:
            *first, final = (named[name] for name in members)
            join, operand = (np.prod, final**last) if product else (np.sum, last * final)
            return np.asarray(join([*first, operand], 0))

        return formula

    for size in (2, 3):
        for members in combinations(names, size):
            formulas = {"*".join(members): signed(members, 1, True)}
            formulas[" + ".join(members)] = signed(members, 1, False)
            for order in (o for o in permutations(members) if list(o[:-1]) == sorted(o[:-1])):
                formulas[f"{'*'.join(order[:-1])}/{order[-1]}"] = signed(order, -1, True)
                formulas[f"{' + '.join(order[:-1])} - {order[-1]}"] = signed(order, -1, False)
            yield set(members), formulas
