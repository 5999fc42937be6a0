"""A formula made ready for SymPy's printers: in a scientist's order, and with rounded numbers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy
from sympy.core.function import AppliedUndef

from dolq_engine.model.functions import symbol
from dolq_engine.model.language import parse_expression
from dolq_engine.report.styles import Style, spelled

_SPELLINGS = {"atan": "arctan", "Abs": "abs", "Min": "min", "Max": "max"}


@dataclass(frozen=True)
class Formula:
    """Each decimal number is a symbol in `expression`, so that SymPy leaves it where it stands.

    The other symbols are `variables` or named constants.
    """

    expression: sympy.Expr
    decimals: Mapping[str, float]
    variables: Collection[str]

    @staticmethod
    @lru_cache(maxsize=1024)
    def read(text: str, variables: frozenset[str]) -> Formula:
        decimals: dict[str, float] = {}
        return Formula(
            parse_expression(text, variables, decimals, delays=True), decimals, variables
        )

    @cached_property
    def terms(self) -> list[sympy.Expr]:
        return sorted(sympy.Add.make_args(self.expression), key=self.complexity)

    @cached_property
    def shapes(self) -> list[sympy.Expr]:
        """The terms without their numbers."""
        blanks = dict.fromkeys(map(symbol, self.decimals), sympy.Symbol("_"))
        return [
            sympy.Mul(*(f.xreplace(blanks) for f in sympy.Mul.make_args(term) if self.names(f)))
            for term in self.terms
        ]

    def names(self, part: sympy.Expr) -> list[str]:
        return sorted(s.name for s in part.free_symbols if s.name in self.variables)

    def complexity(self, term: sympy.Expr) -> tuple[bool, float, list[str]]:
        """Polynomials come first, by degree."""
        nodes = [node for node in sympy.preorder_traversal(term) if self.names(node)]
        powers = [node.exp for node in nodes if node.is_Pow]
        degree = sum(node.is_Symbol for node in nodes) + sum(
            float(power) - 1 if power.is_Integer and power > 0 else 1.5 for power in powers
        )
        return term.has(sympy.Function), degree, self.names(term)

    def as_sympy(self) -> sympy.Expr:
        """With its numbers and plain symbols, which `subs({"x": 1})` matches."""

        def rebuild(part: sympy.Expr) -> sympy.Expr:
            if part.is_Symbol:
                value = self.decimals.get(part.name)
                return sympy.Symbol(part.name) if value is None else sympy.Float(value)
            if not part.args:
                return part
            # SymPy would take a factor that overflows out of `exp(1900.5 - t)`.
            parts = [rebuild(argument) for argument in part.args]
            if isinstance(part, AppliedUndef):
                return sympy.Function(part.name)(*parts)
            if part.is_Mul and part.has(sympy.exp):
                number = sympy.Mul(*(p for p in parts if p.is_Number))
                rest = [p for p in parts if not p.is_Number]
                return sympy.Mul(*(rest if number == 1 else [number, *rest]), evaluate=False)
            return part.func(*parts, evaluate=part.is_Add or part.is_Mul or part.is_Pow)

        return rebuild(self.expression)


@dataclass(frozen=True)
class Writer:
    """Writes one formula. A name in `derivatives` is written as the rate of another."""

    formula: Formula
    style: Style
    numeral: Callable[[float], str]
    derivatives: Mapping[str, str]

    def __str__(self) -> str:
        return self.style.write(self._sum(self.formula.expression))

    def signed(self, terms: Sequence[sympy.Expr]) -> list[tuple[str, str]]:
        return [("-" if _negative(term) else "+", self._term(term)) for term in terms]

    def _term(self, term: sympy.Expr) -> str:
        size = self._unsigned(term)
        text = self.style.write(size)
        return self.style.brackets(text) if size.is_Add else text  # its factor was rounded to 1

    def _sum(self, expression: sympy.Expr) -> sympy.Expr:
        """An inner sum is led by a positive term if it has one: `t - 1900`."""
        terms = sorted(sympy.Add.make_args(expression), key=self.formula.complexity)
        terms.insert(0, terms.pop(terms.index(min(terms, key=_negative))))
        parts = (-self._unsigned(x) if _negative(x) else self._unsigned(x) for x in terms)
        return sympy.Add(*(x for part in parts for x in sympy.Add.make_args(part)), evaluate=False)

    def _unsigned(self, term: sympy.Expr) -> sympy.Expr:
        number, factors = term.as_coeff_mul(rational=False)
        top, bottom = abs(number).as_numer_denom()
        factors = (top, sympy.Pow(bottom, -1, evaluate=False), *sorted(factors, key=self._place))
        parts = (self._factor(factor, place) for place, factor in enumerate(factors))
        return sympy.Mul(*(part for part in parts if part != 1), evaluate=False)

    def _factor(self, factor: sympy.Expr, place: int) -> sympy.Expr:
        style = self.style
        if factor.is_Add or factor.is_Mul or _negative(factor):
            return self._sum(factor)
        if factor.is_Pow:
            base, exponent = self._factor(factor.base, place), self._exponent(factor.exp)
            return base if 1 in (base, exponent) else sympy.Pow(base, exponent, evaluate=False)
        if number := self._number(factor):
            return sympy.S.One if number == "1" else spelled(style.number(number), place)
        arguments = [self._sum(argument) for argument in factor.args]
        if factor.is_Symbol or isinstance(factor, AppliedUndef):
            name = factor.name
            text = style.name(self.derivatives.get(name, name), name in self.derivatives)
            text = style.delayed(text, style.write(arguments[0])) if arguments else text
            return spelled(text, place)
        name = factor.func.__name__
        return style.call(_SPELLINGS.get(name, name), arguments)

    def _exponent(self, exponent: sympy.Expr) -> sympy.Expr:
        """The printers make roots and fractions only of exact numbers."""
        if _negative(exponent):
            return -self._exponent(-exponent)
        number = self._number(exponent) or ""
        if number == "0.5":
            return sympy.S.Half
        return sympy.Integer(int(number)) if number.isdigit() else self._factor(exponent, 0)

    def _number(self, part: sympy.Expr) -> str | None:
        if part.is_Symbol and part.name in self.formula.decimals:
            return self.numeral(self.formula.decimals[part.name])
        return self.numeral(float(part)) if part.is_number else None

    def _place(self, factor: sympy.Expr) -> tuple[bool, bool, bool, list[str]]:
        """Numbers, then constants, then variables and their powers, then the rest."""
        base = factor.base if factor.is_Pow else factor
        names = self.formula.names(factor)
        return bool(names), not self._number(factor), not base.is_Atom, names


def in_full(formula: Formula, style: Style) -> str:
    """With every digit, for a program to read."""
    return str(Writer(formula, style, lambda value: repr(value).removesuffix(".0"), {}))


def _negative(part: sympy.Expr) -> bool:
    return bool(part.as_coeff_Mul()[0] < 0)
