"""Right-hand sides in `t`, `x0`, `x1`, ...: evaluating them, and changing their names and units."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.examples.systems import state_names
from dolq_engine.model.functions import symbol
from dolq_engine.model.model import Model
from dolq_engine.model.shapes import SLOTS, Shape
from dolq_engine.model.terms import Term


def rates(candidate: Model, points: Array) -> Array:
    """A row for each state's rate, at `points` that have a row for time and for each state."""
    result = np.empty_like(points[1:])
    named = dict(zip(("t", *candidate.states), points, strict=True))
    for row, rate in enumerate(candidate.rates(named)):
        result[row] = rate
    return result


def plainly(term: Term) -> str:
    """The term with no constant to spare, so that its score does not depend on its spelling.

    `x/(2 + 4*x)` becomes `0.25*x/(0.5 + x)`.
    """
    coefficient, parts = term.coefficient, []
    for factor, own in term.shape.split(term.inner):
        base, power = factor.expression.as_base_exp()
        values = {symbol(slot): sympy.Float(value) for slot, value in zip(SLOTS, own, strict=False)}
        if base.is_polynomial() and (base.is_Add or base.is_Mul) and power.subs(values).is_number:
            base, power = base.subs(values), power.subs(values)
            lead = abs(sympy.LC(base))
            coefficient *= float(lead**power)
            parts.append(f"({sympy.expand(base / lead)})**({power})")
        else:
            parts.append(str(Term.of(Shape((factor,))).with_values([1, *own]).written()))
    return "*".join([repr(float(coefficient)), *(f"({part})" for part in parts)])


def substitute(rhs: Sequence[str], texts: Mapping[str, str]) -> tuple[str, ...]:
    """`rhs` with the `texts` in place of the names."""
    return tuple(re.sub(r"(?<![\w.])\w+", lambda m: texts.get(m[0], m[0]), rate) for rate in rhs)


@dataclass(frozen=True)
class Units:
    """A change of units: time becomes `stretch * t + shift`, and each state `factor * x`."""

    factors: tuple[float, ...]
    stretch: float = 1.0
    shift: float = 0.0

    @property
    def inverse(self) -> Units:
        factors = tuple(1 / factor for factor in self.factors)
        return Units(factors, 1 / self.stretch, -self.shift / self.stretch)

    def points(self, points: Array) -> Array:
        """`points` have a row for time and for each state."""
        times = self.stretch * points[0] + self.shift
        return np.vstack([times, points[1:] * np.array(self.factors)[:, None]])

    def equations(self, rhs: Sequence[str]) -> tuple[str, ...]:
        """The equations that hold in the new units, if `rhs` hold in the old."""
        if self == Units((1.0,) * len(rhs)):
            return tuple(rhs)
        back = self.inverse
        pairs = zip(state_names(len(rhs)), back.factors, strict=True)
        old = {name: f"({factor!r}*{name})" for name, factor in pairs}
        old["t"] = f"({back.stretch!r}*t{f' + {back.shift!r}' if back.shift else ''})"
        scaled = zip(self.factors, substitute(rhs, old), strict=True)
        return tuple(f"{factor / self.stretch!r}*({rate})" for factor, rate in scaled)
