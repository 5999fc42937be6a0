"""A whole model as someone named it: statements, with what they mean and likely values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import sympy

from dolq_engine.model.language import parse_expression
from dolq_engine.model.model import Model
from dolq_engine.model.reading import read_model
from dolq_engine.model.statements import lines, statements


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

    def without(self, constant: str, variables: tuple[str, ...]) -> "Mechanism":
        """With this constant at zero. Raises `InputError` if that leaves no formula."""
        word, kept = re.compile(rf"(?<![\w.]){re.escape(constant)}\b"), []
        for text in self.statements:
            comment = "".join(text.partition("#")[1:])
            for line in lines(text):
                left, sign, formula = line.rpartition(";" if ";" in line else "=")
                if word.search(formula):
                    zeroed = word.sub("0", formula.replace("'", "_dot"))
                    rest = parse_expression(zeroed, variables, delays=True)
                    if rest == 0 and sign == ";":
                        continue
                    formula = f" {sympy.sstr(rest, full_prec=False)}"
                kept.append(f"{left}{sign}{formula} {comment}".strip())
        return replace(self, name=f"{self.name}, without {constant}", statements=tuple(kept))
