"""Between the engine's terms and the laws that are edited."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import sympy

from dolq_engine.api import FUNCTIONS, Array, Constant, Regression, Shape, Term, symbol
from dolq_plugins.edits.formulas import (
    OPERATIONS,
    THRESHOLDS,
    Factor,
    Law,
    Product,
    applied,
    constants,
    free,
    law_of,
    product,
    with_values,
)


def read(terms: Iterable[Term]) -> Law:
    """Those of the terms that can be edited."""
    products = []
    for term in terms:
        values = {sympy.Dummy(): value for value in term.inner}
        try:
            products.append(_weighted(term.shape.expression(list(values)), values)[1])
        except TypeError, ValueError:
            continue
    return law_of(products)


def written(law: Law, coefficients: Array, regression: Regression) -> list[Term]:
    """As terms of the regression's equation."""
    pairs = zip(law, coefficients.tolist(), strict=True)
    terms = (_term(term, regression.points, regression.state, value) for term, value in pairs)
    return list({term.shape: term for term in terms}.values())


def _term(term: Product, variables: Iterable[str], state: str, coefficient: float) -> Term:
    values = {symbol(f"_k{k}"): value for k, value in enumerate(constants([term]))}
    blank = with_values(term, {value: slot for slot, value in values.items()})
    shape, slots = _shape(blank, tuple(variables))
    inner = (Constant(float(values[slot])) for slot in slots)
    return Term(state, shape, (Constant(coefficient), *inner))


@lru_cache(maxsize=10_000)
def _shape(term: Product, variables: tuple[str, ...]) -> tuple[Shape, list[sympy.Symbol]]:
    return Shape.of(_expression(term).as_coeff_Mul()[1], variables)


def _expression(term: Product) -> sympy.Expr:
    factors = []
    for base, function, power in term:
        if isinstance(base, str):
            inside = symbol(base)
        else:
            inside = sympy.Add(*(_exact(weight) * _expression(part) for weight, part in base))
        if function in THRESHOLDS:  # SymPy can take minutes to simplify these
            inside = FUNCTIONS[function](*[0] * (function == "max"), inside, evaluate=False)
        elif function:
            inside = FUNCTIONS[function](inside)
        factors.append(inside ** _exact(power))
    return sympy.Mul(*factors)


def _exact(number: float | sympy.Symbol) -> sympy.Expr:
    if isinstance(number, sympy.Symbol):
        return number
    return sympy.Rational(number).limit_denominator(100)


def _weighted(formula: sympy.Expr, values: Mapping[sympy.Symbol, float]) -> tuple[float, Product]:
    """A product as its constant part and its other factors."""
    parts = sympy.Mul.make_args(formula)
    steady = sympy.Mul(*(part for part in parts if part.free_symbols <= values.keys()))
    factors = (_factor(part, values) for part in parts if part.free_symbols - values.keys())
    return _number(steady, values), product(factors)


def _factor(formula: sympy.Expr, values: Mapping[sympy.Symbol, float]) -> Factor:
    base, exponent = formula.args if formula.is_Pow else (formula, sympy.S.One)
    power, function = _number(exponent, values), ""
    if base.is_Symbol and base not in values:
        return Factor(base.name, "", power)
    if not base.is_Add and not base.is_Mul:
        function = base.func.__name__.lower()
        (base,) = (argument for argument in base.args if argument != 0)
    if function not in OPERATIONS:
        raise ValueError(function)
    return applied(function, (_weighted(x, values) for x in sympy.Add.make_args(base)), power)


def _number(formula: sympy.Expr, values: Mapping[sympy.Symbol, float]) -> float:
    value = float(formula.xreplace(dict(values)))
    return free(value) if formula.free_symbols else value
