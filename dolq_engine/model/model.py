"""The one model type, which fitting, the search, storage and the exports all share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from types import ModuleType
from typing import Any

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import Values, symbol
from dolq_engine.model.parts import Change, Delay, Formula, Jump, Process
from dolq_engine.model.terms import Term, numeral

_FREE = Constant()


def start_of(state: str) -> str:
    """The name of the constant that stands for a state's start, which no statement can take."""
    return f"{state}(0)"


@dataclass(frozen=True)
class Model:
    """The rate of a state is the sum of what the processes do to it.

    `definitions` name formulas; one that is named after a column is what that column measures.
    `starts` hold at the time `origin`, or without one at each experiment's first; the other states
    start freely. Numbers that were written as decimals are fixed constants with private names.
    """

    states: tuple[str, ...]
    processes: tuple[Process, ...] = ()
    constants: Mapping[str, Constant] = field(default_factory=dict)
    definitions: Mapping[str, Formula] = field(default_factory=dict)
    starts: Mapping[str, Formula] = field(default_factory=dict)
    origin: float | None = None
    jumps: tuple[Jump, ...] = ()
    delays: tuple[Delay, ...] = ()

    @staticmethod
    def of(states: Sequence[str], terms: Iterable[Term]) -> Model:
        """The model in which each of the terms is a process."""
        return Model(tuple(states)).with_terms(terms)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """What each process does to each state that it moves, equation by equation."""
        terms = (term for process in self.processes for term in self.terms_of(process))
        return tuple(sorted(terms, key=self._place))

    def terms_of(self, process: Process) -> Iterator[Term]:
        lead = self.constants.get(process.coefficient) or Constant(1.0, fixed=True)
        inner = [self.constants[name] for name in process.law.constants]
        for state, amount in process.yields(self.named).items():
            if amount:
                constants = (lead.times(amount), *inner)
                yield Term(state, process.law.shape, constants, process.origin, process.reason)

    def equation(self, state: str) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.state == state)

    @cached_property
    def structure(self) -> tuple[tuple[str, str], ...]:
        """Equal for models that differ only in their constants."""
        return tuple((term.state, term.shape.key) for term in self.terms)

    @cached_property
    def named(self) -> dict[str, float]:
        """Each constant's value."""
        return {name: constant.value for name, constant in self.constants.items()}

    @cached_property
    def values(self) -> Array:
        """The constants' values, in the order of the table."""
        return np.array(list(self.named.values()), dtype=float)

    @property
    def formulas(self) -> Iterator[Formula]:
        yield from (process.law for process in self.processes)
        yield from (*self.definitions.values(), *self.starts.values())
        yield from (jump.amount for jump in self.jumps)
        yield from (delay.lag for delay in self.delays)

    @cached_property
    def variables(self) -> frozenset[str]:
        """The states, inputs, doses and time on which any part of the model depends."""
        used = (formula.shape.variables for formula in self.formulas)
        return frozenset(delay.source for delay in self.delays).union(*used)

    @cached_property
    def velocities(self) -> dict[str, str]:
        """The states that are another's whole rate, as in a second-order equation: `{v: x}`."""
        alone = (terms[0] for state in self.states if len(terms := self.equation(state)) == 1)
        return {
            term.shape.key: term.state
            for term in alone
            if term.constants[0].fixed and term.coefficient == 1
            if term.shape.key in self.states and term.shape.key != term.state
        }

    def rate_of(self, process: Process) -> Hashable:
        """Equal for processes that have the same rate."""
        constants = (self.constants[x] for x in (process.coefficient, *process.law.constants) if x)
        return process.law.shape, tuple(c.value if c.fixed else c.name for c in constants)

    def by_name(self, values: Any) -> dict[str, Any]:
        """`values`, which has an entry for each constant, by the constants' names."""
        return dict(zip(self.constants, values, strict=True))

    def rates(self, point: Values, values: Any = None, library: ModuleType = np) -> list[Any]:
        """The rate of each state at `point`, with the model's own constants or `values`."""
        named = self.by_name(self.values if values is None else values)
        sums: dict[str, Any] = dict.fromkeys(self.states, 0.0)
        for process in self.processes:
            rate = process.rate(point, named, library)
            for state, amount in process.yields(named).items():
                sums[state] = sums[state] + amount * rate
        return list(sums.values())

    def with_terms(self, terms: Iterable[Term]) -> Model:
        """The model with a further process for each term. Their constants get new names."""
        table, processes = dict(self.constants), list(self.processes)
        terms = sorted(terms, key=self._place)
        taken = {*table, *self.states, *self.definitions, *self.variables}
        taken.update(*(term.shape.variables for term in terms))
        fresh = (f"k{number}" for number in count(1) if f"k{number}" not in taken)
        for term in terms:
            names = [next(fresh) for _ in term.constants]
            for name, c in zip(names, term.constants, strict=True):
                table[name] = Constant(c.value, name, c.fixed, c.low, c.high)
            law = Formula(term.shape, tuple(names[1:]))
            changes = (Change(term.state),)
            processes.append(Process(names[0], law, changes, False, term.origin, term.reason))
        return replace(self, processes=tuple(processes), constants=table)

    def with_processes(self, processes: Iterable[Process]) -> Model:
        """The model with these processes in place of its own, and only the constants in use."""
        model = replace(self, processes=tuple(processes))
        used = {name for process in model.processes for name in process.constants}
        used.update(*(formula.constants for formula in model.formulas))
        return replace(model, constants={n: c for n, c in self.constants.items() if n in used})

    def with_starts(self, guesses: Mapping[str, float], like: Constant = _FREE) -> Model:
        """With a constant for each of these states' starts, of its own in each experiment."""
        starts, table = dict(self.starts), dict(self.constants)
        for state, value in guesses.items():
            name = start_of(state)
            starts[state] = Formula.of(symbol(name), ())
            table[name] = replace(like, value=value, name=name, varies=True)
        return replace(self, starts=starts, constants=table)

    def with_constants(self, change: Callable[[Constant], Constant]) -> Model:
        return replace(self, constants={name: change(c) for name, c in self.constants.items()})

    def with_values(self, values: Iterable[float]) -> Model:
        pairs = zip(self.constants.items(), values, strict=True)
        return replace(self, constants={name: c.at(float(value)) for (name, c), value in pairs})

    def frozen(self) -> Model:
        """The model with every constant fixed at its value."""
        return self.with_constants(lambda c: replace(c, fixed=True, varies=False))

    def equations(self, digits: int | None = None) -> dict[str, str]:
        """Each state's rate as text that SymPy reads, at full precision or `digits` digits."""
        ordered = sorted(self.terms, key=lambda term: len(term.shape.key))  # as people write them
        return {
            state: summed(self.written(t, digits) for t in ordered if t.state == state)
            for state in self.states
        }

    def written(self, term: Term, digits: int | None = None) -> sympy.Expr:
        """One of the model's terms with numbers for all its constants, those of its lags too."""
        lagged = {
            symbol(delay.name): symbol(f"{delay.source}(t - {numeral(lag, digits)})")
            for delay in self.delays
            for lag in [delay.lag.evaluate({}, self.named)]
        }
        return term.written(digits).xreplace(lagged)

    def _place(self, term: Term) -> tuple[int, str]:
        return self.states.index(term.state), term.shape.key


def summed(summands: Iterable[sympy.Expr]) -> str:
    """A sum in the order given, which SymPy would not keep."""
    first, *rest = [str(summand) for summand in summands] or ["0"]
    return first + "".join(f" - {text[1:]}" if text[0] == "-" else f" + {text}" for text in rest)
