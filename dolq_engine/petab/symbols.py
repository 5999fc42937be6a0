"""Formulas as CasADi expressions, whose derivatives are exact, and quick calls to those."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import casadi
import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME, numeric
from dolq_engine.model.language import parse_expression


class Scope(dict[str, Any]):
    """Values by name. One that is not `known` comes from its formula, or else from `outer`."""

    def __init__(
        self, known: Mapping[str, Any], formulas: Mapping[str, str], outer: Scope | None = None
    ) -> None:
        super().__init__(known)
        self._formulas, self._outer, self._open = formulas, outer, set[str]()

    def __missing__(self, name: str) -> Any:
        if name not in self._formulas:
            if self._outer is None:
                raise InputError(f"Neither the model nor a table gives a value for {name}.")
            return self._outer[name]
        if name in self._open:
            raise InputError(f"{name} is defined in terms of itself.")
        self._open.add(name)
        self[name] = self.evaluate(self._formulas[name])
        return self[name]

    def evaluate(self, formula: str) -> Any:
        return casadi.SX(numeric(_parsed(formula), casadi)(self))


@lru_cache(maxsize=4096)
def _parsed(formula: str) -> sympy.Expr:
    return parse_expression(formula, (TIME,))


def column(entries: Sequence[Any]) -> Any:
    return casadi.vertcat(casadi.SX(0, 1), *entries)


class Compiled:
    """Takes vectors and gives matrices, or for `count` rows of each vector a stack of them."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], count: int = 0) -> None:
        dense = [casadi.densify(output.T) for output in outputs]  # CasADi stores by column
        function = casadi.Function("compiled", inputs, dense)
        self._shapes = [(count,) * bool(count) + output.shape for output in outputs]
        self._buffer, self._evaluate = (function.map(count) if count else function).buffer()

    def __call__(self, *arguments: Array) -> list[Array]:
        given = [np.ascontiguousarray(argument, dtype=float) for argument in arguments]
        results = [np.empty(shape) for shape in self._shapes]
        for place, array in enumerate(given):
            self._buffer.set_arg(place, array.data)
        for place, array in enumerate(results):
            self._buffer.set_res(place, array.data)
        self._evaluate()
        return results
