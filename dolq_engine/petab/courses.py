"""The states at each measurement: under its condition, and after any pre-equilibration."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import casadi
import numpy as np
import sympy

from dolq_engine.arrays import Array, Indices
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME, numeric, symbol
from dolq_engine.model.model import Model
from dolq_engine.model.reading import read_model
from dolq_engine.petab.problem import Problem
from dolq_engine.petab.sensitivities import Sensitivities
from dolq_engine.petab.symbols import Compiled, Scope, column
from dolq_engine.simulation.paths import Follow, Journey, Path
from dolq_engine.simulation.trajectory import FLOOR

# A first step is this share of the time that is to pass. Steps grow fivefold.
FIRST_STEP = 1e-4
# The way to a steady state is cut into legs, each this many times as long as all before it.
LONGER, MOST_LEGS = 30.0, 9
# A state is steady once it moves by less than this share over the second half of a leg.
STEADY = 1e-6
# A leg keeps this share of the time away from a switch, so that its rates are those of one side.
MARGIN = 1e-13


@dataclass(frozen=True, eq=False)
class Course:
    """One run of the model, with its `rows` of the measurements, in order of their `times`.

    `kept` marks the states that go on from the course `before`. An infinite time is the last.
    """

    condition: int
    before: int | None
    kept: Array
    rows: Indices
    times: Array


@dataclass(frozen=True, eq=False)
class Leg:
    """A smooth stretch, with a slice of its course's times. It begins at that `switch`, if any."""

    path: Path
    own: slice
    switch: int | None


@dataclass(frozen=True, eq=False)
class Solution:
    """`states` has a row for each measurement. The lists have an entry for each course."""

    states: Array
    values: Array
    starts: list[Array]
    legs: list[list[Leg]]


def dynamics(problem: Problem) -> Model:
    model = read_model([*problem.dynamics, *(f"{x} := {f}" for x, f in problem.rules.items())])
    return replace(model, definitions={}).with_processes(model.processes)


class Courses:
    """`scopes` has each condition's values at time zero, as functions of the symbols `vector`."""

    def __init__(
        self,
        problem: Problem,
        model: Model,
        follow: Follow,
        scopes: Mapping[str, Scope],
        vector: Any,
    ) -> None:
        self.problem, self.model, self._follow = problem, model, follow
        self.places, self.all = _courses(problem, model)
        self._span, self._size, self._count = problem.span, len(model.states), len(model.constants)
        switches, tables = list(_switches(model)), []
        for scope in scopes.values():
            named = {x: c.value if c.fixed else scope[x] for x, c in model.constants.items()}
            symbols = {name: casadi.SX(value) for name, value in named.items()}
            moments = [numeric(moment, casadi)(symbols) for moment in switches]
            tables.append(column([*named.values(), *(scope[x] for x in model.states), *moments]))
        slopes = casadi.jacobian(casadi.vertcat(*tables), vector)
        rows, columns = slopes.sparsity().get_triplet()
        self.dynamic = sorted(set(columns))
        self._tables = Compiled([vector], [casadi.horzcat(*tables).T])
        self._chains = Compiled([vector], [slopes[:, self.dynamic]])
        time, state = casadi.SX.sym("t"), casadi.SX.sym("x", self._size)
        values = casadi.SX.sym("values", self._count)
        point = dict(zip(model.states, state.nonzeros(), strict=True)) | {TIME: time}
        rates = column(model.rates(point, values.nonzeros(), casadi))
        moving = sorted({row % tables[0].numel() for row in rows} & set(range(self._count)))
        self._rates = Compiled([time, state, values], [rates])
        self._sensitivities = Sensitivities(rates, time, state, values, moving)

    def solve(self, vector: Array, tolerance: float) -> Solution | None:
        """None if an integration fails, or a steady state is not reached."""
        [tables] = self._tables(vector)
        values, starts, switches = self._parts(tables)
        states = np.empty((len(self.problem.measurements), self._size))
        solution, ends = Solution(states, values, [], []), list[Array]()
        for course in self.all:
            k = course.condition
            start = starts[k]
            if course.before is not None:
                start = np.where(course.kept, ends[course.before], start)
            sizes = sorted(filter(None, np.abs(starts[k]).tolist())) or [1.0]
            floors = np.full(self._size, FLOOR * sizes[len(sizes) // 2])
            journey = Journey(start, 0, 0, 0, values[k], tolerance, floors)
            if (legs := self._legs(course, journey, switches[k])) is None:
                return None
            ends.append(legs[-1].path.cubics[-1].sum(0) if legs else start)
            found = np.empty((len(course.times), self._size))
            found[:] = start
            for leg in legs:
                found[leg.own] = leg.path.at(_within(leg, course))
            states[course.rows] = found[: len(course.rows)]
            solution.starts.append(start)
            solution.legs.append(legs)
        return solution

    def slopes(self, vector: Array, solution: Solution) -> Array:
        """The derivative of each measurement's states by the `dynamic` parameters."""
        result = np.zeros((*solution.states.shape, len(self.dynamic)))
        if not self.dynamic:
            return result
        [chains] = self._chains(vector)
        of_values, of_starts, of_switches = self._parts(
            chains.reshape(len(solution.values), -1, len(self.dynamic))
        )
        ends = list[Array]()
        for course, legs in zip(self.all, solution.legs, strict=True):
            k = course.condition
            now, values = of_starts[k], solution.values[k]
            if course.before is not None:
                now = np.where(course.kept[:, None], ends[course.before], now)
            found = now[None].repeat(len(course.times), axis=0)
            for last, leg in zip([None, *legs], legs, strict=False):
                if last and leg.switch is not None and of_switches[k, leg.switch].any():
                    sides = (last.path.times[-1:], leg.path.times[:1])
                    old, new = (self._rates(t, leg.path.cubics[0, 0], values)[0] for t in sides)
                    now = now + (old - new) * of_switches[k, leg.switch]
                times = _within(leg, course)
                along = self._sensitivities.along(leg.path, times, values, of_values[k], now)
                found[leg.own], now = along[:-1], along[-1]
            ends.append(now)
            result[course.rows] = found[: len(course.rows)]
        return result

    def _parts(self, tables: Array) -> tuple[Array, Array, Array]:
        """Of the constants, the starts and the times of the switches."""
        first, second = self._count, self._count + self._size
        return tables[:, :first], tables[:, first:second], tables[:, second:]

    def _legs(self, course: Course, journey: Journey, switches: Array) -> list[Leg] | None:
        last, legs, state = course.times[-1], list[Leg](), journey.start
        moments = {t: k for k, t in enumerate(switches.tolist()) if 0 < t < last}
        stops = [*sorted(moments), last] if last else []
        if last == math.inf:
            first = max([self._span, *moments])
            stops[-1:] = [first * LONGER**k for k in range(1, MOST_LEGS + 1)]
        for begin, end in zip([0.0, *stops], stops, strict=False):
            calm = begin and begin not in moments
            step = begin if calm else FIRST_STEP * min(end - begin, self._span)
            early, late = begin + MARGIN * (begin or step), end * (1 - MARGIN)
            if early >= late:
                continue
            path = self._follow(
                replace(journey, start=state, begin=early, end=late, first_step=step)
            )
            if path is None:
                return None
            state, own = (
                path.cubics[-1].sum(0),
                np.searchsorted(course.times, (begin, end), "right"),
            )
            steady = last == math.inf and end not in moments and _is_steady(path, journey.floors)
            legs.append(Leg(path, slice(own[0], None if steady else own[1]), moments.get(begin)))
            if steady:
                return legs
        return None if last == math.inf else legs


def _within(leg: Leg, course: Course) -> Array:
    return np.asarray(course.times[leg.own].clip(leg.path.times[0], leg.path.times[-1]))


def _is_steady(path: Path, floors: Array) -> bool:
    *earlier, end = path.at(path.times[-1] * np.array([0.5, 0.8, 1]))
    return bool((np.abs(earlier - end) <= STEADY * np.abs(end) + math.sqrt(STEADY) * floors).all())


def _courses(problem: Problem, model: Model) -> tuple[dict[tuple[str, str], int], list[Course]]:
    """Each course's place by its two conditions, and the courses, pre-equilibrations first."""
    measurements, names = problem.measurements, list(problem.conditions)
    rows: dict[tuple[str, str], list[int]] = {("", m.before): [] for m in measurements if m.before}
    settling = set(rows)
    times = [math.inf if m.time is None else m.time for m in measurements]
    for row in np.argsort(times, kind="stable").tolist():
        rows.setdefault((measurements[row].before, measurements[row].condition), []).append(row)
    places = {key: place for place, key in enumerate(rows)}
    return places, [
        Course(
            names.index(condition),
            places["", before] if before else None,
            np.array([state not in problem.conditions[condition] for state in model.states]),
            np.array(own, dtype=np.intp),
            np.array([times[row] for row in own] + [math.inf] * ((before, condition) in settling)),
        )
        for (before, condition), own in rows.items()
    ]


def _switches(model: Model) -> Iterator[sympy.Expr]:
    """The times at which a rate jumps, as formulas of the constants."""
    symbols, time = {name: symbol(name) for name in model.constants}, symbol(TIME)
    laws = (process.law.expression(symbols) for process in model.processes)
    for test in sorted({x.args[0] for law in laws for x in law.atoms(sympy.sign)}, key=str):
        names = {x.name for x in test.free_symbols}
        if states := sorted(names.intersection(model.states)):
            raise InputError(f"A rate switches with the state {states[0]}, which is not supported.")
        if TIME in names:
            if (slope := test.diff(time)).has(time):
                raise InputError("A rate switches by a formula that is not linear in time.")
            yield -test.xreplace({time: sympy.S.Zero}) / slope
