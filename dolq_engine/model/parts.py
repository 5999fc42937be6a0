"""What a model is made of: formulas, processes, jumps and delays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import sympy

from dolq_engine.model.functions import Values
from dolq_engine.model.shapes import Shape

# The origin of what the user wrote, which the search leaves as it is.
GIVEN = "given"


@dataclass(frozen=True)
class Formula:
    """A shape whose slots hold the model's `constants` of these names."""

    shape: Shape
    constants: tuple[str, ...] = ()

    @staticmethod
    def of(expression: sympy.Expr, variables: Iterable[str]) -> Formula:
        shape, symbols = Shape.of(expression, variables)
        return Formula(shape, tuple(symbol.name for symbol in symbols))

    def evaluate(self, point: Values, values: Values, library: ModuleType = np) -> Any:
        """With the variables at `point`, and the constants' `values` by name."""
        return self.shape.evaluate(point, [values[name] for name in self.constants], library)

    def expression(self, symbols: Mapping[str, sympy.Expr]) -> sympy.Expr:
        """In SymPy, with each constant spelled as in `symbols`."""
        return self.shape.expression([symbols[name] for name in self.constants])


@dataclass(frozen=True)
class Change:
    """A process moves `state` by its rate times `factor`, and times the `constant` if named."""

    state: str
    factor: float = 1.0
    constant: str = ""


@dataclass(frozen=True)
class Process:
    """One rate, which is `law` times the `coefficient` if named, and the states that it moves.

    A state that is both used and made, as in `S + I -> 2 I`, has a change for each. A summand of
    a rate equation is a process with one change, and is no `reaction`.
    """

    coefficient: str
    law: Formula
    changes: tuple[Change, ...]
    reaction: bool = False
    origin: str = ""
    reason: str = ""

    @property
    def constants(self) -> tuple[str, ...]:
        yields = (change.constant for change in self.changes)
        return tuple(filter(None, (self.coefficient, *self.law.constants, *yields)))

    @cached_property
    def states(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(change.state for change in self.changes))

    def yields(self, values: Values) -> dict[str, Any]:
        """By how much each state moves, for one unit of the rate."""
        net: dict[str, Any] = {}
        for change in self.changes:
            amount = change.factor * values[change.constant] if change.constant else change.factor
            net[change.state] = net[change.state] + amount if change.state in net else amount
        return net

    def rate(self, point: Values, values: Values, library: ModuleType = np) -> Any:
        law = self.law.evaluate(point, values, library)
        return values[self.coefficient] * law if self.coefficient else law

    def scaled(self, factor: float) -> Process:
        changes = tuple(replace(change, factor=change.factor * factor) for change in self.changes)
        return replace(self, changes=changes)


@dataclass(frozen=True)
class Jump:
    """`state` rises by `amount` at each row in which all the columns `doses` have a number."""

    state: str
    amount: Formula
    doses: tuple[str, ...]


@dataclass(frozen=True)
class Delay:
    """The variable `name`, such as `u(t - lag)`, is the state or input `source`, `lag` earlier."""

    name: str
    source: str
    lag: Formula
