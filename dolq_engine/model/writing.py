"""From a model that the search made to statements that `fit` reads back."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import count

import sympy

from dolq_engine.model.functions import symbol
from dolq_engine.model.model import Model, summed
from dolq_engine.model.parts import GIVEN, Process
from dolq_engine.model.terms import numeral


@dataclass(frozen=True)
class Listing:
    """`names` gives each constant's name there, and the sign by which its value is written."""

    statements: list[str]
    names: dict[str, tuple[str, int]]


def listing(model: Model, taken: Collection[str] = ()) -> Listing:
    """Processes that move several states are written as reactions, and the rest as rates.

    The search's constants are positive, and numbered as they appear, but for the names `taken`.
    """
    processes = sorted(
        model.processes,
        key=lambda p: (p.reaction, model.states.index(p.states[0]), len(p.law.shape.key)),
    )
    given = {name for p in processes if p.origin == GIVEN for name in p.constants}
    taken = {*taken, *given, *model.states, *model.variables}
    fresh = (name for number in count(1) if (name := f"k{number}") not in taken)
    names: dict[str, tuple[str, int]] = {}
    for name in dict.fromkeys(name for process in processes for name in process.constants):
        constant = model.constants[name]
        if name in given and not name.startswith("_"):
            names[name] = name, 1
        elif not constant.fixed:
            names[name] = next(fresh), -1 if constant.value < 0 else 1
    symbols = {name: _number(constant.value) for name, constant in model.constants.items()}
    symbols |= {name: sign * symbol(new) for name, (new, sign) in names.items()}
    rates: dict[str, list[sympy.Expr]] = {state: [] for state in model.states}
    reactions = []
    for process in processes:
        rate = process.law.expression(symbols) * symbols.get(process.coefficient, 1)
        if process.reaction:
            reactions.append(_reaction(process, rate))
        else:
            for state, amount in process.yields(model.named).items():
                rates[state].append(_number(amount) * rate)
    # A rate also fixes the order of the states, so one is left out only if all could be.
    alone = reactions and not any(rates.values()) and all(map(model.equation, model.states))
    equations = [] if alone else [f"{state}' = {summed(terms)}" for state, terms in rates.items()]
    return Listing([*equations, *reactions], names)


def _reaction(process: Process, rate: sympy.Expr) -> str:
    sign = -1 if rate.could_extract_minus_sign() else 1

    def side(direction: int) -> Iterable[str]:
        for change in process.changes:
            if (amount := direction * sign * change.factor) > 0:
                words = (str(_number(amount)) * (amount != 1), change.constant, change.state)
                yield " ".join(filter(None, words))

    return f"{' + '.join(side(-1))} -> {' + '.join(side(1))}; {sign * rate}".strip()


def _number(value: float) -> sympy.Expr:
    return (
        sympy.Integer(value) if float(value).is_integer() and abs(value) < 1e6 else numeral(value)
    )
