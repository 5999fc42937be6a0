"""The `units` evaluator: dimensional analysis of each term.

A dimension is a linear form in the base dimensions, such as `[length] - [time]`. A fitted constant,
or a variable without a unit, adds an unknown. A term is sound if its conditions can all be met.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache

import sympy
from pydantic import Field, field_validator

from dolq_engine.api import Candidate, Context, Evaluator, Finding, Notice, Term, hookimpl

# Pint computes any arithmetic in a unit, however long that takes, so only this much gets to it.
PLAIN_UNIT = re.compile(r"1?([^\W\d]|(?<=[^\W\d])(\^|\*\*)-?\d(?!\w)|\*(?!\*)|[/·()°% ]){1,80}")
NONE = sympy.S.Zero


class Units(Evaluator):
    """Rule out terms that add unlike quantities, or take the sine of a length."""

    coefficients: tuple[str, ...] | None = Field(
        None, description="The units that a coefficient may have, besides none. By default any."
    )

    @field_validator("coefficients")
    @classmethod
    def _are_units(cls, units: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for unit in units or ():
            if dimension(unit) is None:
                raise ValueError(f"{unit!r} is no unit that Pint knows. One looks like m/s**2")
        return units

    def evaluate(self, candidate: Candidate, context: Context) -> Iterable[Finding]:
        for term in candidate.terms:
            if fault := self._fault(term, context):
                yield Finding(term, "remove", fault)

    def admits(self, term: Term, context: Context) -> bool:
        return not self._fault(term, context)

    def _fault(self, term: Term, context: Context) -> str:
        if "units" not in context.memory:
            context.memory["units"] = _declared(context)
        known = context.memory["units"]
        conditions: list[sympy.Expr] = []
        slots = sympy.symbols(f"_:{term.shape.size}")
        whole = _analyse(term.shape.expression(slots), known, conditions)
        if not _solvable(conditions):
            return "it adds unlike quantities, or a function's argument has a unit"
        if self.coefficients is None:
            return ""
        state, time = (_analyse(sympy.Symbol(name), known, []) for name in (term.state, "t"))
        needed = state - time - whole
        allowed = [NONE, *map(dimension, self.coefficients)]
        if any(_solvable([*conditions, needed - option]) for option in allowed):
            return ""
        return "its coefficient would need a unit that is not among the allowed ones"


@cache
def dimension(unit: str) -> sympy.Expr | None:
    """None if Pint cannot read the unit."""
    import pint  # slow, and every run loads this module

    if not PLAIN_UNIT.fullmatch(unit) and unit != "1":
        return None
    try:
        powers = pint.get_application_registry().parse_units(unit).dimensionality
    except Exception:  # Pint's parser raises half a dozen kinds
        return None
    return sum(
        (sympy.nsimplify(power) * sympy.Symbol(base) for base, power in powers.items()), NONE
    )


def _declared(context: Context) -> dict[str, sympy.Expr]:
    data, known = context.data, {}
    for variable in (data.time, *data.states, *data.inputs):
        if (found := dimension(variable.unit)) is not None:
            known[variable.name] = found
        else:
            text = f"units: {variable.name} has no unit that Pint knows, so it may have any."
            context.emit(Notice(text=text, level="warning"))
    return known


def _analyse(
    part: sympy.Expr, known: Mapping[str, sympy.Expr], conditions: list[sympy.Expr]
) -> sympy.Expr:
    """The dimension of `part`. What must be zero for it to make sense joins the `conditions`."""
    if part.is_Symbol:
        return known.get(part.name, sympy.Symbol(part.name))
    inner = [_analyse(argument, known, conditions) for argument in part.args]
    if part.is_Mul:
        return sum(inner, NONE)
    if part.is_Add or part.func in (sympy.Min, sympy.Max, sympy.Abs):
        conditions += [other - inner[0] for other in inner[1:]]
        return inner[0]
    if part.is_Pow and part.exp.is_Number:
        return sympy.nsimplify(part.exp) * inner[0]
    if part.is_Pow:
        conditions.append(inner[1])
        return NONE if inner[0] == 0 else sympy.Dummy()  # a fitted power may have any dimension
    # A change of unit leaves a sign alone, and only adds a constant to a logarithm.
    if part.func not in (sympy.sign, sympy.log):
        conditions += inner
    return NONE


def _solvable(conditions: list[sympy.Expr]) -> bool:
    conditions = [condition for condition in conditions if condition != 0]
    unknowns = {s for c in conditions for s in c.free_symbols if not s.name.startswith("[")}
    if not unknowns:
        return not conditions
    return bool(sympy.linsolve(conditions, list(unknowns)))


@hookimpl
def dolq_evaluators() -> Mapping[str, type[Evaluator]]:
    return {"units": Units}
