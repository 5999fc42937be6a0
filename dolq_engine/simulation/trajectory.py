"""One unbroken trajectory from one start: the simulation behind every figure and plot."""

from itertools import pairwise

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.model.model import Model
from dolq_engine.simulation.course import Course, jumped
from dolq_engine.simulation.hops import Advance, Flow, Legs, attainable
from dolq_engine.simulation.signals import Signal, knots_of

TOLERANCE = 1e-11
# Below this share of the largest starting value, a state's error counts as absolute.
FLOOR = 1e-6
# Up to this many hops are made one after another, and the times between then filled in at once.
ANCHORS = 900
# So many times are reached from one anchor.
FILLED = 12
# A hop that fails is tried again in this many parts, and those too, down to this depth.
PARTS, DEPTH = 8, 5
# The past of a delayed state is a spline through this many points a lag.
POINTS_A_LAG = 32
MOST_LAGS = 2000


def simulate(
    model: Model,
    advance: Advance,
    course: Course,
    origin: float,
    start: Array,
    times: Array,
    tolerance: float = TOLERANCE,
) -> dict[str, Array]:
    """Time, states, definitions and inputs at `times`, from the states `start` at `origin`.

    At the time of a dose the value is that before it, or after it if the time is repeated. Values
    are NaN from where the integration fails.
    """
    with np.errstate(all="ignore"):
        run = _Run(model, advance, course, origin, np.array(start, dtype=float), times, tolerance)
        states = run.states()
        point = course.at(times) | dict(zip(model.states, states.T, strict=True))
        delayed = course.signals(model, model.named, run.past)
        known = {name: signal.at(times) for name, signal in delayed.items()} | point
        defined = {
            name: formula.evaluate(known, model.named) + 0 * times
            for name, formula in model.definitions.items()
            if formula.shape.variables and formula.shape.variables <= known.keys()
        }
    return point | defined


def floors_of(start: Array) -> Array:
    """The sizes below which the states' errors count as absolute."""
    floors = FLOOR * np.abs(start)
    return np.where(floors == 0, FLOOR * (floors.max() or FLOOR), floors)


class _Run:
    """The method of steps: between doses, and within one lag, all that drives a model is known."""

    def __init__(
        self,
        model: Model,
        advance: Advance,
        course: Course,
        origin: float,
        start: Array,
        times: Array,
        tolerance: float,
    ) -> None:
        self.model, self.course, self.origin = model, course, origin
        self.start, self.times = start, times
        tolerance = attainable(tolerance, model, np.append(times, origin))
        self.flow = Flow(model, advance, tolerance, floors_of(start))
        self.past = {
            delay.source: Signal.of(np.array([origin]), start[[k]], "held")
            for delay in model.delays
            for k, state in enumerate(model.states)
            if state == delay.source
        }

    def states(self) -> Array:
        times, state = self.times, self.start
        found = np.full((len(times), len(state)), np.nan)
        found[times == self.origin] = state
        edges = self._edges()
        for begin, end in pairwise([*edges, edges[-1]]):
            for order, dose in enumerate(np.flatnonzero(self.course.dose_times == begin), 1):
                doses = {name: column[dose] for name, column in self.course.doses.items()}
                point = self.course.at(np.array(begin)) | doses
                state = jumped(self.model, state, point, self.model.named)
                found[np.flatnonzero(times == begin)[order:]] = state
            if end > begin and np.isfinite(state).all():
                inside = slice(*np.searchsorted(times, [begin, end], side="right"))
                found[inside], state = self._stretch(begin, end, state, times[inside])
        found[~np.logical_and.accumulate(np.isfinite(found).all(1))] = np.nan
        return found

    def _edges(self) -> Array:
        first, last = self.origin, self.times[-1]
        edges = [first, last, *(self.course.dose_times if self.model.jumps else ())]
        lags = [
            d.lag.evaluate({}, self.model.named) for d in self.model.delays if d.source in self.past
        ]
        if lags and last > first:
            edges += list(np.arange(first, last, max(min(lags), (last - first) / MOST_LAGS)))
        return np.unique(np.clip(edges, first, last))

    def _stretch(self, begin: float, end: float, state: Array, times: Array) -> tuple[Array, Array]:
        """The states at `times`, and at the `end`."""
        signals = self.course.signals(self.model, self.model.named, self.past)
        share = (end - begin) / (self.times[-1] - self.origin)
        count = (
            POINTS_A_LAG
            if self.past
            else int(np.ceil(share * min(2 * len(self.times) ** 0.5, ANCHORS - 2)))
        )
        even = np.linspace(begin, end, count + 1)
        knots = knots_of(list(signals.values()))
        anchors = np.union1d(knots[(knots > begin) & (knots < end)], even)
        anchors, states = self._march(signals, anchors, state, DEPTH)
        for name, signal in self.past.items():
            own = states[np.searchsorted(anchors, even), self.model.states.index(name)]
            self.past[name] = Signal.joined(signal, Signal.of(even, own, "smooth"))
        return self._fill(signals, anchors, states, times), states[-1]

    def _fill(
        self, signals: dict[str, Signal], anchors: Array, states: Array, times: Array
    ) -> Array:
        """The states at `times`. Every few are reached first, and are anchors for the others."""
        if len(times) > FILLED * len(anchors):
            some = times[FILLED // 2 :: FILLED // 2]
            found = np.vstack([states, self._fill(signals, anchors, states, some)])
            anchors, firsts = np.unique(np.append(anchors, some), return_index=True)
            states = found[firsts]
        nearest = np.searchsorted(anchors, times, side="right") - 1
        return self._over(Legs.of(signals, anchors[nearest], times), states[nearest])

    def _march(
        self, signals: dict[str, Signal], anchors: Array, state: Array, depth: int
    ) -> tuple[Array, Array]:
        """The states at the anchors, and at any more that an integrator's bounded effort needs."""
        legs = Legs.of(signals, anchors[:-1], anchors[1:])
        states = self._sweep(legs, state)
        done = int(np.isfinite(states).all(1).sum())
        times, found = [anchors[:done]], [states[:done]]
        for hop in range(done - 1, len(anchors) - 1):
            last = found[-1][-1]
            more, reached = anchors[hop : hop + 2], np.stack([last, last * np.nan])
            if np.isfinite(last).all():
                reached[1:] = self._over(legs.some(np.array([hop])), last[None])
                if depth and not np.isfinite(reached).all():
                    finer = np.linspace(more[0], more[1], PARTS + 1)
                    more, reached = self._march(signals, finer, last, depth - 1)
            times.append(more[1:])
            found.append(reached[1:])
        return np.concatenate(times), np.vstack(found)

    def _sweep(self, legs: Legs, state: Array) -> Array:
        """The states after as many of the legs as can be done side by side; NaN after the rest.

        Long records are cut into blocks, each started where the one before it ended in the last
        sweep. A system that forgets its start is settled after a few sweeps.
        """
        count = len(legs.spans)
        states = np.full((count + 1, len(state)), np.nan)
        states[0] = state
        if count < ANCHORS:
            return states
        length = int(2 * np.sqrt(count))
        firsts = np.arange(0, count, length)
        starts = np.tile(state, (len(firsts), 1))
        for _ in range(PARTS):
            now = starts.copy()
            for step in range(length):
                hops = (firsts + step)[firsts + step < count]
                states[hops + 1] = now = self._over(legs.some(hops), now[: len(hops)])
            allowed = 100 * self.flow.tolerance * np.nanmax(np.abs(states), axis=0)
            agree = (np.abs(states[firsts] - starts) <= allowed).all(1)
            if agree.all():
                break
            starts = states[firsts]
        else:
            states[firsts[np.argmin(agree)] + 1 :] = np.nan
        states[~np.logical_and.accumulate(np.isfinite(states).all(1))] = np.nan
        return states

    def _over(self, legs: Legs, states: Array) -> Array:
        values = np.broadcast_to(self.model.values, (len(states), len(self.model.values)))
        return self.flow.over(legs, states, values)
