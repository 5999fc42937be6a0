"""The functions of the term language, and their evaluation without `eval` or `exec`."""

import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from types import ModuleType
from typing import Any

import numpy as np
import sympy

from dolq_engine.errors import ParseError

TIME = "t"

# Each SymPy function with its name in both NumPy and CasADi.
_NUMERIC = {
    sympy.sin: "sin",
    sympy.cos: "cos",
    sympy.tan: "tan",
    sympy.atan: "arctan",
    sympy.sinh: "sinh",
    sympy.cosh: "cosh",
    sympy.tanh: "tanh",
    sympy.exp: "exp",
    sympy.log: "log",
    sympy.Abs: "fabs",
    sympy.sign: "sign",
    sympy.Min: "fmin",
    sympy.Max: "fmax",
}

FUNCTIONS: dict[str, Callable[..., sympy.Expr]] = {
    **{function.__name__.lower(): function for function in _NUMERIC},
    "arctan": sympy.atan,
    "ln": sympy.log,
    "log10": lambda x: sympy.log(x) / sympy.log(10.0),
    "sqrt": lambda x: sympy.sqrt(x),
    "cot": lambda x: sympy.cos(x) / sympy.sin(x),
    "sigmoid": lambda x: 1 / (1 + sympy.exp(-x)),
    "minimum": sympy.Min,
    "maximum": sympy.Max,
}

Values = Mapping[str, Any]


def symbol(name: str) -> sympy.Symbol:
    """The SymPy symbol of a variable or constant."""
    return sympy.Symbol(name, real=True)


def apply(function: Callable[..., sympy.Expr], *arguments: sympy.Expr) -> sympy.Expr:
    """`function(*arguments)`, but for the simplifications that can take SymPy minutes."""
    if function in (sympy.Abs, sympy.sign, sympy.Min, sympy.Max):
        return function(*arguments, evaluate=False)
    return function(*arguments)


@lru_cache(maxsize=20_000)
def numeric(expression: sympy.Expr, library: ModuleType = np) -> Callable[[Values], Any]:
    """`expression` as a function of named values, computed by NumPy or a library like it."""
    if expression.is_Symbol:
        return operator.itemgetter(expression.name)
    if expression.is_number and expression.is_real:
        number = float(expression)
        return lambda values: number
    parts = [numeric(argument, library) for argument in expression.args]
    if expression.is_Add:
        operation = operator.add
    elif expression.is_Mul:
        operation = operator.mul
    elif expression.is_Pow and expression.exp.is_Integer and expression.exp != 0:
        return _whole_power(parts[0], int(expression.exp))
    elif expression.is_Pow:
        operation = library.power
    elif expression.func in _NUMERIC:
        operation = getattr(library, _NUMERIC[expression.func])
    else:
        raise ParseError("it is not a real-valued formula")
    if len(parts) == 1:
        return lambda values: operation(parts[0](values))  # type: ignore[call-arg]
    return reduce(lambda a, b: lambda values: operation(a(values), b(values)), parts)


def _whole_power(base: Callable[[Values], Any], exponent: int) -> Callable[[Values], Any]:
    """Repeated multiplication, which is many times faster than `pow`."""

    def power(values: Values) -> Any:
        product = reduce(operator.mul, [base(values)] * abs(exponent))
        return product if exponent > 0 else 1 / product

    return power
