"""Experiments as subjects of one population, by the alternation of Lindstrom and Bates (1990).

The model is made linear about each subject's constants, a mixed model gives them new ones, and so
on. A constant that keeps its sign is normal in its logarithm. Starts are each subject's own.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import stdtrit

from dolq_engine.arrays import Array, Mask
from dolq_engine.inference.mixed import Mixed, Subjects
from dolq_engine.inference.noise import Weights, independent_share
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.inference.uncertainty import Formula, Posterior, gradient
from dolq_engine.model.constants import Interval

# Fewer experiments than this show no distribution.
FEWEST_SUBJECTS = 3
# A constant varies if that gains this many nats, and the logarithm of the number of constants.
VARIES = 2.0
# A step moves no constant further than this, and the last one by less than the second.
STRIDE, SETTLED = 1.0, 2e-3
MOST_STEPS = 25
# Separate fits may run off along a valley, so they start within this many deviations of the median.
TAME = 2.5
# The prior of a centre, or of a start that was not measured, is this wide in the logarithm.
WIDTH = 2.3
# The chance that any covariate is named which has no effect.
FALSE_ALARM = 0.05


@dataclass(frozen=True, eq=False)
class Scale:
    """The constants at the `places` of a model's table: in logarithms, or else in `units`."""

    places: list[int]
    log: Mask
    units: Array

    @staticmethod
    def of(fit: Fit) -> Scale:
        constants = list(fit.model.constants.values())
        places = [k for k, c in enumerate(constants) if not (c.fixed or c.name.endswith("(0)"))]
        values = fit.values[:, places]
        log = np.asarray((values > 0).all(0) | (values < 0).all(0))
        sizes = np.where(log, np.sign(values[0]), np.abs(values).mean(0))
        return Scale(places, log, np.where(sizes == 0, 1, sizes))

    def scaled(self, table: Array) -> Array:
        shares = table[..., self.places] / self.units
        return np.where(self.log, np.log(np.maximum(shares, 1e-300)), shares)

    def natural(self, scaled: Array, table: Array) -> Array:
        """The table with these constants in it."""
        table = np.array(np.broadcast_to(table, (*scaled.shape[:-1], table.shape[-1])))
        table[..., self.places] = self.units * np.where(self.log, np.exp(scaled), scaled)
        return table

    def slopes(self, table: Array) -> Array:
        return np.where(self.log, table[..., self.places], self.units)


@dataclass(frozen=True, eq=False)
class Population:
    """The model of `fit` has the centres, and its table each subject's likeliest values.

    `starts` is what the subjects' unmeasured starts cost, in nats.
    """

    fit: Fit
    scale: Scale
    mixed: Mixed
    starts: float

    @cached_property
    def names(self) -> list[str]:
        return [list(self.fit.model.constants)[k] for k in self.scale.places]

    @property
    def spreads(self) -> dict[str, float]:
        """The SD between subjects: of the logarithm, for a constant that keeps its sign."""
        sizes = self.mixed.spreads * np.where(self.scale.log, 1, self.scale.units)
        return {name: x for name, x in zip(self.names, sizes.tolist(), strict=True) if x}

    @cached_property
    def between(self) -> Array:
        """A root of the covariance between subjects, of all the model's constants."""
        return self._of_all(self.mixed.between)

    @cached_property
    def posterior(self) -> Posterior:
        """Of the centres. Those of constants that vary together are in error together."""
        mixed, count = self.mixed, len(self.mixed.design)
        together = (mixed.between - np.diag(mixed.spreads**2)) / count
        root = self._of_all(mixed.noise * mixed.root.T @ mixed.root + together)
        varying = np.isin(list(self.fit.model.constants), list(self.spreads))
        freedom = np.where(varying, count - 1, mixed.subjects.freedom)
        return Posterior(np.ones(1), 0 * root[:1], root[None], freedom[None])

    @property
    def inflation(self) -> float:
        """The noise's variance over that of the residuals, which the subjects' values lessen."""
        fit = self.fit
        return max(self.mixed.squares / len(fit.residuals) / (fit.misfit + fit.weights.floor), 1)

    @property
    def unlikelihood(self) -> float:
        """What the log-likelihood loses when the subjects' values are integrated out."""
        return float(len(self.fit.residuals) / 2 * np.log(self.inflation)) + self.mixed.volume

    @property
    def cost(self) -> float:
        """The nats that the centres, the spreads and the starts cost the evidence."""
        mixed, smoother = self.mixed, self.fit.tangent.smoother
        errors = np.linalg.svd(mixed.root, compute_uv=False) * np.sqrt(mixed.noise)
        starts = max(smoother.volume - smoother.starts * np.log(mixed.noise) / 2, 0) + self.starts
        return float(
            np.log(np.hypot(1, WIDTH / errors)).sum() + starts + VARIES * len(self.spreads)
        )

    def spread_of(self, formula: Formula) -> float | None:
        """The same for a formula of the constants."""
        value, slopes = gradient(formula, self.fit.model)
        spread = float(np.linalg.norm(self.between @ slopes))
        logs = self.scale.log[slopes[self.scale.places] != 0].all() and value > 0
        return spread / (value if logs else 1) if 0 < spread < np.inf else None

    def covariates(
        self, traits: dict[str, Array], logs: dict[str, Array]
    ) -> dict[str, dict[str, tuple[float, Interval]]]:
        """By constant: its slope by each trait that explains some of its spread.

        For a constant on a log scale, the `logs` take the place of those traits.
        """
        mixed, count, varying = self.mixed, len(self.mixed.design), self.mixed.ratios > 0
        left = list(product(np.flatnonzero(varying).tolist(), traits))
        kept: list[tuple[int, str]] = []
        level = 1 - FALSE_ALARM / 2 / max(len(left), 1)

        def tried(pair: tuple[int, str]) -> Mixed:
            trait = (traits | logs if self.scale.log[pair[0]] else traits)[pair[1]]
            column = np.outer(trait - trait.mean(), np.arange(len(varying)) == pair[0])
            return Mixed.of(mixed.subjects, varying, np.dstack([mixed.design, column]))

        def errors(model: Mixed) -> Array:
            return np.asarray(np.linalg.norm(model.root, axis=0) * np.sqrt(model.noise))

        while left and (freedom := count - 2 - len(kept)) > 2:
            models = {pair: tried(pair) for pair in left}
            sizes = {pair: abs(x.effects[-1]) / errors(x)[-1] for pair, x in models.items()}
            # What falls short of even a lenient test is not tried again.
            left = sorted((pair for pair in left if sizes[pair] > 2), key=sizes.__getitem__)
            if not left or sizes[left[-1]] < stdtrit(freedom, level):
                break
            kept.append(left.pop())
            mixed = models[kept[-1]]
        found: dict[str, dict[str, tuple[float, Interval]]] = {}
        reaches = stdtrit(count - 1 - len(kept), 0.975) * errors(mixed)
        for k, (place, trait) in enumerate(kept, len(varying)):
            unit = 1 if self.scale.log[place] else self.scale.units[place]
            value, reach = float(mixed.effects[k] * unit), float(reaches[k] * unit)
            found.setdefault(self.names[place], {})[trait] = value, (value - reach, value + reach)
        return found

    def _of_all(self, covariance: Array) -> Array:
        sizes = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        values, vectors = np.linalg.eigh(covariance / np.outer(sizes, sizes))
        root = np.zeros((len(values), len(self.fit.model.constants)))
        slopes = sizes * self.scale.slopes(self.fit.model.values) * (covariance.diagonal() > 0)
        root[:, self.scale.places] = (vectors * np.sqrt(np.maximum(values, 0))).T * slopes
        return root


def population(
    fit: Fit, fitter: Fitter, weigh: Callable[[Fit], Weights], asked: Collection[str] | None
) -> Population | None:
    """The `asked` constants vary, or else those that the evidence says.

    None if that cannot be fitted, or if the fit's constants are shared and may stay so.
    """
    scale, constants = Scale.of(fit), list(fit.model.constants.values())
    if len(fit.record.rows) < FEWEST_SUBJECTS or not scale.places:
        return None
    names = [constants[k].name for k in scale.places]
    subjects = _linearized(fit, scale)[0]
    varying = np.isin(names, list(names if asked is None else asked))
    if any(constants[k].varies for k in scale.places):
        middle = np.median(subjects.at, axis=0)
        apart = np.abs(subjects.at - middle)
        reach = TAME / 0.6745 * np.median(apart, axis=0)
        tame = np.clip(subjects.at, middle - reach, middle + reach)
        fit = _moved(fit, fitter, fit.weights, scale, tame, varying) or fit
    elif asked is None and not _chosen(subjects, varying).any():
        return None
    while True:
        fit = _settled(fit, fitter, weigh, scale, varying)
        subjects, _, starts = _linearized(fit, scale)
        chosen = varying if asked is not None else _chosen(subjects, varying)
        if (chosen == varying).all():
            break
        varying = chosen
    mixed = Mixed.of(subjects, varying)
    if not np.isfinite(mixed.cost) or any(
        fit.model.constants[name].varies != own for name, own in zip(names, varying, strict=True)
    ):
        return None
    centres = _bounded(fit, scale.natural(mixed.centres[0], fit.model.values))
    centres[scale.places] = np.where(varying, centres[scale.places], fit.values[0, scale.places])
    return Population(replace(fit, model=fit.model.with_values(centres)), scale, mixed, starts)


def _chosen(subjects: Subjects, varying: Mask) -> Mask:
    """Without the constants whose spread does not pay its way, the least useful first."""
    cost = Mixed.of(subjects, varying).cost
    while varying.any():
        fewer = [varying & (np.arange(len(varying)) != k) for k in np.flatnonzero(varying)]
        costs = [Mixed.of(subjects, some).cost for some in fewer]
        if min(costs) - cost > VARIES + np.log(len(varying)):
            break
        varying, cost = fewer[int(np.argmin(costs))], min(costs)
    return varying


def _settled(
    fit: Fit, fitter: Fitter, weigh: Callable[[Fit], Weights], scale: Scale, varying: Mask
) -> Fit:
    pace, last = np.ones((len(fit.record.rows), 1)), np.zeros((1, 1))
    for _ in range(MOST_STEPS):
        subjects, follow, _ = _linearized(fit, scale)
        mixed = Mixed.of(subjects, varying)
        step = mixed.centres + mixed.deviations - subjects.at
        # A subject whose steps swing to and fro takes shorter ones.
        swings = np.sum(step * last, axis=1, keepdims=True) < 0
        pace, last = np.where(swings, pace / 2, np.minimum(1.5 * pace, 1)), step
        for share in (1, 1 / 4, 1 / 16):
            taken = share * pace * step / np.maximum(np.abs(step).max(1, keepdims=True) / STRIDE, 1)
            at = subjects.at + taken
            at = np.where(varying, at, np.median(at, axis=0))
            if moved := _moved(follow(at - subjects.at), fitter, weigh(fit), scale, at, varying):
                break
        else:
            break
        fit = moved
        if np.abs(taken).max() < SETTLED:
            break
    return fit


def _moved(
    fit: Fit, fitter: Fitter, weights: Weights, scale: Scale, at: Array, varying: Mask
) -> Fit | None:
    """The fit with the constants `at`, and only its free starts adjusted."""
    own = dict(
        zip(np.array(list(fit.model.constants))[scale.places], varying.tolist(), strict=True)
    )
    model = fit.model.with_constants(lambda c: replace(c, varies=own.get(c.name, c.varies)))
    table = _bounded(fit, scale.natural(np.where(varying, at, at.mean(0)), fit.values))
    several = any(constant.varies for constant in model.constants.values())
    moved = fitter.held().fit(model, fit.smooth, weights, fit.path, table if several else table[:1])
    return moved if moved and moved.converged else None


def _bounded(fit: Fit, table: Array) -> Array:
    limits = np.array([(c.low, c.high) for c in fit.model.constants.values()]).T
    return np.asarray(np.clip(table, *limits))


def _linearized(fit: Fit, scale: Scale) -> tuple[Subjects, Callable[[Array], Fit], float]:
    """Also how the starts that are constants follow a step of the others, and what they cost."""
    record, parameters, size = fit.record, fit.parameters, len(scale.places)
    count, owner = len(record.rows), record.experiment[record.row]
    table = np.broadcast_to(fit.values, (count, fit.values.shape[1]))
    starts = [k for k in np.unique(parameters.constant).tolist() if k not in scale.places]
    places, first = [*starts, *scale.places], len(starts)
    units = np.hstack([np.where(table == 0, 1, table)[:, starts], scale.slopes(table)])
    index = parameters.index[owner % len(parameters.index)][:, places]
    slopes = np.take_along_axis(fit.jacobian, index, 1) / parameters.chain(fit.vector)[index]
    rows = np.column_stack([slopes * units[owner], fit.residuals])
    # A start has a loose prior, and the other columns a row each so that the triangle is whole.
    noise = np.sqrt(fit.misfit + fit.weights.floor)
    padding = np.diag(np.repeat([noise / WIDTH, 1e-9 * noise], [first, size + 1]))
    triangles, left = np.empty((count, *padding.shape)), np.empty(len(owner))
    order = np.argsort(owner, kind="stable")
    for k, own in enumerate(np.split(order, np.cumsum(np.bincount(owner, minlength=count))[:-1])):
        basis, triangles[k] = np.linalg.qr(np.vstack([rows[own], padding]))
        left[own] = basis[: len(own), -1] * triangles[k, -1, -1]
    squares = float(left @ left) + fit.weights.floor * len(left)
    spare = np.sum(record.side == 0) - fit.tangent.smoother.starts - count * (first + size)
    least = fit.weights.floor * len(left) / squares  # errors below the precision are independent
    freedom = max(float(spare * max(independent_share(left), least)), min(int(spare), count), 1)
    lead, rest = triangles[:, :first], triangles[:, first:-1]
    subjects = Subjects(scale.scaled(table), rest[..., first:-1], rest[..., -1], squares, freedom)

    def follow(step: Array) -> Fit:
        pull = lead[..., first:] @ np.column_stack([step, np.ones(count)])[..., None]
        change = np.clip(-np.linalg.solve(lead[..., :first], pull)[..., 0], -STRIDE, STRIDE)
        values, logs = table.copy(), np.array([c.log for c in fit.model.constants.values()])[starts]
        values[:, starts] += units[:, :first] * np.where(logs, np.expm1(change), change)
        return replace(fit, values=values)

    narrowing = np.abs(lead[..., :first].diagonal(axis1=1, axis2=2)) * WIDTH / noise
    return subjects, follow, float(np.log(narrowing).sum())
