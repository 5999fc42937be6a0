"""Plausible constants for a model of which nothing is known, and a first path for them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dolq_engine.arrays import Array, Mask
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.inference.steps import Task
from dolq_engine.model.model import Model, start_of
from dolq_engine.model.parts import GIVEN
from dolq_engine.model.seeding import draw_constants
from dolq_engine.simulation.course import jumped
from dolq_engine.simulation.hops import Legs
from dolq_engine.simulation.trajectory import simulate

# Longer records are searched on a part of this many rows.
MOST_ROWS = 2400
# A problem with no start gets the best of this many draws.
FIRST_TRIALS = 64
# A rough simulation has this many hops, and rates are sized at this many points.
ROUGH_HOPS, POINTS = 60, 12
# A process is guessed to turn a state over between this many times an experiment and once a row.
TURNOVERS = 0.3


def amounts(model: Model, smooth: Smooth) -> Mask:
    """The states that no process can carry below zero, if all constants are positive."""
    positive = all(c.log or c.low >= 0 or c.fixed for c in model.constants.values())
    record = smooth.record
    signed = set(record.columns.keys() - smooth.positive)
    signed.update(name for name in record.data.input_names if record.at_rows[name].min() < 0)
    ones = dict.fromkeys(model.constants, 1.0)
    for process in model.processes:
        shape = process.law.shape
        for state, amount in process.yields(ones).items():
            if (amount < 0 or "-" in shape.key) and not shape.vanishes_with(state):
                signed.add(state)
    for _ in model.states:
        for process in model.processes:
            if process.law.shape.variables & signed:
                signed.update(x for x in process.states if not process.law.shape.vanishes_with(x))
    given = all(process.origin == GIVEN for process in model.processes)
    return np.array([given and positive and state not in signed for state in model.states])


def draw(task: Task, smooth: Smooth, count: int, rng: np.random.Generator) -> Array:
    """Parameters at which every process matters on the time scale of the data, and none dominates.

    Rates are nearly products of powers, so Newton's method on the logarithms gets there at once.
    Its unknowns are the constants and the sizes of the states that were not measured.
    """
    model, record = task.model, task.record
    rows = rng.choice(record.rows[0], POINTS)
    curves = smooth.curves(model)
    point = {name: x[rows] for name, x in record.at_rows.items() if name in record.data.variables}
    point |= {name: np.full(POINTS, x) for name, x in record.courses[0].first_doses.items()}
    point |= {state: curve.rows[rows] for state, curve in curves.items()}
    # An input that is seldom on must still be seen on.
    point |= {
        n: np.append(point[n][1:], max(record.at_rows[n], key=abs)) for n in record.data.input_names
    }
    hidden = [state for state in model.states if state not in curves]
    middle = float(np.mean([np.log(_rms(record.value[own])) for own in record.columns.values()]))
    shares = dict(zip(hidden, rng.uniform(0.05, 1.5, (len(hidden), POINTS)), strict=True))
    typical = point | {state: np.exp(middle) * share for state, share in shares.items()}
    typical |= {delay.name: typical[delay.source] for delay in model.delays}

    size = len(model.constants)
    logs = rng.normal(np.repeat([0, middle], [size, len(hidden)]), 1.5, (count, size + len(hidden)))
    logs[::2, :size] += middle  # levels and capacities are as large as the states
    signed = [not c.log and c.low < 0 for c in model.constants.values()]
    signs = np.where(signed & (rng.random((count, size)) < 1 / 3), -1.0, 1.0)
    signs[:, [c.high <= 0 for c in model.constants.values()]] = -1
    seeds = _seeds(model, record, typical, count, rng)
    limits = np.array([(c.low, c.high) for c in model.constants.values()]).T
    fixed = np.array([c.fixed for c in model.constants.values()])

    def constants(logs: Array) -> Array:
        drawn = np.where(np.isnan(seeds), signs * np.exp(logs[:, :size]), seeds)
        return np.where(fixed, model.values, np.clip(drawn, *limits))

    def gauges(logs: Array) -> Array:
        sizes = dict(zip(hidden, np.exp(logs[:, size:].T)[..., None], strict=True))
        at = point | {state: sizes[state] * shares[state] for state in hidden}
        at |= {delay.name: at[delay.source] for delay in model.delays}
        found = _gauges(model, record, at, model.by_name(constants(logs).T[..., None]))
        return np.column_stack([np.broadcast_to(gauge, count) for gauge in found])

    wanted = np.column_stack(list(_wanted(model, record, count, rng)))
    for _ in range(4):
        now = gauges(logs)
        moved = [gauges(logs + 1e-3 * unit) - now for unit in np.eye(logs.shape[1])]
        slopes = np.nan_to_num(np.stack(moved, axis=2) / 1e-3, posinf=0, neginf=0)
        misses = np.nan_to_num(wanted - now, posinf=0, neginf=0)[..., None]
        logs = logs + np.clip((np.linalg.pinv(slopes, 1e-2) @ misses)[..., 0], -15, 15)
    return task.parameters.scaled(constants(logs)[:, task.parameters.constant])


def _seeds(
    model: Model, record: Record, point: dict[str, Array], count: int, rng: np.random.Generator
) -> Array:
    """Lags, and the constants that bend a law within the data. NaN for the rest."""
    seeds = {name: np.full(count, np.nan) for name in model.constants}
    for law in (process.law for process in model.processes):
        drawn = draw_constants(law.shape, point, rng.random((count, law.shape.size)))
        for factor, own in law.shape.split(list(zip(law.constants, drawn.T, strict=True))):
            # A polynomial's constants may as well be rates, so half the time they are left open.
            plain = bool(factor.expression.is_polynomial())
            for name, values in own if factor.variables else ():
                seeds[name] = np.abs(values) if model.constants[name].log else values
                seeds[name][: plain * count // 2] = np.nan
    times = record.times[record.rows[0]]
    for name in (name for delay in model.delays for name in delay.lag.constants):
        seeds[name] = np.ptp(times) / 3 * (3 / len(times)) ** rng.random(count)
    return np.column_stack(list(seeds.values()))


def _gauges(
    model: Model, record: Record, point: dict[str, Array], named: dict[str, Array]
) -> Iterator[Array]:
    """The logarithms of each rate's fastest turnover, and of each start, jump and observable."""
    for alike in _alike(model):
        turnovers = (
            _rms(model.processes[k].rate(point, named) * amount) / _rms(point[state])
            for k in alike
            for state, amount in model.processes[k].yields(named).items()
        )
        yield np.log(np.max(np.broadcast_arrays(*turnovers), axis=0))
    for source, sink in _transfers(model, record):
        yield np.log(_rms(point[sink]) / _rms(point[source]))
    amounts = [*model.starts.items(), *((jump.state, jump.amount) for jump in model.jumps)]
    for state, formula in amounts:
        yield np.log(_rms(formula.evaluate(point, named)) / _rms(point[state]))
    for name, own in record.columns.items():
        if name in model.definitions:
            value, scale = model.definitions[name].evaluate(point, named), record.value[own].std()
            levels = np.atleast_1d(value).max(-1), record.value[own].max()
            yield 3 * np.subtract(*(np.arcsinh(3 * level / scale) for level in levels))


def _wanted(model: Model, record: Record, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """A random aim for each of the gauges."""
    times = np.unique(record.times[record.rows[0]])
    slow, fast = np.log(TURNOVERS / np.ptp(times)), -np.log(np.quantile(np.diff(times), 0.1))
    yield from rng.uniform(slow, fast, (len(_alike(model)), count))
    yield from rng.uniform(-3, 0, (len(_transfers(model, record)), count))
    for state, formula in model.starts.items():
        # An unmeasured state may start at its usual size, or as a seed that grows.
        seed = formula.constants == (start_of(state),)
        yield -seed * rng.exponential(6, count) * (rng.random(count) < 0.5)
    observed = model.definitions.keys() & record.columns
    yield from rng.normal(0, 0.5, (len(model.jumps) + len(observed), count))


def _alike(model: Model) -> list[list[int]]:
    """The processes that have the same rate."""
    groups: dict[object, list[int]] = {}
    for k, process in enumerate(model.processes):
        groups.setdefault(model.rate_of(process), []).append(k)
    return list(groups.values())


def _transfers(model: Model, record: Record) -> list[tuple[str, str]]:
    """Each state that drains into one that no column sizes, which is then likely of a like size."""
    ones, pairs = dict.fromkeys(model.constants, 1.0), []
    observables = (model.definitions[x] for x in model.definitions.keys() & record.columns)
    seen = set(record.columns).union(*(formula.shape.variables for formula in observables))
    for alike in _alike(model):
        moves = [move for k in alike for move in model.processes[k].yields(ones).items()]
        pairs += [(x, y) for x, a in moves for y, b in moves if a < 0 < b and y not in seen]
    return pairs


def _rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(np.square(np.atleast_1d(values)), axis=-1)))


def rough_losses(task: Task, trials: Array) -> Array:
    """The misfit of a coarse simulation of the first experiment, for all the trials at once."""
    model, record = task.model, task.record
    own, values = record.rows[0], task.parameters.values(trials)[:, 0]
    dosed = own[:-1][np.diff(record.times[own]) == 0]
    even = own[np.linspace(0, len(own) - 1, ROUGH_HOPS + 1).round().astype(int)]
    rows = own if len(own) < 2 * ROUGH_HOPS else np.union1d(even, [dosed, dosed + 1])
    path, named = task.measured, model.by_name(values.T)
    shooting = task.shooting(trials[0], np.nan_to_num(path, nan=1.0))
    states = np.tile(path[0], (len(trials), 1))
    point = record.courses[0].at(record.times[:1]) | record.courses[0].first_doses
    for state, formula in model.starts.items():
        states[:, model.states.index(state)] = formula.evaluate(point, named)
    floors = np.nanmedian(np.abs(states), axis=0) + shooting.sizes * np.isfinite(path[0])
    flow = replace(
        shooting.flow, jointly=False, tolerance=1e-3, floors=1e-4 * floors + 1e-12 * floors.max()
    )
    # Delayed states are read off the data, and every signal is taken at its mean over a hop.
    sources = {**record.courses[0].inputs, **shooting.past(0)}
    drives = {name: (name, 0.0) for name in record.data.input_names}
    drives |= {delay.name: (delay.source, delay.lag.evaluate({}, named)) for delay in model.delays}
    owners, losses = np.arange(len(trials)), np.zeros(len(trials))
    for left, row in pairwise([0, *rows.tolist()]):
        begin, span = record.times[left], record.times[row] - record.times[left]
        point = {name: column[row] for name, column in record.at_rows.items()}
        powers, times = (
            np.zeros((len(trials), len(drives), 4)),
            begin + span * np.arange(0.5, 4) / 4,
        )
        for k, (source, lag) in enumerate(drives.values()):
            powers[:, k, 0] = sources[source].at(np.subtract.outer(times, lag)).mean(0)
        legs = Legs(
            tuple(drives), owners, 0 * owners, begin + 0.0 * owners, span + 0.0 * owners, powers
        )
        states = flow.over(legs, states, values) if span else jumped(model, states, point, named)
        point |= dict(zip(model.states, states.T, strict=True))
        for name, seen in record.columns.items():
            guess = (
                point[name]
                if name in model.states
                else model.definitions[name].evaluate(point, named)
            )
            for k in seen.start + np.flatnonzero(record.row[seen] == row):
                value = record.value[k]
                error = (
                    np.log(np.maximum(guess / value, 1e-9)) if task.weights.log else guess - value
                )
                error = np.where(record.side[k] * error > 0, 0, error)
                losses += (error / (1 if task.weights.log else record.value[seen].std() or 1)) ** 2
    return np.nan_to_num(losses, nan=np.inf, posinf=np.inf)


def first_path(task: Task, vector: Array) -> Array:
    """The smoothed measurements, and a simulation for the states that have none.

    Where the simulation follows the measurements too it is taken whole, being a trajectory.
    """
    model, record = task.model, task.record
    measured = task.measured
    if np.isfinite(measured).all():
        return measured
    shooting, parts = task.shooting(vector, np.nan_to_num(measured)), []
    for number, (rows, start) in enumerate(zip(record.rows, shooting.starts(), strict=True)):
        local = model.with_values(shooting.values[number % len(shooting.values)])
        times = record.times[rows]
        found = simulate(local, task.advance, record.courses[number], times[0], start, times, 1e-6)
        parts.append(np.column_stack([found[state] for state in model.states]))
    simulated = np.vstack(parts)
    strays = np.mean((simulated - measured) ** 2, axis=0) > measured.var(0) / 2
    return np.where(strays.any() & np.isfinite(measured), measured, simulated)
