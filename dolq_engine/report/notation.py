"""Equations as a scientist would write them."""

from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np
import sympy

from dolq_engine.data.dataset import Dataset
from dolq_engine.model.language import undelayed
from dolq_engine.report.formulas import Formula, Writer
from dolq_engine.report.numerals import DIGITS, digits_needed, interval, numeral
from dolq_engine.report.statements import Statements, signed
from dolq_engine.report.styles import TEXT, Style
from dolq_engine.results.answer import Answer, Estimate, TermReport

# Enough rows to judge what rounding does to a rate.
SAMPLE_ROWS = 200


class Notation:
    """The data decide how many digits a constant needs. With `answer`, second order is `x''`."""

    def __init__(self, data: Dataset, answer: Answer | None = None) -> None:
        columns = (answer.timing.clocked(data) if answer else data).columns()
        step = 1 + len(columns[data.time.name]) // SAMPLE_ROWS
        self._points = {name: column[::step] for name, column in columns.items()}
        self._equations = answer.equations if answer else {}
        self._derivatives = answer.derivatives if answer else {}
        # An unmeasured state is judged at its starting value.
        self._start = answer.experiments[0].start if answer else {}
        self._names = frozenset((*columns, *self._equations))
        self._rate = cache(self._read_rate)
        self._model = answer.model if answer else []
        self._constants = answer.constants if answer else {}
        self.statements = Statements(self._names.union(data.dose_names), self._derivatives)

    def summary(self, given: bool, style: Style = TEXT) -> list[str]:
        """The equations, or if the model was `given` its statements and then its constants."""
        if not given:
            return self.lines(self._equations, style)
        lines = self._model if style is TEXT else self.statements.lines(self._model, style)
        values = (
            style.equation(style.name(name, 0), [signed(constant.value, style)])
            for name, constant in self._constants.items()
        )
        return [*lines, *values]

    def lines(
        self, equations: Mapping[str, str], style: Style = TEXT, marked: bool = False
    ) -> list[str]:
        """A line for each state, but for `x' = x_dot` where `x''` says it all.

        If `marked`, the terms that the answer lacks stand out.
        """
        implied = {x for rate, x in self._derivatives.items() if equations.get(x) == rate}
        lines = []
        for state in (state for state in equations if state not in implied):
            formula, digits = self._rate(equations[state], self._names.union(equations))
            terms = self._writer(formula, digits, style).signed(formula.terms)
            if marked:
                terms = [
                    (sign, term if shape in self._shapes(state) else style.marked(term))
                    for (sign, term), shape in zip(terms, formula.shapes, strict=True)
                ]
            lines.append(style.equation(self.name(state, style, primes=1), terms))
        return lines

    def changes(self, equations: Mapping[str, str], style: Style = TEXT) -> list[str]:
        """Only the lines whose terms are not the answer's, or all if only constants differ."""
        names = self._names.union(equations)
        other = {
            state: text
            for state, text in equations.items()
            if set(Formula.read(text, names).shapes) != set(self._shapes(state))
        }
        return self.lines(other or equations, style, marked=True)

    def name(self, state: str, style: Style = TEXT, primes: int = 0) -> str:
        primes += state in self._derivatives
        return style.name(self._derivatives.get(state, state), primes)

    def ordered(self, terms: Iterable[TermReport]) -> list[TermReport]:
        """The terms as they stand in `lines`, where `x' = x_dot` does not appear."""

        def place(term: TermReport) -> tuple[int, object]:
            formula = Formula.read(term.text, self._names)
            return list(self._equations).index(term.state), formula.complexity(formula.expression)

        return sorted((t for t in terms if self._derivatives.get(t.text) != t.state), key=place)

    def term(self, term: TermReport, style: Style = TEXT) -> str:
        """A term of the answer, with the digits that it has in its equation."""
        formula = Formula.read(term.text, self._names)
        return str(self._writer(formula, self._digits(term), style))

    def estimate(self, term: TermReport, constant: Estimate) -> tuple[str, str, str]:
        """A constant's name if the user gave it one, its value, and its interval if it has one."""
        digits = self._digits(term).get(abs(constant.value), DIGITS)
        ends = interval(*constant.interval, digits) if constant.interval else ""
        unnamed = constant.name == "coefficient" or constant.name.startswith("_")
        return "" if unnamed else f"{constant.name} =", numeral(constant.value, digits), ends

    def _shapes(self, state: str) -> list[sympy.Expr]:
        return Formula.read(self._equations.get(state, "0"), self._names).shapes

    def _digits(self, term: TermReport) -> dict[float, int]:
        return self._rate(self._equations[term.state], self._names)[1]

    def _read_rate(self, text: str, names: frozenset[str]) -> tuple[Formula, dict[float, int]]:
        formula = Formula.read(text, names)
        points = {name: np.array([self._start.get(name, 1.0)]) for name in names} | self._points
        return formula, digits_needed(undelayed(formula.expression), formula.decimals, points)

    def _writer(self, formula: Formula, digits: Mapping[float, int], style: Style) -> Writer:
        def rounded(value: float) -> str:
            return numeral(value, digits.get(value, DIGITS))

        return Writer(formula, style, rounded, self._derivatives)
