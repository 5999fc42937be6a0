"""The layout of a formula, which all styles share: order, signs, fractions and brackets."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy
from sympy.core.function import AppliedUndef

from dolq_engine.model.functions import symbol
from dolq_engine.model.language import parse_expression
from dolq_engine.report.styles import Style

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
        return self._write(self.formula.expression)

    def signed(self, terms: Sequence[sympy.Expr]) -> list[tuple[str, str]]:
        return [("-" if _negative(term) else "+", self._unsigned(term)) for term in terms]

    def _write(self, expression: sympy.Expr) -> str:
        """An inner sum is led by a positive term if it has one: `t - 1900`."""
        terms = self.signed(sorted(sympy.Add.make_args(expression), key=self.formula.complexity))
        lead = next((place for place, (sign, _) in enumerate(terms) if sign == "+"), 0)
        return self.style.sum([terms.pop(lead), *terms])

    def _unsigned(self, term: sympy.Expr) -> str:
        number, factors = term.as_coeff_mul(rational=False)
        top, bottom = abs(number).as_numer_denom()
        above, below = [top], [bottom]
        for factor in sorted(factors, key=self._place):
            if factor.is_Pow and _negative(factor.exp):
                below.append(sympy.Pow(factor.base, -factor.exp))
            else:
                above.append(factor)
        above, below = ([f for f in side if self._number(f) != "1"] for side in (above, below))
        if not below:
            return self._product(above, bare=False)
        return self.style.fraction(
            self._product(above, bare=True),
            self._product(below, bare=True),
            tight_above=len(above) != 1 or not above[0].is_Add,
            tight_below=len(below) == 1 and not below[0].is_Add,
        )

    def _product(self, factors: Sequence[sympy.Expr], bare: bool) -> str:
        """If `bare`, a lone sum has no brackets."""
        if bare and len(factors) == 1 and factors[0].is_Add:
            return self._write(factors[0])
        return self.style.product([self._factor(factor) for factor in factors or [sympy.S.One]])

    def _factor(self, factor: sympy.Expr) -> str:
        style = self.style
        if factor.is_Add or factor.is_Mul or _negative(factor):
            return style.brackets(self._write(factor))
        if number := self._number(factor):
            return style.number(number)
        if factor.is_Symbol or isinstance(factor, AppliedUndef):
            name = factor.name
            text = style.name(self.derivatives.get(name, name), name in self.derivatives)
            return style.delayed(text, self._write(factor.args[0])) if factor.args else text
        if not factor.is_Pow:
            name = factor.func.__name__
            return style.call(_SPELLINGS.get(name, name), [self._write(a) for a in factor.args])
        base, exponent = factor.args
        power = self._number(exponent)
        if power == "0.5":
            return style.call("sqrt", [self._write(base)])
        low = style.brackets(self._write(base)) if base.is_Pow else self._factor(base)
        if power == "1":
            return low
        high = style.number(power) if power else self._write(exponent)
        return style.power(low, high, tight=exponent.is_Atom)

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
