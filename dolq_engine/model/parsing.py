"""From text to terms: loosely for a proposal, to the letter for a given equation."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import sympy

from dolq_engine.errors import ParseError
from dolq_engine.model.functions import apply, numeric, symbol
from dolq_engine.model.language import MAX_TERMS, parse_expression
from dolq_engine.model.shapes import Shape
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Constant, Term

MAX_INNER_CONSTANTS = 12


def parse_terms(text: str, state: str, variables: Collection[str]) -> list[Term]:
    """Read proposed terms. Sums are split; coefficients, decimals and unknown names get fitted."""
    terms: dict[Shape, Term] = {}
    decimals: dict[str, float] = {}
    for product in _products(text, variables, decimals):
        lead, rest = _split(product, variables)
        clusters: dict[sympy.Symbol, sympy.Expr] = {}
        shape, symbols = Shape.of(_collapse(rest, rest, variables, clusters), variables)
        parts = (lead, *(clusters.get(s, s) for s in symbols))
        constants = tuple(_constant(part, decimals, fixed=False) or Constant() for part in parts)
        terms.setdefault(shape, Term(state, shape, constants))
    return list(terms.values())


def parse_equation(text: str, state: str, variables: Collection[str]) -> list[Term]:
    """Read a rate to the letter: numbers stay as they are, and unknown names are constants."""
    terms = []
    decimals: dict[str, float] = {}
    for product in _products(text, variables, decimals):
        lead, rest = _split(product, variables)
        if _constant(lead, decimals, fixed=True) is None:
            names = (s for s in lead.free_symbols if s.name not in decimals)
            lead, named = lead.as_independent(*names, as_Add=False)
            rest = named * rest
        shape, symbols = Shape.of(rest, variables)
        constants = (_constant(part, decimals, fixed=True) for part in (lead, *symbols))
        terms.append(Term(state, shape, tuple(filter(None, constants))))
    return terms


def parse_system(equations: Mapping[str, str], inputs: Collection[str] = ()) -> Candidate:
    """Read one rate for each state, to the letter."""
    variables = ("t", *equations, *inputs)
    terms = [t for state, text in equations.items() for t in parse_equation(text, state, variables)]
    return Candidate.of(tuple(equations), terms)


def _products(
    text: str, variables: Collection[str], decimals: dict[str, float]
) -> list[sympy.Expr]:
    """The formula multiplied out, with denominators and function arguments left whole."""

    def expand(expression: sympy.Expr) -> list[sympy.Expr]:
        products = [expression]
        if expression.is_Add and _varies(expression, variables):
            products = [product for part in expression.args for product in expand(part)]
        elif expression.is_Mul:
            products = [sympy.S.One]
            for part in expression.args:
                products = [a * b for b in expand(part) for a in products][: MAX_TERMS + 1]
        if len(products) > MAX_TERMS:
            raise ParseError(f"Cannot read {text[:80]!r}: it has over {MAX_TERMS} terms.")
        return products

    products = [p for p in expand(parse_expression(text, variables, decimals)) if p != 0]
    for product in products:
        if sum(s.name not in variables for s in product.free_symbols) > MAX_INNER_CONSTANTS:
            raise ParseError(
                f"Cannot read {text[:80]!r}: a term has over {MAX_INNER_CONSTANTS} constants."
            )
    return products


def _varies(expression: sympy.Expr, variables: Collection[str]) -> bool:
    return any(s.name in variables for s in expression.free_symbols)


def _split(product: sympy.Expr, variables: Collection[str]) -> tuple[sympy.Expr, sympy.Expr]:
    """A sum or product as its constant part and the part that varies."""
    join = sympy.Add if product.is_Add and _varies(product, variables) else sympy.Mul
    parts = join.make_args(product)
    varying = [part for part in parts if _varies(part, variables)]
    return join(*(part for part in parts if part not in varying)), join(*varying)


def _constant(part: sympy.Expr, decimals: dict[str, float], fixed: bool) -> Constant | None:
    """A number, or a number times one name such as `-beta`; None for anything else."""
    names = [s for s in part.free_symbols if s.name not in decimals]
    number, named = part.as_independent(*names, as_Add=False) if names else (part, None)
    if named is not None and not named.is_Symbol:
        return None
    with np.errstate(all="ignore"):
        value = float(numeric(number)({name: np.float64(x) for name, x in decimals.items()}))
    if not math.isfinite(value):
        raise ParseError("A constant in the formula is infinite or not real.")
    return (
        Constant(value, fixed=fixed) if named is None else Constant(name=named.name, factor=value)
    )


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
        pieces = _split(part, variables) if part.is_Add or part.is_Mul else part.args
        if (part.is_Add and pieces[0] == 0) or (part.is_Mul and pieces[0] == 1):
            pieces = part.args
        collapsed = [_collapse(piece, whole, variables, clusters) for piece in pieces]
        return part if collapsed == list(pieces) else apply(part.func, *collapsed)
    if part.is_Rational or any(whole.count(s) > part.count(s) for s in part.free_symbols):
        return part
    fresh = symbol(f"__cluster{len(clusters)}")
    clusters[fresh] = part
    return fresh
