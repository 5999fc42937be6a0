"""What comes after the last measurement, by simulating many draws of all that is uncertain."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.inference.noise import FEWEST, Noise
from dolq_engine.inference.scatter import Scatter
from dolq_engine.inference.uncertainty import MOST_FREEDOM, Uncertainty
from dolq_engine.simulation.course import Course
from dolq_engine.simulation.hops import Flow, Legs

DRAWS = 1000
TOLERANCE = 1e-7
# A constant is drawn no further than about this share from its value, since open ones lie along
# curved valleys. The draws are then all made closer, and their outcomes spread out again.
REACH = 0.25
# Drift is added at least this often a step of the data, in at most so many hops.
KICKS, MOST_HOPS = 2, 400


@dataclass(frozen=True, eq=False)
class Draws:
    """Each has an account of the noise and its `scale`, constants, states and coloured errors.

    All lie closer to the first, which is the best estimate, by the factor `closeness`.
    """

    accounts: Indices
    scales: Array
    values: Array
    states: Array
    coloured: Array
    closeness: float

    @staticmethod
    def of(scatter: Scatter, plain: Uncertainty, number: int, rng: np.random.Generator) -> Draws:
        """At the last row of the experiment with that number."""
        fit, found = scatter.accounts.fit, scatter.filtered
        chosen = rng.choice(len(scatter.tried), DRAWS, p=scatter.chances)
        freedom = np.minimum(scatter.freedom[chosen], MOST_FREEDOM)
        scales = scatter.scales[chosen] * np.sqrt(freedom / rng.chisquare(freedom))
        shocks = rng.normal(size=(DRAWS, 1, len(plain.moves))) @ scatter.roots[chosen]
        steps = scatter.steps[chosen] + scales[:, None] * shocks[:, 0]
        means = found.mean[chosen, number] @ np.column_stack([steps, np.ones(DRAWS)])[..., None]
        errors = means[..., 0] + scales[:, None] * _normal(found.covariance[chosen, number], rng)
        # Constants near zero may move far for their size, and do no harm if the rates are linear.
        parameters, moves = fit.parameters, steps @ plain.moves
        sizes = np.where(parameters.log, 1, np.where(parameters.linear, np.inf, np.abs(fit.vector)))
        closeness = REACH / np.max(np.median(np.abs(moves), axis=0) / sizes, initial=REACH)
        middle = steps.mean(0) * (closeness == 1) @ plain.moves, errors.mean(0)
        moves, errors = (
            np.vstack([own, own + closeness * (drawn - own)])
            for own, drawn in zip(middle, (moves, errors), strict=True)
        )
        vectors = np.clip(fit.vector + moves, parameters.lower, parameters.upper)
        last, size = fit.record.rows[number][-1], len(fit.model.states)
        shifts = np.array([fit.tangent.shift(vector)[last] for vector in vectors])
        states = fit.tangent.path[last] + shifts - errors[:, :size]
        values = parameters.values(vectors)[:, number % len(fit.values)]
        first = np.append(scatter.best, chosen), np.append(0, scales * closeness)
        return Draws(*first, values, states, errors[:, size:], float(closeness))


def forecast(
    scatter: Scatter,
    plain: Uncertainty,
    noise: Noise,
    number: int,
    course: Course,
    times: Array,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Each state and observable at the `times`, with the ends of its 95% band as `x_low` and
    `x_high`. A measured one also has `x_measured_low` and `x_measured_high`.
    """
    fit, draws = scatter.accounts.fit, Draws.of(scatter, plain, number, rng)
    model, record = fit.model, fit.record
    now = record.times[record.rows[number][-1]]
    hops = int(np.clip(KICKS * (times[-1] - now) / scatter.accounts.step, 1, MOST_HOPS))
    grid = np.union1d(np.linspace(now, times[-1], hops + 1), times)
    courses = _courses(scatter, draws, course, grid, rng)
    named, table = model.by_name(draws.values.T), {"t": times}
    point = course.at(grid[:, None]) | dict(zip(model.states, courses, strict=True))
    point |= {
        name: formula.evaluate(point, named) + 0 * courses[0]
        for name, formula in model.definitions.items()
        if formula.shape.variables and formula.shape.variables <= point.keys()
    }
    amounts = _amounts(scatter)
    for name in (x for x in (*model.states, *model.definitions) if x in point):
        found = {"": point[name]}
        if name in record.columns:
            found["_measured"] = _measured(scatter, draws, noise, name, point[name], grid, rng)
        for suffix, values in found.items():
            own = values[np.searchsorted(grid, times)]
            low, middle, high = _band(own, draws.closeness, name in amounts, bool(suffix))
            table |= {} if suffix else {name: middle}
            table |= {f"{name}{suffix}_low": low, f"{name}{suffix}_high": high}
    return table


def _amounts(scatter: Scatter) -> set[str]:
    """What has never been below zero, on the path or in the data."""
    fit = scatter.accounts.fit
    record, states = fit.record, zip(fit.model.states, fit.path.T, strict=True)
    measured = {x for x, own in record.columns.items() if record.value[own].min() >= 0}
    return measured | {x for x, path in states if x not in record.columns and path.min() >= 0}


def _courses(
    scatter: Scatter, draws: Draws, course: Course, grid: Array, rng: np.random.Generator
) -> Array:
    """States × times × draws."""
    accounts, fit = scatter.accounts, scatter.accounts.fit
    model, count = fit.model, len(draws.states)
    flow = Flow(model, fit.tangent.task.advance, TOLERANCE, 1e-6 * fit.tangent.sizes)
    signals, tried = course.signals(model, model.named, {}), scatter.tried
    strengths = np.array([accounts.strength(x) for x in tried])[draws.accounts] * draws.scales**2
    forms = np.array([x.drift or "" for x in tried])[draws.accounts]
    amounts = np.isin(model.states, list(_amounts(scatter)))
    path = [np.where(amounts, np.abs(draws.states), draws.states)]
    for begin, end in pairwise(grid):
        legs = Legs.of(signals, np.full(count, begin), np.full(count, end))
        states = flow.over(legs, path[-1], draws.values)
        point = course.at(np.full(count, end)) | legs.arrivals()
        point |= dict(zip(model.states, states.T, strict=True))
        gained = np.zeros((count, len(amounts), len(amounts)))
        for form in accounts.drifts:
            own = strengths * (forms == form) * (end - begin)
            gained += own[:, None, None] * accounts.diffusion(form, point, draws.values.T)
        kicked = states + _normal(np.nan_to_num(gained, posinf=0, neginf=0), rng)
        path.append(np.where(amounts & (states >= 0), np.abs(kicked), kicked))
    return np.moveaxis(np.array(path), 2, 0)


def _measured(
    scatter: Scatter,
    draws: Draws,
    noise: Noise,
    name: str,
    values: Array,
    grid: Array,
    rng: np.random.Generator,
) -> Array:
    """The `values` (times × draws) of a column, as they would be measured."""
    accounts, record = scatter.accounts, scatter.accounts.fit.record
    column, elapsed = record.column[record.columns[name].start], (grid - grid[0])[:, None]
    found = values.copy()
    for k in np.unique(draws.accounts):
        account, own = scatter.tried[k], draws.accounts == k
        part, last = values[:, own], draws.coloured[own, list(record.columns).index(name)]
        sizes = np.sqrt(np.maximum(part, FEWEST)) if noise.counts else part
        variance = noise.additive[column] ** 2 + (noise.proportional[column] * sizes) ** 2
        if account.form != "fitted":
            variance = accounts.variance(account, part, np.array(column))
        kept = account.correlation ** (elapsed / accounts.step) * (account.source == "correlated")
        shift = kept * last * np.sqrt((1 - account.white) * variance)
        if account.source == "totals":
            shift, variance = last, np.abs(part - part[0])
        elif account.source == "correlated":
            variance = variance * (1 - (1 - account.white) * kept**2)
        else:
            variance = variance * account.white
        errors = np.sqrt(variance) * draws.scales[own] * rng.normal(size=part.shape) - shift
        found[:, own] = part * np.exp(errors / part) if noise.log else part + errors
    return found


def _band(values: Array, closeness: float, is_amount: bool, measured: bool) -> Array:
    """The quantiles over draws, spread out again. NaN where more than a few draws failed."""
    centre, failed = values[:, 0], np.isnan(values).mean(1) > 0.025
    filled = np.where(np.isnan(values), centre[:, None], values)
    ends = np.where(failed, np.nan, np.quantile(filled, [0.025, 0.5, 0.975], axis=1))
    wide = centre + (ends - centre) / closeness
    if is_amount and not measured:
        wide = np.where(ends[0] > 0, centre * (ends / centre) ** (1 / closeness), wide)
    wide[1] = ends[1]
    return np.asarray(np.maximum(wide, 0) if is_amount else wide)


def _normal(covariances: Array, rng: np.random.Generator) -> Array:
    """A draw for each of a stack of covariances, which may be singular and of mixed scales."""
    sizes = np.sqrt(np.maximum(covariances.diagonal(axis1=1, axis2=2), 1e-300))
    scaled = np.clip(covariances / sizes[:, None] / sizes[..., None], -1, 1)
    values, vectors = np.linalg.eigh(scaled)
    shocks = np.sqrt(np.maximum(values, 0)) * rng.normal(size=values.shape)
    return np.asarray((vectors @ shocks[..., None])[..., 0] * sizes)
