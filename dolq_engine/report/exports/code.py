"""A model's formulas as code, with named constants and every digit of its numbers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import sympy

from dolq_engine.errors import InputError
from dolq_engine.model.functions import symbol
from dolq_engine.model.model import Model, start_of
from dolq_engine.model.parts import Change, Formula, Process
from dolq_engine.report import formulas
from dolq_engine.report.styles import Style


def require_no_delayed_state(model: Model, format: str) -> None:
    for delay in model.delays:
        if delay.source in model.states:
            raise InputError(
                f"The {format} export cannot hold the delayed state {delay.name}. Use "
                "`dolq-engine simulate`, or export to latex or csv."
            )


@dataclass(frozen=True)
class Code:
    """In a start, a state's name stands for its own start."""

    model: Model
    style: Style

    @cached_property
    def constants(self) -> dict[str, float]:
        """Those that have a name in the statements."""
        named = self.model.named.items()
        return {name: x for name, x in named if name.isidentifier() and name not in self._decimals}

    @cached_property
    def delayed(self) -> dict[str, str]:
        """An identifier for each delayed variable. No other name holds two underscores."""
        return {d.name: f"{d.source}__delayed{n}" for n, d in enumerate(self.model.delays, start=1)}

    @property
    def starts(self) -> dict[str, Formula]:
        """The starts that were stated, and not fitted freely."""
        starts = self.model.starts.items()
        return {state: x for state, x in starts if start_of(state) not in x.constants}

    def name(self, name: str) -> str:
        return self.style.name(self.delayed.get(name, name), 0)

    def formula(self, formula: Formula) -> str:
        return self.text(self.expression(formula))

    def rate(self, state: str) -> str:
        """The sum of what the processes do to a state."""
        return self.text(
            sympy.Add(
                *(self.net(p.changes, state) * self.law(p) for p in self.model.processes),
            )
        )

    def law(self, process: Process) -> sympy.Expr:
        return self._symbols.get(process.coefficient, 1) * self.expression(process.law)

    def net(self, changes: Iterable[Change], state: str) -> sympy.Expr:
        """By how much a state moves, for one unit of a process's rate."""
        amounts = (
            _number(c.factor) * self._symbols.get(c.constant, 1)
            for c in changes
            if c.state == state
        )
        return sympy.Add(*amounts)

    def expression(self, formula: Formula) -> sympy.Expr:
        renamed = {symbol(name): symbol(new) for name, new in self.delayed.items()}
        return formula.expression(self._symbols).xreplace(renamed)

    def text(self, expression: sympy.Expr, values: Mapping[str, float] | None = None) -> str:
        """With numbers for the variables that have `values`."""
        values = values or {}
        signs = {symbol(name): -symbol(name) for name, value in values.items() if value < 0}
        numbers = self._decimals | {name: abs(float(value)) for name, value in values.items()}
        variables = {*self.model.variables, *self.delayed.values()} - values.keys()
        formula = formulas.Formula(expression.xreplace(signs), numbers, variables)
        return formulas.in_full(formula, self.style)

    @cached_property
    def _decimals(self) -> dict[str, float]:
        return {name: x for name, x in self.model.named.items() if name.startswith("__")}

    @cached_property
    def _symbols(self) -> dict[str, sympy.Expr]:
        starts = {start_of(state): symbol(state) for state in self.model.states}
        return {name: symbol(name) for name in self.model.constants} | starts


def _number(value: float) -> sympy.Expr:
    return sympy.Integer(value) if value.is_integer() and abs(value) < 1e6 else sympy.Float(value)
