"""Rate laws as nested tuples, which are a hundred times quicker to edit and evaluate than SymPy's.

A law is a sum of products, whose coefficients are left to linear least squares.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dolq_engine.api import Array

OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "": lambda x: x,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "abs": np.abs,
    "sign": np.sign,
    "max": lambda x: np.maximum(x, 0),
}
THRESHOLDS = ("abs", "sign", "max")


class Free(float):
    """A number to be fitted. Within a law, those that are equal are one constant."""

    __slots__ = ()


def free(value: float) -> Free:
    """A new constant, set off a little so that it equals no other number by accident."""
    return Free(value * (1 + 1e-6 * math.pi))


class Factor(NamedTuple):
    """`function(base) ** power`, of a variable or of a weighted sum of products."""

    base: str | Sum
    function: str = ""
    power: float = 1


Product = tuple[Factor, ...]
Sum = tuple[tuple[float, Product], ...]
Law = tuple[Product, ...]


def summands(factor: Factor) -> Sum:
    return ((1, (Factor(factor.base),)),) if isinstance(factor.base, str) else factor.base


def applied(function: str, parts: Iterable[tuple[float, Product]], power: float = 1) -> Factor:
    """A factor in the one way in which it is written."""
    total = tuple(sorted(parts, key=lambda part: (len(name := _names(part[1])), name)))
    (weight, first), *others = total
    if not others and weight == 1 and len(first) == 1:
        if not function:
            return first[0]._replace(power=_times(first[0].power, power))
        if first[0] == Factor(first[0].base):
            return Factor(first[0].base, function, power)
    return Factor(total, function, power)


def product(factors: Iterable[Factor]) -> Product:
    """In order, and with the powers of one base joined."""
    powers: dict[tuple[str | Sum, str], float] = {}
    for base, function, power in factors:
        if (known := powers.get((base, function))) is not None:
            power = known + power
            power = Free(power) if power % 0.5 else power
        powers[base, function] = power
    return tuple(sorted((Factor(*key, power) for key, power in powers.items() if power), key=name))


def law_of(products: Iterable[Iterable[Factor]]) -> Law:
    """Multiplied out, in order, and with each shape once."""
    found = {_names(term): term for factors in products for term in _expanded(tuple(factors))}
    return tuple(found[key] for key in sorted(found))


def outline(law: Law) -> str:
    """Text that is equal for laws that differ only in their constants."""
    return " + ".join(map(_names, law)) + f" with {len(constants(law))}"


@lru_cache(maxsize=20_000)
def name(factor: Factor) -> str:
    base, function, power = factor
    if not isinstance(base, str):
        base = "+".join(f"{_numeral(weight)}{_names(part)}" for weight, part in base)
    return f"{function}({base}){_numeral(power)}"


def factors_in(products: Iterable[Product]) -> Iterator[Factor]:
    """At every depth."""
    for factor in (factor for term in products for factor in term):
        yield factor
        if not isinstance(factor.base, str):
            yield from factors_in(part for _, part in factor.base)


def constants(products: Iterable[Product]) -> list[Free]:
    return list(dict.fromkeys(x for term in products for x in _constants(term)))


def replaced(term: Product, old: Factor, new: Factor) -> Product:
    """At every depth."""
    factors = []
    for factor in term:
        if factor != old and not isinstance(factor.base, str) and name(old) in name(factor):
            parts = ((weight, product(replaced(part, old, new))) for weight, part in factor.base)
            factors.append(applied(factor.function, parts, factor.power))
        else:
            factors.append(new if factor == old else factor)
    return tuple(factors)


def with_values(term: Product, values: Mapping[Free, Any]) -> Product:
    def number(x: float) -> Any:
        return values.get(x, x) if isinstance(x, Free) else x

    def inside(base: str | Sum) -> str | Sum:
        if isinstance(base, str):
            return base
        return tuple((number(weight), with_values(part, values)) for weight, part in base)

    return tuple(Factor(inside(base), function, number(power)) for base, function, power in term)


def evaluate(factor: Factor, points: Mapping[str, Array], values: Mapping[Free, Array] = {}) -> Any:
    """With the `values` of some constants, which may be arrays that broadcast.

    NaN if a denominator passes through zero, or if a threshold is never crossed.
    """
    base, function, power = factor
    if isinstance(base, str):
        value: Any = points[base]
    else:
        value = np.float64(0)
        for weight, part in base:
            summand = values.get(weight, weight) if isinstance(weight, Free) else weight
            for inner in part:
                summand = summand * evaluate(inner, points, values)
            value = value + summand
    if function in THRESHOLDS and value.min() * value.max() >= 0:
        return value * np.nan
    value = OPERATIONS[function](value)
    if isinstance(power, Free) and power in values:
        return value ** values[power]
    if power < 0:
        return 1 / value**-power if value.min() * value.max() > 0 else value * np.nan
    return value if power == 1 else value**power


def intricacy(law: Law) -> float:
    """A quick stand-in for the prior's cost, in nats. A factor that recurs is paid for once."""
    special = {factor for term in law for factor in term if not is_power(factor)}
    plain = sum(f.power if is_power(f) else 1 for term in law for f in term)
    return 5 * len(law) + plain + sum(map(_size, special)) + 2 * len(constants(law))


def is_power(factor: Factor) -> bool:
    """Whether it is a positive whole power of a variable."""
    base, function, power = factor
    return isinstance(base, str) and base != "t" and not function and power > 0 and not power % 1


@lru_cache(maxsize=20_000)
def _size(factor: Factor) -> float:
    inner = (f for _, part in summands(factor) for f in part if not isinstance(factor.base, str))
    rare = 0 if abs(factor.power) == 1 else 1 if isinstance(factor.base, str) else 3
    own = 2 * bool(factor.function) + rare + len(summands(factor)) + 3 * (factor.base == "t")
    return own + sum(f.power if is_power(f) else 2 + _size(f) for f in inner)


@lru_cache(maxsize=20_000)
def _constants(term: Product) -> list[Free]:
    numbers = (x for f in factors_in([term]) for x in (f.power, *(w for w, _ in summands(f))))
    return [x for x in numbers if isinstance(x, Free)]


@lru_cache(maxsize=20_000)
def _expanded(factors: Product) -> list[Product]:
    term = product(map(_rescaled, factors))
    for k, (base, function, power) in enumerate(term):
        if not isinstance(base, str) and not function and power == 1:
            return [x for _, part in base for x in _expanded(term[:k] + part + term[k + 1 :])]
    return [term]


def _rescaled(factor: Factor) -> Factor:
    """Where the scale of a sum is the coefficient's business, its first variable has weight ±1."""
    base, function, power = factor
    if isinstance(base, str) or function not in ("", *THRESHOLDS):
        return factor
    pivot = next((weight for weight, part in base if part and weight), 1)
    if not isinstance(pivot, Free) or sum(not isinstance(w, Free) for w, _ in base) > 1:
        return factor
    parts = ((math.copysign(1, w) if w == pivot else Free(w / abs(pivot)), p) for w, p in base)
    return applied(function, parts, power)


def _times(first: float, second: float) -> float:
    both = first * second
    return Free(both) if isinstance(first, Free) or isinstance(second, Free) else both


@lru_cache(maxsize=20_000)
def _names(term: Product) -> str:
    return "".join(map(name, term))


def _numeral(number: float) -> str:
    return "?" if isinstance(number, Free) else "" if number == 1 else f"{number:g}"
