"""The units of a model's constants, as far as those of the data's columns settle them.

Each unit that a column names is a dimension of its own, so nothing is ever converted.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction

import numpy as np
import sympy
from scipy.linalg import null_space

from dolq_engine.model.functions import TIME, symbol
from dolq_engine.model.model import Model

_PURE = ("1", "rad")
_TOLERANCE = 1e-6


def constant_units(model: Model, known: Mapping[str, str]) -> dict[str, str]:
    """`known` has the columns' units. A pure number has the unit `1`.

    There are none at all if the model and the columns contradict each other.
    """
    powers = {name: _powers(unit) for name, unit in known.items() if unit}
    bases = list(dict.fromkeys(base for own in powers.values() for base in own))
    if not bases:
        return {}
    balances = [*_balances(model), *map(symbol, powers)]
    names = sorted({s for balance in balances for s in balance.free_symbols}, key=str)
    matrix = np.array(sympy.linear_eq_to_matrix(balances, names)[0], dtype=float)
    goal = np.zeros((len(balances), len(bases)))
    goal[-len(powers) :] = [[own[base] for base in bases] for own in powers.values()]
    solution = np.linalg.lstsq(matrix, goal)[0]
    if not np.allclose(matrix @ solution, goal, atol=_TOLERANCE):
        return {}
    settled = np.abs(null_space(matrix)).sum(axis=1) < _TOLERANCE
    return {
        name.name: _written(dict(zip(bases, row, strict=True)))
        for name, row, sure in zip(names, solution, settled, strict=True)
        if sure and name.name not in known
    }


def _balances(model: Model) -> list[sympy.Expr]:
    """Sums that must be zero, in which each name stands for the logarithm of its unit."""
    found: list[sympy.Expr] = []

    def unit(part: sympy.Expr) -> sympy.Expr:
        if part.is_Symbol:
            return part
        if part.is_Mul:
            return sympy.Add(*(unit(factor) for factor in part.args if not factor.is_number))
        if part.is_Pow and part.exp.is_Rational:
            return part.exp * unit(part.base)
        if part.is_Add or isinstance(part, sympy.Abs | sympy.Min | sympy.Max):
            first, *others = map(unit, part.args)
            found.extend(other - first for other in others)
            return first
        if part.is_Pow:  # the unit of x**n depends on the value of n
            found.append(unit(part.exp))
            unit(part.base)
            return sympy.Dummy()
        if part.is_number:
            return sympy.S.Zero if part == 1 else sympy.Dummy()
        inside = [unit(argument) for argument in part.args]
        found.extend([] if isinstance(part, sympy.log | sympy.sign) else inside)
        return sympy.S.Zero

    def equalities() -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
        symbols = {name: symbol(name) for name in model.constants}
        for process in model.processes:
            rate = process.law.expression(symbols) * symbols.get(process.coefficient, 1)
            for change in process.changes:
                amount = rate * symbols.get(change.constant, 1) * symbol(TIME)
                yield symbol(change.state), amount
        formulas = [*model.definitions.items(), *model.starts.items()]
        for name, formula in [*formulas, *((jump.state, jump.amount) for jump in model.jumps)]:
            yield symbol(name), formula.expression(symbols)
        for delay in model.delays:
            yield symbol(delay.name), symbol(delay.source)
            yield symbol(TIME), delay.lag.expression(symbols)

    whole = [unit(left) - unit(right) for left, right in equalities() if not right.is_number]
    return [*found, *whole]


def _powers(unit: str) -> Counter[str]:
    """`mg/L` is taken apart. Anything more intricate stays whole."""
    above, *below = (part.strip() for part in unit.split("/"))
    if not all(part.isalpha() or part == "1" for part in (above, *below)):
        return Counter({unit if unit.isalnum() or len(unit) < 3 else f"({unit})": 1})
    powers = Counter({above: 1})
    powers.subtract(below)
    return Counter({base: power for base, power in powers.items() if base not in _PURE})


def _written(powers: Mapping[str, float]) -> str:
    def side(sign: int) -> list[str]:
        exact = {base: Fraction(sign * x).limit_denominator(12) for base, x in powers.items()}
        return [b if x == 1 else f"{b}^{float(x):g}" for b, x in exact.items() if x > 0]

    above, below = "·".join(side(1)) or "1", "·".join(side(-1))
    if not below and len(side(1)) == 1 and above.endswith(")"):
        return above[1:-1]
    return f"{above}/({below})" if len(side(-1)) > 1 else f"{above}/{below}".removesuffix("/")
