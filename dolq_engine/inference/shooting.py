"""Multiple shooting: a model carried from each row of a path to the next, and what is seen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import sympy

from dolq_engine.arrays import Array, Indices, Mask
from dolq_engine.inference.collocation import propagators
from dolq_engine.inference.linearization import Links
from dolq_engine.inference.rates import STEP
from dolq_engine.inference.record import NODES, Record
from dolq_engine.model.model import Model
from dolq_engine.model.shapes import Factor
from dolq_engine.simulation.course import jumped
from dolq_engine.simulation.hops import Flow, Legs
from dolq_engine.simulation.signals import Signal

# The relative step of a finite difference through the integrator.
DIFFERENCE = 2e-6


def is_plain(model: Model, record: Record) -> bool:
    """Whether the constants act through smooth rates alone, which collocation can follow."""
    factors = (factor for process in model.processes for factor in process.law.shape.factors)
    extras = (
        model.starts or model.jumps or model.delays or model.definitions.keys() & record.columns
    )
    return not extras and not any(map(_is_rough, factors))


@lru_cache(maxsize=10_000)
def _is_rough(factor: Factor) -> bool:
    kinked = factor.size and factor.expression.has(sympy.Abs, sympy.Min, sympy.Max)
    return bool(kinked or factor.expression.has(sympy.sign))


@dataclass(frozen=True, eq=False)
class Shooting:
    """The model of `flow`, with a table of `values`, about a `path` at the record's rows."""

    flow: Flow
    record: Record
    path: Array
    values: Array
    sizes: Array

    @cached_property
    def free(self) -> Mask:
        """The starts that no statement gives."""
        free = np.zeros(self.path.shape, dtype=bool)
        free[self.record.firsts] = [x not in self._model.starts for x in self._model.states]
        return free

    def predicted(self) -> Array:
        """What each observation would be."""
        model, parts = self._model, []
        for name, own in self.record.columns.items():
            rows = self.record.row[own]
            if name in model.states:
                parts.append(self.path[rows, model.states.index(name)])
            else:
                value = model.definitions[name].evaluate(self._point(rows), self._named(rows))
                parts.append(value + np.zeros(len(rows)))
        return np.concatenate(parts)

    def sensors(self) -> tuple[Indices, Array]:
        """The states on which each prediction depends, and its derivatives by those."""
        states, column = self._model.states, self.record.column
        if self.record.columns.keys() <= set(states):
            places = [states.index(x) if x in states else 0 for x in self.record.data.state_names]
            return np.array(places)[column, None], np.ones((len(column), 1))
        predicted, steps = self.predicted(), self._steps(self.path, STEP)
        moved = [
            replace(self, path=self.path + steps * unit).predicted() for unit in np.eye(len(states))
        ]
        slopes = (np.column_stack(moved) - predicted[:, None]) / steps[self.record.row]
        return np.broadcast_to(np.arange(len(states)), slopes.shape), slopes

    def collocated(self) -> tuple[dict[str, Array], Array, Array, Array]:
        """Every variable at the nodes; and each hop's end, its `Φ` and its `G`."""
        record, states = self.record, self._model.states
        legs = self._legs(record.node_times) if self._model.delays else record.node_legs
        left = np.repeat(record.left, len(NODES))
        nodes = self.flow.over(legs, self.path[left], self._table(left))
        if not np.isfinite(nodes).all():
            raise np.linalg.LinAlgError
        points = record.at_nodes | (legs.arrivals() if self._model.delays else {})
        points |= dict(zip(states, nodes.T.copy(), strict=True))
        steps = self._steps(nodes, STEP).T
        unit = np.eye(len(states) + 1)[1:, :, None]
        moved = points | {x: points[x] + unit[i] * steps[i] for i, x in enumerate(states)}
        local = self._table(left).T if len(self.values) > 1 else self.values[0]
        rates = np.empty((len(states), len(states) + 1, len(nodes)))
        for row, rate in zip(rates, self._model.rates(moved, local), strict=True):
            row[:] = rate
        slopes = ((rates[:, 1:] - rates[:, :1]) / steps).transpose(2, 0, 1)
        slopes = slopes.reshape(len(record.left), len(NODES), len(states), len(states))
        return points, nodes[len(NODES) - 1 :: len(NODES)], *propagators(record.spans, slopes)

    def differenced(self, steps: Array) -> tuple[Array, list[Links], Array]:
        """The states as they arrive at each row, and their derivatives by the path and constants.

        Each row of `steps` is a small change to the table of values. Differences through the
        integrator see what derivatives of the rates miss, such as the time of a switch.
        """
        record, size = self.record, len(self.sizes)
        shifts, left = self._steps(self.path, DIFFERENCE), record.left
        legs = self._legs(record.times[left + 1, None]) if self._model.delays else record.hop_legs
        copies = [(self, legs)]
        copies += [(replace(self, path=self.path + shifts * unit), legs) for unit in np.eye(size)]
        for step in steps:
            copy = replace(self, values=self.values + step)
            same = np.array_equal(copy._lags, self._lags)
            copies.append((copy, legs if same else copy._legs(record.times[left + 1, None])))
        past = [
            k for k, delay in enumerate(self._model.delays) if delay.source in self._model.states
        ]
        copies += [(self, self._raised(legs, k)) for k in past]
        ends = self.flow.over(
            Legs.joined([own for _, own in copies]),
            np.vstack([copy.path[left] for copy, _ in copies]),
            np.vstack([copy._table(left) for copy, _ in copies]),
        ).reshape(len(copies), len(left), size)
        arrivals = np.array(
            [copy._arrivals(own) for (copy, _), own in zip(copies, ends, strict=True)]
        )
        if not np.isfinite(arrivals).all():
            raise np.linalg.LinAlgError
        by_path, by_values, by_past = np.split(
            arrivals[1:] - arrivals[0], [size, size + len(steps)]
        )
        links = [
            Links(left + 1, left, by_path[:, left + 1].transpose(1, 2, 0) / shifts[left, None])
        ]
        for k, moved in zip(past, by_past, strict=True):
            links += self._delayed(k, moved[left + 1])
        return arrivals[0], links, by_values

    def starts(self) -> Array:
        """Each experiment's start: as given, or else as on the path."""
        model, firsts = self._model, self.record.firsts
        starts = self.path[firsts]
        for state, formula in model.starts.items():
            value = formula.evaluate(self._point(firsts, starting=True), self._named(firsts))
            starts[:, model.states.index(state)] = value
        return starts

    def past(self, number: int) -> dict[str, Signal]:
        """The delayed states in one experiment, as splines through the path."""
        rows, delayed = self.record.rows[number], {delay.source for delay in self._model.delays}
        return {
            state: Signal.of(self.record.times[rows], self.path[rows, k], "smooth")
            for k, state in enumerate(self._model.states)
            if state in delayed
        }

    @property
    def _model(self) -> Model:
        return self.flow.model

    @cached_property
    def _lags(self) -> Array:
        """Each delay's lag in each row of the table."""
        named, zeros = self._model.by_name(self.values.T), np.zeros(len(self.values))
        return np.array([delay.lag.evaluate({}, named) + zeros for delay in self._model.delays])

    def _arrivals(self, ends: Array) -> Array:
        record = self.record
        arrivals = np.empty_like(self.path)
        arrivals[record.left + 1], arrivals[record.firsts] = ends, self.starts()
        if self._model.jumps:
            dosed = record.left[record.spans == 0] + 1
            point, named = self._point(dosed), self._named(dosed)
            arrivals[dosed] = jumped(self._model, arrivals[dosed], point, named)
        return arrivals

    def _legs(self, ends: Array) -> Legs:
        """From each hop's start to each of its `ends`, with the delayed variables."""
        if (self._lags < 0).any():
            raise np.linalg.LinAlgError
        parts = []
        for number, rows in enumerate(self.record.rows):
            begins = np.repeat(self.record.times[rows[:-1]], ends.shape[1])
            named = self._model.by_name(self.values[number % len(self.values)])
            signals = self.record.courses[number].signals(self._model, named, self.past(number))
            parts.append(Legs.of(signals, begins, ends[rows[:-1] - number].ravel()))
        return Legs.joined(parts)

    def _raised(self, legs: Legs, number: int) -> Legs:
        """With a delayed state a little higher throughout."""
        delay, powers = self._model.delays[number], legs.powers.copy()
        step = DIFFERENCE * self.sizes[self._model.states.index(delay.source)]
        powers[:, legs.names.index(delay.name), 0] += step
        return replace(legs, powers=powers)

    def _delayed(self, number: int, moved: Array) -> Iterator[Links]:
        """A hop draws on the two rows between which its middle lay, one lag earlier."""
        record, source = self.record, self._model.states.index(self._model.delays[number].source)
        places = []
        for rows, lag in zip(
            record.rows, np.resize(self._lags[number], len(record.rows)), strict=True
        ):
            times = record.times[rows]
            places.append(np.interp((times[1:] + times[:-1]) / 2 - lag, times, rows))
        below, share = np.divmod(np.concatenate(places), 1)
        for sources, weight in ((below, 1 - share), (below + 1, share)):
            slopes = np.zeros((*moved.shape, len(self.sizes)))
            slopes[..., source] = moved * weight[:, None] / (DIFFERENCE * self.sizes[source])
            yield Links(record.left + 1, sources.astype(int), slopes)

    def _steps(self, states: Array, step: float) -> Array:
        return np.asarray(step * (np.abs(states) + 1e-3 * self.sizes))

    def _table(self, rows: Indices) -> Array:
        return np.asarray(self.values[self.record.experiment[rows] % len(self.values)])

    def _named(self, rows: Indices) -> dict[str, Array]:
        return self._model.by_name(self._table(rows).T)

    def _point(self, rows: Indices, starting: bool = False) -> Mapping[str, Array]:
        """Every variable at these rows. In a start, a dose column has its first number."""
        point = {name: column[rows] for name, column in self.record.at_rows.items()}
        if starting:
            firsts = [course.first_doses for course in self.record.courses]
            point |= {name: np.array([own[name] for own in firsts]) for name in firsts[0]}
        return point | dict(zip(self._model.states, self.path[rows].T, strict=True))
