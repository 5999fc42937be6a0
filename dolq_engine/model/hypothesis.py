"""A whole model as someone named it: statements, with what they mean and likely values."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import sympy

from dolq_engine.errors import InputError
from dolq_engine.model.functions import symbol
from dolq_engine.model.language import parse_expression
from dolq_engine.model.model import Model
from dolq_engine.model.reading import read_model
from dolq_engine.model.statements import lines, statements

_ALIAS = re.compile(r"(\w+) *:= *(\w+)")


@dataclass(frozen=True)
class Mechanism:
    """`statements` are those that `fit` takes; a comment after `#` names the process.

    `values` are first guesses, with `"S(0)"` for a start. A constant is positive unless its guess
    is not. `meanings` say what the constants and the unmeasured states are.
    """

    name: str
    statements: tuple[str, ...]
    reason: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)

    @property
    def lines(self) -> tuple[str, ...]:
        """The statements without their comments. Raises `InputError`."""
        return lines(self.statements)

    def model(self, inputs: tuple[str, ...] = (), doses: tuple[str, ...] = ()) -> Model:
        """With each comment as the reason of its processes. Raises `InputError`."""
        model = read_model(self.lines, inputs, doses)
        commented = [
            (statement, text.partition("#")[2].strip())
            for text in self.statements
            for statement in statements(lines(text))
        ]
        reactions = (comment for statement, comment in commented if statement.kind == "process")
        rates = {s.name: comment for s, comment in commented if s.kind == "rate"}
        processes = (
            replace(p, reason=(next(reactions) if p.reaction else rates[p.states[0]]) or p.reason)
            for p in model.processes
        )
        return replace(model, processes=tuple(processes))

    def measuring(self, columns: Collection[str]) -> Mechanism:
        """With a column's name for each state that the column is simply defined to be."""
        for text in self.statements:
            if (match := _ALIAS.fullmatch(text.partition("#")[0].strip())) is None:
                continue
            column, state = match.groups()
            if column in columns and state not in columns and self._moves(state):
                word = re.compile(rf"(?<![\w.])(d2?(?={state}/dt)|[\d.]+)?{state}(?=\b|_dot\b)")

                def renamed(old: str, word: re.Pattern[str] = word, new: str = column) -> str:
                    code, mark, comment = old.partition("#")
                    return word.sub(rf"\g<1>{new}", code) + mark + comment

                rest = tuple(renamed(other) for other in self.statements if other != text)
                values = {renamed(name): value for name, value in self.values.items()}
                meanings = {renamed(name): meaning for name, meaning in self.meanings.items()}
                return Mechanism(self.name, rest, self.reason, values, meanings).measuring(columns)
        return self

    def _moves(self, state: str) -> bool:
        return any(c.state == state for s in statements(self.lines) for c in s.changes)

    def without(
        self, constant: str, variables: tuple[str, ...], infinite: bool = False
    ) -> Mechanism:
        """With this constant at zero or infinity. Raises `InputError` if no formula is left."""
        word, kept = re.compile(rf"(?<![\w.]){re.escape(constant)}\b"), []
        for text in self.statements:
            comment = "".join(text.partition("#")[1:])
            for line in lines(text):
                left, sign, formula = line.rpartition(";" if ";" in line else "=")
                if word.search(formula):
                    whole = parse_expression(formula.replace("'", "_dot"), variables, delays=True)
                    rest = whole.subs(symbol(constant), sympy.oo if infinite else 0)
                    if rest.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
                        raise InputError(f"{formula.strip()} has no value without {constant}.")
                    if rest == 0 and sign == ";":
                        continue
                    formula = f" {sympy.sstr(rest, full_prec=False)}"
                kept.append(f"{left}{sign}{formula} {comment}".strip())
        return replace(self, name=f"{self.name}, without {constant}", statements=tuple(kept))
