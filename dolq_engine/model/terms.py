"""A term is a coefficient times a shape, in the equation of one state."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import sympy

from dolq_engine.model.shapes import Shape


@dataclass(frozen=True, slots=True)
class Constant:
    """A number in a term. NaN means that it has no value yet.

    Constants with the same `name` are fitted as one: each is `factor` times the named number.
    """

    value: float = math.nan
    name: str = ""
    factor: float = 1.0
    fixed: bool = False
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True, slots=True)
class Term:
    """`constants` holds the coefficient, then the shape's inner constants.

    `cost` is the negative log of the shape's prior probability; without one, the shape's length
    sets it. A proposer may leave `state` empty: the pool offers each shape to every equation.
    """

    state: str
    shape: Shape
    constants: tuple[Constant, ...]
    origin: str = ""
    reason: str = ""
    cost: float | None = None

    @staticmethod
    def of(shape: Shape, state: str = "", cost: float | None = None, reason: str = "") -> "Term":
        """A term whose constants are all still to be fitted."""
        return Term(state, shape, (Constant(),) * (1 + shape.size), "", reason, cost)

    def __str__(self) -> str:
        return str(self.shape)

    @property
    def id(self) -> str:
        """The same for the same shape in the same equation, in every round and run."""
        digest = hashlib.blake2s(self.shape.key.encode(), digest_size=4).hexdigest()
        return f"{self.state}_{digest}"

    @property
    def coefficient(self) -> float:
        return self.constants[0].value

    @property
    def inner(self) -> tuple[float, ...]:
        """The values of the shape's inner constants."""
        return tuple(constant.value for constant in self.constants[1:])

    def uses(self, variable: str) -> bool:
        """Whether the term depends on a state, an input or the time `t`."""
        return variable in self.shape.variables

    def with_values(self, values: Iterable[float]) -> "Term":
        constants = tuple(
            Constant(float(value), c.name, c.factor, c.fixed, c.low, c.high)
            for c, value in zip(self.constants, values, strict=True)
        )
        return replace(self, constants=constants)

    def written(self, digits: int | None = None) -> sympy.Expr:
        """The term for printing, with `digits` significant digits or all of them.

        Numerals are symbols here, because SymPy would turn `exp(x - 1.4)` into `0.25*exp(x)`.
        """
        coefficient, *inner = (_numeral(constant.value, digits) for constant in self.constants)
        return coefficient * self.shape.expression(inner)


def _numeral(value: float, digits: int | None) -> sympy.Expr:
    text = repr(abs(value)) if digits is None else f"{abs(value):.{digits}g}"
    # The factor 1 is a number so that SymPy leaves it out.
    size = sympy.S.One if float(text) == 1 else sympy.Symbol(text.removesuffix(".0"))
    return -size if value < 0 else size
