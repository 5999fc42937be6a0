"""From a proposal's text to terms, in which only the form counts."""

import math
from collections.abc import Collection

import numpy as np
import sympy

from dolq_engine.errors import ParseError
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import apply, numeric, symbol
from dolq_engine.model.language import MAX_TERMS, parse_expression
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term

MAX_INNER_CONSTANTS = 12


def parse_terms(text: str, state: str, variables: Collection[str]) -> list[Term]:
    """Sums are split; coefficients, decimals and unknown names get fitted."""
    terms: dict[Shape, Term] = {}
    decimals: dict[str, float] = {}
    for product in multiplied_out(parse_expression(text, variables, decimals), variables):
        if sum(s.name not in variables for s in product.free_symbols) > MAX_INNER_CONSTANTS:
            raise ParseError(
                f"Cannot read {text[:80]!r}: a term has over {MAX_INNER_CONSTANTS} constants."
            )
        lead, rest = split_constant(product, variables)
        clusters: dict[sympy.Symbol, sympy.Expr] = {}
        shape, symbols = Shape.of(_collapse(rest, rest, variables, clusters), variables)
        parts = (lead, *(clusters.get(s, s) for s in symbols))
        terms.setdefault(shape, Term(state, shape, tuple(guess(p, decimals) for p in parts)))
    return list(terms.values())


def multiplied_out(expression: sympy.Expr, variables: Collection[str]) -> list[sympy.Expr]:
    """The summands, with denominators and function arguments left whole."""
    products = [expression]
    if expression.is_Add and _varies(expression, variables):
        products = [p for part in expression.args for p in multiplied_out(part, variables)]
    elif expression.is_Mul:
        products = [sympy.S.One]
        for part in expression.args:
            summands = multiplied_out(part, variables)
            products = [a * b for b in summands for a in products][: MAX_TERMS + 1]
    if len(products) > MAX_TERMS:
        raise ParseError(f"Multiplied out, a formula has over {MAX_TERMS} terms.")
    return [product for product in products if product != 0]


def split_constant(
    formula: sympy.Expr, variables: Collection[str], as_sum: bool = True
) -> tuple[sympy.Expr, sympy.Expr]:
    """A product, or if `as_sum` also a sum, as its constant part and the part that varies."""
    join = sympy.Add if as_sum and formula.is_Add and _varies(formula, variables) else sympy.Mul
    parts = join.make_args(formula)
    varying = [part for part in parts if _varies(part, variables)]
    return join(*(part for part in parts if part not in varying)), join(*varying)


def _varies(expression: sympy.Expr, variables: Collection[str]) -> bool:
    return any(s.name in variables for s in expression.free_symbols)


def guess(part: sympy.Expr, decimals: dict[str, float]) -> Constant:
    """A number is a first guess. Anything with a name in it has no value yet."""
    if names := sorted(s.name for s in part.free_symbols if s.name not in decimals):
        return Constant(name=names[0])
    with np.errstate(all="ignore"):
        value = float(numeric(part)({name: np.float64(x) for name, x in decimals.items()}))
    if not math.isfinite(value):
        raise ParseError("A constant in the formula is infinite or not real.")
    return Constant(value)


def _collapse(
    part: sympy.Expr,
    whole: sympy.Expr,
    variables: Collection[str],
    clusters: dict[sympy.Symbol, sympy.Expr],
) -> sympy.Expr:
    """`part` with one symbol for each cluster of constants, such as `-E/R`, that acts as one."""
    if _varies(part, variables):
        if part.is_Symbol:
            return part
        pieces = split_constant(part, variables) if part.is_Add or part.is_Mul else part.args
        if (part.is_Add and pieces[0] == 0) or (part.is_Mul and pieces[0] == 1):
            pieces = part.args
        collapsed = [_collapse(piece, whole, variables, clusters) for piece in pieces]
        return part if collapsed == list(pieces) else apply(part.func, *collapsed)
    if part.is_Rational or any(whole.count(s) > part.count(s) for s in part.free_symbols):
        return part
    fresh = symbol(f"__cluster{len(clusters)}")
    clusters[fresh] = part
    return fresh
