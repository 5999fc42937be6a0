"""The scale of an unmeasured state is arbitrary, so it has to be fixed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.inference.objective import Fit
from dolq_engine.model.functions import symbol
from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN, Process
from dolq_engine.scoring.ties import Tie, tied


def held(model: Model, states: Sequence[str]) -> Model:
    """With one coefficient held for each of these states, where it acts on another."""
    made = [process for process in model.processes if process.origin != GIVEN]
    names: list[str] = []
    for k, state in enumerate(states):
        acting = (p for p in made if _power(p, state) and not set(states[k:]) & set(p.states))
        names += [p.coefficient for p in acting if p.coefficient not in names][:1]
    coefficients = {process.coefficient for process in made}
    return model.with_constants(
        lambda c: replace(c, fixed=c.name in names) if c.name in coefficients else c
    )


def rescaled(fit: Fit, states: Sequence[str]) -> tuple[Model, Array, Array]:
    """The model, its table of values and its path, with each of these states in a natural unit.

    That is the unit of another state that it flows to or from, and then the two terms become one
    process. Otherwise it is the one in which its held coefficient is 1.
    """
    model, path = fit.model, fit.path.copy()
    table = model.by_name(fit.values.T.copy())
    for k, state in enumerate(states):
        made = [p for p in model.processes if p.origin != GIVEN]
        powers = {p: _power(p, state) for p in made}
        fixed = next((p for p in made if model.constants[p.coefficient].fixed and powers[p]), None)
        if None in powers.values() or fixed is None:
            continue
        flows = [
            (other.coefficient, own.coefficient)
            for other, own in product(sorted(made, key=lambda p: not powers[p]), made)
            if own.states == (state,) and own.law == other.law and len(other.states) == 1
            if other.states[0] not in states[k:]
            if (table[own.coefficient] * table[other.coefficient] < 0).all()
        ]
        if flows:
            scale = -table[flows[0][0]] / table[flows[0][1]]
        else:
            scale = np.abs(table[fixed.coefficient]) ** (1 / (powers[fixed] or 1))
        for process, power in powers.items():
            table[process.coefficient] *= scale ** ((state in process.states) - (power or 0))
        for jump in (jump for jump in model.jumps if jump.state == state):
            table[jump.amount.constants[0]] *= scale
        if not flows:
            table[fixed.coefficient] = np.sign(table[fixed.coefficient])
        path[:, model.states.index(state)] *= scale[fit.record.experiment % len(scale)]
        if flows:
            freed = replace(model.constants[fixed.coefficient], fixed=False, varies=len(scale) > 1)
            model = replace(model, constants={**model.constants, freed.name: freed})
            model = tied(model, [Tie(flows[0][1], flows[0][0], -1)])
    values = np.column_stack([table[name] for name in model.constants])
    return model.with_values(values.mean(0)), values, path


def _power(process: Process, state: str) -> int | None:
    """The power of the state in the process's rate. None if it enters in any other way."""
    factors = [factor for factor in process.law.shape.factors if state in factor.variables]
    if not all(factor.is_power for factor in factors):
        return None
    return sum(int(sympy.degree(factor.expression, symbol(state))) for factor in factors)
