"""From a model that the search made to statements that `fit` reads back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import sympy

from dolq_engine.model.functions import symbol
from dolq_engine.model.mechanism import Ratio, mechanism
from dolq_engine.model.model import Model, start_of, summed
from dolq_engine.model.parts import GIVEN, Process
from dolq_engine.model.terms import numeral

# SymPy prints factors in the order of their names, and constants are to come first.
_FIRST = "!"


@dataclass(frozen=True)
class Listing:
    """`names` gives each constant's name there, and the sign by which its value is written.

    A constant among the `ratios` is written as a yield or a limit, and has that value instead.
    """

    statements: list[str]
    names: dict[str, tuple[str, int]]
    ratios: Mapping[str, Ratio] = field(default_factory=dict)


def listing(
    model: Model,
    taken: Collection[str] = (),
    amounts: bool = True,
    firm: Collection[str] = (),
    first_times: Collection[float] = (),
) -> Listing:
    """As reactions, if the states are `amounts` and a process moves several of them; else as rates.

    The search's constants are positive, and numbered as they appear, but for the names `taken`.
    Those that are `firm` may be written as yields and limits. A start that is not fitted is
    written too, if the experiments' `first_times` are one time.
    """
    model, ratios = mechanism(model, firm, amounts)
    processes = sorted(
        model.processes,
        key=lambda p: (model.states.index(p.states[0]), len(p.law.shape.key)),
    )
    given = {name for p in processes if p.origin == GIVEN for name in p.constants}
    taken = {
        *taken,
        *given,
        *(x for x in model.constants if not x[1:].isdigit()),
        *model.states,
        *model.variables,
    }
    names: dict[str, tuple[str, int]] = {}
    in_rates = dict.fromkeys(name for process in processes for name in process.constants)
    for name in in_rates:
        constant = model.constants[name]
        if name in given and not name.startswith("__"):
            names[name] = name, 1
        elif not constant.fixed:
            letter = ratios[name].letter if name in ratios else "k"
            new = next(f"{letter}{n}" for n in count(1) if f"{letter}{n}" not in taken)
            names[name] = new, -1 if constant.value < 0 else 1
            taken = {*taken, new}
    names |= {
        name: (name, 1)
        for name in model.constants
        if name not in in_rates and name[-1] != ")" and name[:2] != "__"
    }
    symbols = {name: _number(constant.value) for name, constant in model.constants.items()}
    symbols |= {name: sign * symbol(_FIRST + new) for name, (new, sign) in names.items()}
    lagged = {
        symbol(x.name): symbol(f"{x.source}(t - {x.lag.expression(symbols)})") for x in model.delays
    }
    as_reactions = amounts and any(process.reaction for process in processes)
    rates: dict[str, dict[object, list[sympy.Expr]]] = {state: {} for state in model.states}
    lines = []
    for process in processes:
        rate = process.law.expression(symbols) * symbols.get(process.coefficient, 1)
        rate = rate.xreplace(lagged)
        lines += [_reaction(process, rate, model, symbols)] * as_reactions
        for state, amount in process.yields(model.named).items():
            shared = process.coefficient if process.coefficient in names else process
            rates[state].setdefault(shared, []).append(_number(amount) * rate)
    lines += [
        f"{state}' = {summed(map(_factored, groups.values()))}"
        for state, groups in rates.items()
        if not (as_reactions and groups)
    ]
    lines += [f"{jump.state} += {jump.amount.expression(symbols)}" for jump in model.jumps]
    lines += _starts(model, set(first_times), symbols)
    return Listing([line.replace(_FIRST, "") for line in lines], names, ratios)


def added(model: Model, taken: Collection[str]) -> Listing:
    """The reactions that the search added to a user's model."""
    processes = (replace(p, reaction=True) for p in model.processes if p.origin != GIVEN)
    rest = Model(model.states, constants=model.constants).with_processes(processes)
    whole = listing(rest, {*taken, *(model.constants.keys() - rest.constants.keys())})
    return Listing([line for line in whole.statements if "->" in line], whole.names)


def written_process(model: Model, alike: Sequence[Process]) -> str:
    """Processes of one shape as one reaction: by name if given, and else with its numbers."""
    first, named = alike[0], model.named
    given = (name for name in first.constants if first.origin == GIVEN and name[:2] != "__")
    symbols = {name: numeral(value, 3) for name, value in named.items()} | {
        x: symbol(x) for x in given
    }
    rate = first.law.expression(symbols) * symbols.get(first.coefficient, 1)
    ratios = ((named.get(p.coefficient) or 1) / (named.get(first.coefficient) or 1) for p in alike)
    scaled = (p.scaled(float(f"{ratio:.2g}")) for p, ratio in zip(alike, ratios, strict=True))
    return _reaction(
        replace(first, changes=tuple(c for p in scaled for c in p.changes)), rate, model, symbols
    )


def _starts(model: Model, times: set[float], symbols: Mapping[str, sympy.Expr]) -> list[str]:
    """A statement names one time, so none can say "at each experiment's own first row"."""
    if len(times) != 1:
        return []
    time = repr(float(min(times))).removesuffix(".0")
    return [
        f"{state}({time}) = {formula.expression(symbols)}"
        for state, formula in model.starts.items()
        if start_of(state) not in formula.constants
    ]


def _factored(terms: Sequence[sympy.Expr]) -> sympy.Expr:
    """Terms with one coefficient, as in `k*(y - x)`."""
    if len(terms) == 1:
        return terms[0]
    common = set.intersection(*(set(sympy.Mul.make_args(term)) for term in terms))
    lead = sympy.Mul(*common)
    inside = sorted((term / lead for term in terms), key=lambda x: x.could_extract_minus_sign())
    return lead * symbol(f"({summed(inside)})")


def _reaction(
    process: Process, rate: sympy.Expr, model: Model, symbols: Mapping[str, sympy.Expr]
) -> str:
    """A state that takes part in making itself stands on both sides, as in `S + I -> 2 I`."""
    sign = -1 if rate.could_extract_minus_sign() else 1
    yields = {
        change.state: symbols[change.constant] for change in process.changes if change.constant
    }
    used, made = {}, {}
    for state, amount in process.yields(dict.fromkeys(model.constants, 1)).items():
        own = sign * amount > 0 and state not in yields and process.law.shape.vanishes_with(state)
        used[state] = max(-sign * amount, own)
        made[state] = used[state] + sign * amount

    def side(amounts: dict[str, float]) -> str:
        counts = {x: _number(n) * yields.get(x, 1) for x, n in amounts.items() if n}
        return " + ".join(x if n == 1 else f"{n} {x}" for x, n in counts.items())

    return f"{side(used)} -> {side(made)}; {sign * rate}".strip()


def _number(value: float) -> sympy.Expr:
    return (
        sympy.Integer(value) if float(value).is_integer() and abs(value) < 1e6 else numeral(value)
    )
