"""How well a model's simulation matches data, including data that it was not fitted to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.data.dataset import Dataset, Experiment
from dolq_engine.errors import InputError
from dolq_engine.inference.noise import Noise, Weights
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.model.model import Model, start_of
from dolq_engine.simulation.course import Timing
from dolq_engine.simulation.hops import Advance, Flow, attainable
from dolq_engine.simulation.trajectory import TOLERANCE, floors_of, simulate

HELD_OUT = 0.25
# For a forecast the constants are fitted to at most so many experiments, or rows of each, if
# those give the constants of all the data to within this share.
MOST_OTHERS, MOST_EARLY, AGREEING = 100, 20_000, 0.02
# From so many experiments on, they are simulated in step.
MANY = 24

Scores = dict[str, float | None]


def simulated(fit: Fit, advance: Advance, record: Record | None = None) -> Array:
    """Each observation as one unbroken simulation from the fitted start gives it."""
    record = record or fit.record
    count, longest = len(record.rows), max(map(len, record.rows))
    together = count == len(fit.record.rows) >= MANY and longest <= 10 * count
    if together and not (fit.model.delays or fit.model.jumps):
        with np.errstate(all="ignore"):
            if np.isfinite(predicted := _in_step(record, fit, advance)).all():
                return predicted
    return _simulated(record, fit, fit.record.firsts, advance)


def r_squared(record: Record, predicted: Array, among: Indices | None = None) -> Scores:
    """For each column, `among` some observations. None if it is constant or was not predicted."""
    scores: Scores = {}
    for name, own in record.columns.items():
        kept = own if among is None else among[(among >= own.start) & (among < own.stop)]
        values, misses = record.value[kept], record.misses(predicted, kept)
        if values.size:
            with np.errstate(all="ignore"):
                score = 1 - np.mean(misses**2) / values.var()
            scores[name] = float(score) if np.isfinite(score) and np.ptp(values) > 0 else None
    return scores


def restarted(
    model: Model, data: Dataset, timing: Timing, fitter: Fitter, start: Mapping[str, float]
) -> Fit | None:
    """The model on other data, with only free starts fitted. Unmeasured ones begin at `start`."""
    seen = [name for name in data.state_names if name in (*model.states, *model.definitions)]
    record = Record.of(data.arranged(seen), timing, model.origin)
    if not record.columns:
        raise InputError(f"The data hold none of the states {', '.join(model.states)}.")
    smooth = Smooth(record)
    free = {start_of(state) for state in model.states}
    model = model.with_constants(
        lambda c: replace(c, fixed=c.name not in free, varies=c.name in free)
    )
    hidden = [x for x in model.states if x not in (*smooth.curves(model), *model.starts)]
    model = model.with_starts({state: start[state] for state in hidden})
    # R² weighs a column's rows alike, and a short record says little of how its noise varies.
    levels = np.bincount(record.column, smooth.noise.deviations(record, smooth.expected), len(seen))
    levels /= np.bincount(record.column, minlength=len(seen)).clip(1)
    weights = Weights.of(Noise(levels, 0 * levels), record, smooth.expected)
    with np.errstate(all="ignore"):
        return fitter.fit(model, smooth, weights)


def forecast(
    fit: Fit, fitter: Fitter, weigh: Callable[[Smooth], Weights]
) -> tuple[str, Scores] | None:
    """Refit without the last experiment, or the last quarter of the time, and predict that."""
    record, data = fit.record, fit.record.data
    timing = record.timing.model_copy(update={"own_clocks": False})  # the record's data have theirs

    def refitted(experiments: Sequence[Experiment]) -> Fit | None:
        part = Record.of(replace(data, experiments=tuple(experiments)), timing, fit.model.origin)
        starts = fit.tangent.smoother.starts * len(experiments) / len(data.experiments)
        if (
            len(part.value) < 2 * (len(fit.vector) + starts)
            or part.columns.keys() != record.columns.keys()
        ):
            return None
        smooth = Smooth(part)
        return fitter.fit(fit.model, smooth, weigh(smooth), fit.path_on(part), fit.values)

    def quickly(some: Sequence[Experiment], every: Sequence[Experiment]) -> Fit | None:
        refit = refitted(some)
        is_short = sum(len(e.times) for e in some) < sum(len(e.times) for e in every)
        agrees = refit and np.allclose(refit.model.values, fit.model.values, AGREEING, 0)
        return refitted(every) if is_short and not agrees else refit

    if len(record.rows) > 2 and len(fit.values) == 1:
        *others, last = data.experiments
        start = dict(zip(fit.model.states, fit.path[record.firsts[-1]].tolist(), strict=True))
        refit, held = quickly(others[:MOST_OTHERS], others), replace(data, experiments=(last,))
        other = refit and restarted(refit.model, held, timing, fitter, start)
        scores = other and r_squared(other.record, simulated(other, fitter.advance))
        return ("the last experiment", scores) if scores else None
    ends = [e.times[round((len(e.times) - 1) * (1 - HELD_OUT))] for e in data.experiments]
    early = [e.part(e.times <= end) for e, end in zip(data.experiments, ends, strict=True)]
    has_memory = fit.model.delays or fit.model.jumps
    kept = slice(None if has_memory or fit.model.starts else -MOST_EARLY, None)
    if (refit := quickly([e.part(kept) for e in early], early)) is None:
        return None
    # Chaos forgets its start, so a model without a memory goes on from the last fitted state.
    origins = [rows[0 if has_memory else -1] for rows in refit.record.rows]
    predicted = _simulated(record, refit, origins, fitter.advance)
    ahead = record.times[record.row] > np.array(ends)[record.experiment[record.row]]
    return "the last quarter of the time", r_squared(record, predicted, np.flatnonzero(ahead))


def _in_step(record: Record, fit: Fit, advance: Advance) -> Array:
    """The record's observations, with all experiments carried from row to row at once."""
    path = np.empty((len(record.times), len(fit.model.states)))
    tolerance = attainable(TOLERANCE, fit.model, record.times)
    flow = Flow(fit.model, advance, tolerance, floors_of(np.abs(fit.starts).min(0)))
    path[record.firsts], owners = fit.starts, record.experiment[record.left]
    ranks = record.left - record.firsts[owners]
    for hops in np.split(np.argsort(ranks, kind="stable"), np.cumsum(np.bincount(ranks))[:-1]):
        rows, values = record.left[hops], fit.values[owners[hops] % len(fit.values)]
        path[rows + 1] = flow.over(record.hop_legs.some(hops), path[rows], values)
    return replace(fit.tangent.task.shooting(fit.vector, path), record=record).predicted()


def _simulated(record: Record, fit: Fit, origins: Iterable[int], advance: Advance) -> Array:
    """The record's observations, simulated from a row of the fit's path in each experiment."""
    table = {name: np.full(len(record.times), np.nan) for name in record.columns}
    for number, (rows, origin) in enumerate(zip(record.rows, origins, strict=True)):
        model, time = fit.of_experiment(number), fit.record.times[origin]
        later = rows[record.times[rows] >= time]
        course = record.courses[number]
        start = fit.starts[number] if origin == fit.record.firsts[number] else fit.path[origin]
        found = simulate(model, advance, course, time, start, record.times[later])
        for name, column in table.items():
            column[later] = found[name]
    columns = [table[name].take(record.row[own]) for name, own in record.columns.items()]
    return np.concatenate(columns)
