"""An SBML file as the model of a `fit` or a `run`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME
from dolq_engine.model.language import MAX_LENGTH
from dolq_engine.model.statements import statements
from dolq_engine.sbml.formulas import enclosed
from dolq_engine.sbml.network import Network, read_network

NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")


def imported(path: Path, own: Sequence[str] = ()) -> tuple[list[str], dict[str, float]]:
    """The file's statements but for those that the user's `own` replace, and first guesses.

    Parameters are left free, with their values as the guesses. Sizes and starts are kept.
    """
    network = read_network(path)
    guesses, defined = {}, dict(network.rules)
    for name, formula in network.initial.items():
        if name in network.parameters:
            with suppress(ValueError):
                guesses[name] = float(formula)
        if name not in guesses and name not in network.states:
            defined[name] = _at_start(formula, network, (name,))
    starts = [f"{x}(0) = {network.initial[x]}" for x in network.states if x in network.initial]
    lines = [*network.dynamics, *starts]
    used = set(NAME.findall(" ".join([*lines, *own, *defined.values()])))
    lines += [f"{x} := {text}" for x, text in defined.items() if x in used or x in network.rules]
    replaced = {(s.kind, s.name) for s in statements(own) if s.kind != "process"}
    kept = [x for x in lines if not any((s.kind, s.name) in replaced for s in statements([x]))]
    return kept, guesses


def renamed(formula: str, names: Mapping[str, str]) -> str:
    return NAME.sub(lambda match: names.get(match[0], match[0]), formula)


def _at_start(formula: str, network: Network, within: tuple[str, ...]) -> str:
    """With all that changes in time replaced by its value at zero."""
    moving = {x: network.initial.get(x) for x in network.states} | network.rules
    values = {TIME: "0"}
    for name in moving.keys() & set(NAME.findall(formula)):
        if name in within or (start := moving[name]) is None:
            raise InputError(f"{within[0]} needs the start of {name}, which the model lacks.")
        values[name] = enclosed(_at_start(start, network, (*within, name)))
    if len(text := renamed(formula, values)) > MAX_LENGTH:
        raise InputError(f"Written out, the formula of {within[0]} is too long.")
    return text
