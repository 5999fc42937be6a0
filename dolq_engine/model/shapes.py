"""A shape is a term without its coefficient, in one canonical form: `x/(_a + x)`."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from string import ascii_lowercase
from types import ModuleType
from typing import Any

import numpy as np
import sympy

from dolq_engine.model.functions import TIME, Values, numeric, symbol

# Inner constants start with an underscore, which no variable's name does.
SLOTS = tuple(f"_{letter}" for letter in ascii_lowercase)


@dataclass(frozen=True, order=True)
class Factor:
    """One factor of a shape. Its inner constants are `_a`, `_b`, ... and belong to it alone."""

    text: str
    expression: sympy.Expr = field(compare=False)
    size: int = field(compare=False)
    variables: frozenset[str] = field(compare=False)

    @property
    def is_power(self) -> bool:
        """Whether it is a variable, or a positive whole power of one."""
        base, exponent = self.expression.as_base_exp()
        return bool(base.is_Symbol and exponent.is_Integer and exponent > 0)

    def evaluate(self, values: Values, constants: Sequence[Any], library: ModuleType = np) -> Any:
        if self.size:
            values = {**values, **dict(zip(SLOTS, constants, strict=False))}
        return numeric(self.expression, library)(values)


@dataclass(frozen=True, order=True)
class Shape:
    """A product of factors. The empty product is the constant term."""

    factors: tuple[Factor, ...] = ()

    @staticmethod
    def of(expression: sympy.Expr, variables: Iterable[str]) -> tuple[Shape, list[sympy.Symbol]]:
        """The shape of a product, and the symbols that became its constants, in their order."""
        names = frozenset(variables)
        groups: list[sympy.Expr] = []
        for part in sympy.Mul.make_args(expression) if expression != 1 else ():
            constants = {s for s in part.free_symbols if s.name not in names}
            joined = [group for group in groups if group.free_symbols & constants]
            groups = [group for group in groups if group not in joined]
            groups.append(sympy.Mul(part, *joined))
        found = sorted((_canonical(group, names) for group in groups), key=lambda pair: pair[0])
        return Shape(tuple(factor for factor, _ in found)), [s for _, own in found for s in own]

    def __mul__(self, other: Shape) -> Shape:
        factors = list(self.factors)
        for factor in other.factors:
            twin = next((f for f in factors if _same_base(f, factor)), None)
            if twin is None:
                factors.append(factor)
            else:
                factors.remove(twin)
                merged = twin.expression * factor.expression
                factors.extend(Shape.of(merged, twin.variables | factor.variables)[0].factors)
        return Shape(tuple(sorted(factors)))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self.key == other.key

    def __str__(self) -> str:
        return str(self.expression([symbol(name) for name in SLOTS[: self.size]]))

    @cached_property
    def key(self) -> str:
        """Text that is equal for equal shapes, and cheaper to make than `str`."""
        return " ".join(factor.text for factor in self.factors)

    @cached_property
    def size(self) -> int:
        """The number of inner constants."""
        return sum(factor.size for factor in self.factors)

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset().union(*(factor.variables for factor in self.factors))

    @cached_property
    def degree(self) -> float:
        """Of a monomial in the states and inputs. Infinite for any other shape."""
        if TIME in self.variables or not all(factor.is_power for factor in self.factors):
            return np.inf
        return sum(int(factor.expression.as_base_exp()[1]) for factor in self.factors)

    def id(self, state: str) -> str:
        """A short name for the shape in the equation of `state`."""
        return f"{state}_{hashlib.blake2s(self.key.encode(), digest_size=4).hexdigest()}"

    def vanishes_with(self, state: str) -> bool:
        """Whether the shape is zero wherever `state` is."""
        return state in self._zeros

    @cached_property
    def _zeros(self) -> frozenset[str]:
        return frozenset(x for f in self.factors for x in f.variables if _vanishes(f, x))

    def split(self, constants: Sequence[Any]) -> Iterable[tuple[Factor, Sequence[Any]]]:
        """Each factor with its share of `constants`."""
        first = 0
        for factor in self.factors:
            yield factor, constants[first : first + factor.size]
            first += factor.size

    def evaluate(self, values: Values, constants: Sequence[Any], library: ModuleType = np) -> Any:
        """The shape's value. Variables and constants may be arrays that broadcast."""
        product: Any = None
        for factor, own in self.split(constants):
            value = factor.evaluate(values, own, library)
            product = value if product is None else product * value
        return 1.0 if product is None else product

    def replaced(self, formulas: Mapping[sympy.Symbol, sympy.Expr]) -> Shape:
        """With `formulas`, which hold no constant, in place of some variables. Slots stay."""
        factors = []
        for factor in self.factors:
            new = factor.expression.xreplace(dict(formulas))
            names = frozenset(s.name for s in new.free_symbols) - set(SLOTS)
            factors.append(Factor(str(new), new, factor.size, names))
        return Shape(tuple(factors))

    def expression(self, constants: Sequence[sympy.Expr]) -> sympy.Expr:
        """The shape in SymPy, with `constants` in its slots."""
        return sympy.Mul(
            *(
                factor.expression.xreplace(dict(zip(map(symbol, SLOTS), own, strict=False)))
                for factor, own in self.split(constants)
            )
        )


@lru_cache(maxsize=10_000)
def _vanishes(factor: Factor, state: str) -> bool:
    point = {name: np.float64(0 if name == state else 0.7) for name in factor.variables}
    with np.errstate(all="ignore"):
        return bool(factor.evaluate(point, [np.float64(1.3)] * factor.size) == 0)


def _same_base(first: Factor, second: Factor) -> bool:
    if first.size or second.size or first.variables != second.variables:
        return False
    return bool(first.expression.as_base_exp()[0] == second.expression.as_base_exp()[0])


@lru_cache(maxsize=20_000)
def _canonical(
    expression: sympy.Expr, variables: frozenset[str]
) -> tuple[Factor, tuple[sympy.Symbol, ...]]:
    """Name the constants by where they stand, so that their given names do not matter."""
    constants = sorted((s for s in expression.free_symbols if s.name not in variables), key=str)
    if len(constants) > 1:
        masked = dict.fromkeys(constants, symbol(SLOTS[-1]))
        constants.sort(key=lambda s: str(expression.xreplace({**masked, s: symbol(SLOTS[0])})))
    renamed = expression.xreplace(dict(zip(constants, map(symbol, SLOTS), strict=False)))
    used = variables & {s.name for s in expression.free_symbols}
    return Factor(str(renamed), renamed, len(constants), used), tuple(constants)
