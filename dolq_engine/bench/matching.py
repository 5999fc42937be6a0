"""Is an equation the true one up to its constants? Values decide, so spelling does not matter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from scipy.optimize import least_squares

from dolq_engine.arrays import Array
from dolq_engine.bench.equations import rates
from dolq_engine.examples.systems import System, read
from dolq_engine.model.functions import apply, symbol
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term

BOX_POINTS = 500
# The true terms must reproduce the answer to this share of their size...
MAX_MISFIT = 1e-4
# ...without any of them changing by more than this share, or a missing term would pass.
MAX_CHANGE = 0.5


def box_around(seen: Array) -> Array:
    """Random points in a box twice as wide as `seen`, whose rows keep their signs."""
    low, high = seen.min(axis=1), seen.max(axis=1)
    margin = (high - low) / 2
    least, most = np.where(low >= 0, low / 2, -np.inf), np.where(high <= 0, high / 2, np.inf)
    lower, upper = (low - margin).clip(min=least), (high + margin).clip(max=most)
    return np.random.default_rng(0).uniform(lower, upper, (BOX_POINTS, len(seen))).T


def terms_match(system: System, answer: Sequence[str], box: Array) -> list[bool]:
    truth = read(system.rhs)
    named = dict(zip(("t", *system.states), box, strict=True))
    with np.errstate(all="ignore"):
        found = rates(read(tuple(answer)), box)
    return [
        project([_loosened(term) for term in truth.equation(state)], named, rate).matches
        for state, rate in zip(system.states, found, strict=True)
    ]


@dataclass(frozen=True)
class Projection:
    """Refitted terms, the relative misfit that is left, and how much the worst term changed."""

    terms: list[Term]
    misfit: float
    change: float

    @property
    def matches(self) -> bool:
        return self.misfit < MAX_MISFIT and self.change <= MAX_CHANGE


@np.errstate(all="ignore")
def project(terms: Sequence[Term], points: Mapping[str, Array], target: Array) -> Projection:
    """Fit the constants of `terms` to `target`, wherever the terms are defined."""
    guess = np.array([value for term in terms for value in term.inner])
    cuts = np.cumsum([term.shape.size for term in terms])[:-1]

    def shapes(inner: Array) -> Array:
        pairs = zip(terms, np.split(inner, cuts), strict=True)
        ones = np.ones_like(target)
        return np.column_stack([t.shape.evaluate(points, list(own)) * ones for t, own in pairs])

    before = shapes(guess) * [term.coefficient for term in terms]
    rows = np.isfinite(before).all(axis=1)
    if not np.isfinite(target[rows]).all():
        return Projection(list(terms), np.inf, np.inf)
    # Each row is measured against its own size, so that rows near a pole do not drown the rest.
    sizes = np.abs(before[rows]).sum(axis=1, keepdims=True)
    sizes += np.median(sizes)
    before, goal = before[rows] / sizes, target[rows] / sizes[:, 0]

    def fit(inner: Array) -> tuple[Array, Array]:
        columns = shapes(inner)[rows] / sizes
        columns[~np.isfinite(columns)] = 0
        peaks = np.abs(columns).max(axis=0).clip(1e-300)
        coefficients = np.linalg.lstsq(columns / peaks, goal)[0] / peaks
        return coefficients, columns * coefficients

    def misfit(inner: Array) -> Array:
        return np.asarray(fit(inner)[1].sum(axis=1) - goal)

    inner = guess
    if guess.size:
        scale = np.where(guess, np.abs(guess), 1)
        precision = {"xtol": 1e-13, "ftol": 1e-13, "gtol": 1e-13}
        try:
            inner = least_squares(misfit, guess, x_scale=scale, **precision).x
        except ValueError:  # the constants ran off to infinity, so the terms are not these
            return Projection(list(terms), np.inf, np.inf)
    coefficients, after = fit(inner)
    parts = zip(terms, coefficients, np.split(inner, cuts), strict=True)
    return Projection(
        [term.with_values([coefficient, *own]) for term, coefficient, own in parts],
        float(np.sqrt(np.mean(misfit(inner) ** 2))),
        float(np.max(np.linalg.norm(after - before, axis=0) / np.linalg.norm(before, axis=0))),
    )


def _loosened(term: Term) -> Term:
    """The term with each number as a constant, but for signs, whole powers and square roots."""
    values = {symbol(f"_inner{index}"): value for index, value in enumerate(term.inner)}

    def loosen(part: sympy.Expr) -> sympy.Expr:
        if part.is_Number:
            name = symbol(f"_inner{len(values)}")
            values[name] = float(part)
            return name
        if part.is_Pow and (part.exp.is_Integer or abs(part.exp) == sympy.S.Half):
            return loosen(part.base) ** part.exp
        if part.is_Mul and part.args[0] == -1:
            return -loosen(-part)
        return apply(part.func, *map(loosen, part.args)) if part.args else part

    if not term.shape.factors:
        return term
    shape, names = Shape.of(loosen(term.shape.expression(list(values))), term.shape.variables)
    return Term.of(shape, term.state).with_values([term.coefficient, *(values[n] for n in names)])
