"""Starting values for inner constants, read off where they stand and the ranges of the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.model.functions import numeric
from dolq_engine.model.shapes import SLOTS, Factor, Shape

SAMPLE_POINTS = 48
EXPONENTS = (-2.0, 5.0)
# By how much the argument of a function such as exp or sin changes over the data.
SWING = (0.3, 10.0)
_ODD_OR_EVEN = (sympy.sin, sympy.cos, sympy.tan, sympy.tanh, sympy.atan, sympy.sinh, sympy.cosh)


def draw_constants(shape: Shape, points: Mapping[str, Array], uniform: Array) -> Array:
    """One set of inner constants for each row of `uniform`, whose entries lie in [0, 1)."""
    drawn = [
        _Seeder(factor, points, np.asarray(own)).draw()
        for factor, own in shape.split(list(uniform.T))
        if factor.size
    ]
    return np.hstack(drawn) if drawn else uniform


class _Seeder:
    """Walks a factor from the outside in. Constants are columns, and points are rows."""

    def __init__(self, factor: Factor, points: Mapping[str, Array], uniform: Array) -> None:
        self.factor = factor
        self.uniform = dict(zip(SLOTS, uniform[..., None], strict=False))
        self.known: dict[str, Any] = {
            name: points[name][None, :: 1 + len(points[name]) // SAMPLE_POINTS]
            for name in factor.variables
        }

    def draw(self) -> Array:
        with np.errstate(all="ignore"):
            self.visit(self.factor.expression)
        return np.hstack([self.known[name] for name in self.uniform])

    def visit(self, part: sympy.Expr, positive: bool = False) -> None:
        """Seed the constants in `part`, which if `positive` must not pass through zero."""
        if not self.open(part):
            return
        if part.is_Symbol:
            self.known[part.name] = self.between(part, 0.1, 10)
        elif part.is_Add:
            self.balance(part, positive)
        elif part.is_Pow and self.varies(part.exp):
            self.swing(part.exp, signed=True)
            self.visit(part.base)
        elif part.is_Pow:
            self.exponents(part)
            self.visit(part.base, not (part.exp.is_Integer and part.exp > 0))
        elif part.func == sympy.exp or part.func in _ODD_OR_EVEN:
            self.swing(part.args[0], signed=part.func == sympy.exp)
        elif part.func in (sympy.Min, sympy.Max):
            self.balance(part.args[0] - sympy.Add(*part.args[1:]), positive=False)
            for argument in part.args:
                self.visit(argument)
        else:
            for argument in part.args:
                self.visit(argument, positive or part.func == sympy.log)

    def exponents(self, part: sympy.Expr) -> None:
        for power in part.atoms(sympy.Pow):
            for name in self.open(power.exp) if not self.varies(power.exp) else ():
                low, high = EXPONENTS if power == self.factor.expression else (0.5, EXPONENTS[1])
                self.known[name] = low + (high - low) * self.uniform[name]

    def swing(self, argument: sympy.Expr, signed: bool) -> None:
        """Scale a function's argument so that the function bends within the data."""
        self.exponents(argument)
        varying = [part for part in sympy.Add.make_args(argument) if self.varies(part)]
        for part in varying:
            scale, rest = self.scale_of(part)
            if self.open(scale):
                u = self.uniform[self.open(scale)[0]]
                both = signed or len(varying) > 1
                sign, u = (np.where(u < 0.5, -1, 1), np.abs(2 * u - 1)) if both else (1, u)
                size = SWING[0] * (SWING[1] / SWING[0]) ** u
                self.set(scale, sign * size / np.ptp(self.value(rest), axis=1, keepdims=True))
        offset = argument - sympy.Add(*varying)
        if self.open(offset):
            total = self.value(sympy.Add(*varying))
            low, high = total.min(1, keepdims=True) - 2, total.max(1, keepdims=True) + 2
            self.set(offset, -(low + (high - low) * self.uniform[self.open(offset)[0]]))

    def balance(self, total: sympy.Expr, positive: bool) -> None:
        """Give the parts of a sum comparable sizes, or put its zero within the data."""
        self.exponents(total)
        pairs = [self.scale_of(part) for part in sympy.Add.make_args(total)]
        pairs.sort(key=lambda pair: (bool(self.open(pair[0])), not self.varies(pair[1])))
        self.visit(pairs[0][0])
        sofar = self.value(pairs[0][0] * pairs[0][1])
        for scale, rest in pairs[1:]:
            if self.open(scale):
                u = self.uniform[self.open(scale)[0]]
                low, high = sofar.min(1, keepdims=True), sofar.max(1, keepdims=True)
                size = np.maximum(-low, high)
                if self.varies(rest):
                    share = self.between(scale, 0.1, 30)
                    self.set(scale, share * size / np.abs(self.value(rest)).max(1, keepdims=True))
                elif positive:
                    least = np.maximum(np.abs(sofar).min(1, keepdims=True) / 20, size / 500)
                    self.set(scale, np.maximum(-low, 0) + self.between(scale, least, 5 * size))
                else:
                    self.set(scale, -(low + (high - low) * u))
            sofar = sofar + self.value(scale * rest)

    def scale_of(self, part: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
        """A product as its constant factors and the rest, which gets seeded."""
        factors = sympy.Mul.make_args(part)
        rest = sympy.Mul(*(factor for factor in factors if self.varies(factor)))
        self.visit(rest)
        return sympy.Mul(*(factor for factor in factors if not self.varies(factor))), rest

    def set(self, scale: sympy.Expr, target: Array) -> None:
        """Choose constants so that `scale`, taken to be a power of the first, equals `target`."""
        first, *others = self.open(scale)
        self.known.update({name: self.between(sympy.Symbol(name), 0.3, 3) for name in others})
        at_one, at_two = (numeric(scale)({**self.known, first: x}) for x in (1.0, 2.0))
        ratio, power = target / at_one, np.log2(np.abs(at_two / at_one))
        sign = np.where(np.round(power, 6) % 2 == 1, np.sign(ratio), 1)
        self.known[first] = sign * np.abs(ratio) ** (1 / power)

    def between(self, scale: sympy.Expr, low: Any, high: Any) -> Array:
        return np.asarray(low * (high / low) ** self.uniform[self.open(scale)[0]])

    def value(self, part: sympy.Expr) -> Array:
        return np.asarray(np.atleast_2d(numeric(part)(self.known)))

    def open(self, part: sympy.Expr) -> list[str]:
        return sorted(s.name for s in part.free_symbols if s.name not in self.known)

    def varies(self, part: sympy.Expr) -> bool:
        return any(s.name in self.factor.variables for s in part.free_symbols)
