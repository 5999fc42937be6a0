"""A term is a coefficient times a shape, in the equation of one state."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import sympy

from dolq_engine.model.constants import Constant
from dolq_engine.model.shapes import Shape


@dataclass(frozen=True, slots=True)
class Term:
    """What a process does to one state, and what proposers name and evaluators vote on.

    `constants` holds the coefficient, then the shape's inner constants. A proposer may leave
    `state` empty: the pool offers each shape to every equation.
    """

    state: str
    shape: Shape
    constants: tuple[Constant, ...]
    origin: str = ""
    reason: str = ""

    @staticmethod
    def of(shape: Shape, state: str = "", reason: str = "") -> Term:
        """A term whose constants are all still to be fitted."""
        return Term(state, shape, (Constant(),) * (1 + shape.size), "", reason)

    def __str__(self) -> str:
        return str(self.shape)

    @property
    def id(self) -> str:
        """The same for the same shape in the same equation, in every round and run."""
        return self.shape.id(self.state)

    @property
    def coefficient(self) -> float:
        return self.constants[0].value

    @property
    def inner(self) -> tuple[float, ...]:
        """The values of the shape's inner constants."""
        return tuple(constant.value for constant in self.constants[1:])

    def uses(self, variable: str) -> bool:
        """Whether the term depends on a state, an input or the time `t`, now or earlier."""
        return any(name.partition("(")[0] == variable for name in self.shape.variables)

    def with_values(self, values: Iterable[float]) -> Term:
        constants = tuple(c.at(float(x)) for c, x in zip(self.constants, values, strict=True))
        return Term(self.state, self.shape, constants, self.origin, self.reason)

    def written(self, digits: int | None = None) -> sympy.Expr:
        """The term for printing, with `digits` significant digits or all of them."""
        coefficient, factors, inner = self.coefficient, [], []
        for factor, own in self.shape.split(self.inner):
            if factor.variables:
                factors.append(factor)
                inner += [numeral(value, digits) for value in own]
            else:
                coefficient *= float(factor.evaluate({}, list(np.array(own))))
        return numeral(coefficient, digits) * Shape(tuple(factors)).expression(inner)


def numeral(value: float, digits: int | None = None) -> sympy.Expr:
    """A number as a symbol, because SymPy would turn `exp(x - 1.4)` into `0.25*exp(x)`."""
    text = repr(abs(float(value))) if digits is None else f"{abs(value):.{digits}g}"
    # The factor 1 is a number so that SymPy leaves it out.
    size = sympy.S.One if float(text) == 1 else sympy.Symbol(text.removesuffix(".0"))
    return -size if value < 0 else size
