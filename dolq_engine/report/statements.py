"""A model's statements, typeset in the symbols that their author chose."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from dolq_engine.model.parts import Change
from dolq_engine.model.statements import Statement, statements
from dolq_engine.report.formulas import Formula, Writer
from dolq_engine.report.numerals import DIGITS, MOST_DIGITS, numeral
from dolq_engine.report.styles import Signed, Style

_RELATIONS = {"definition": ":=", "jump": "+="}
_OPPOSITE = {"+": "-", "-": "+"}
# The sign in `1e-3` is part of its number.
_TOKEN = re.compile(r"(?<![\w.])[\d.]+[eE][-+]|[-+()]")


@dataclass(frozen=True)
class Statements:
    """Any name that is not among the `variables` is written as a constant, in front."""

    variables: frozenset[str]
    derivatives: Mapping[str, str]

    def lines(self, texts: Iterable[str], style: Style) -> list[str]:
        """Of the two rates that `x'' = ...` stands for, the last says it all."""
        return [self._line(statements([text])[-1], style) for text in texts]

    def formula(self, text: str, style: Style) -> str:
        return str(self._writer(text, style))

    def _line(self, statement: Statement, style: Style) -> str:
        terms = [term for part in _summands(statement.formula) for term in self._terms(part, style)]
        if statement.kind == "process":
            used, made = (self._side(statement.changes, sign, style) for sign in (-1, 1))
            return style.reaction(used, made, terms)
        left = self._name(statement.name, style, primes=statement.kind == "rate")
        if statement.kind == "start":
            left = style.delayed(left, style.sum([signed(statement.time, style, MOST_DIGITS)]))
        return style.equation(left, terms, _RELATIONS.get(statement.kind, "="))

    def _terms(self, summand: str, style: Style) -> Signed:
        """The sign stays outside, or SymPy would make `(-a - b)*x` of `-(a + b)*x`."""
        writer = self._writer(summand.removeprefix("-").strip(), style)
        terms = writer.signed(writer.formula.terms)
        return [(_OPPOSITE[sign], x) for sign, x in terms] if summand[0] == "-" else terms

    def _side(self, changes: Iterable[Change], sign: int, style: Style) -> Signed:
        side = []
        for change in changes:
            if (amount := sign * change.factor) > 0:
                factors = [style.number(numeral(amount, MOST_DIGITS))] if amount != 1 else []
                factors += (self._name(x, style) for x in (change.constant, change.state) if x)
                side.append(("+", style.product(factors)))
        return side

    def _name(self, name: str, style: Style, primes: int = 0) -> str:
        return style.name(self.derivatives.get(name, name), primes + (name in self.derivatives))

    def _writer(self, text: str, style: Style) -> Writer:
        # As a name and as a decimal, pi and the 2 in log(2) are not worked out.
        text = re.sub(r"(?<![\w.])pi\b", "pi_", re.sub(r"\( *(\d+) *\)", r"(\1.0)", text))
        formula = Formula.read(text, self.variables)

        def as_typed(value: float) -> str:
            typed = value.is_integer() or value in formula.decimals.values()
            return numeral(value, MOST_DIGITS if typed else DIGITS)

        return Writer(formula, style, as_typed, self.derivatives)


def _summands(text: str) -> Iterator[str]:
    """In their author's order, which SymPy would lose."""
    text = text.replace("−", "-")
    start = depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "(") - (token[0] == ")")
        before = text[start : token.start()].rstrip()
        if token[0] in "+-" and not depth and re.search(r"[\w.)]$", before):
            yield before
            start = token.start()
    yield text[start:]


def signed(value: float, style: Style, digits: int = DIGITS) -> tuple[str, str]:
    """A number as a term of a sum."""
    return "-" if value < 0 else "+", style.number(numeral(abs(value), digits))
