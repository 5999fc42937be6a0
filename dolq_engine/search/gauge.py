"""The scale of an unmeasured state is arbitrary, so it has to be fixed."""

from collections.abc import Sequence
from dataclasses import replace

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


def in_transfer(fit: Fit, states: Sequence[str]) -> tuple[Model, Array]:
    """The model and its path, with each state in the unit of another that it flows to or from.

    What the one loses the other then gains, and the two terms become one process.
    """
    model, path = fit.model, fit.path
    for state in states:
        made = [p for p in model.processes if p.origin != GIVEN]
        powers, named = [_power(p, state) for p in made], model.named
        fixed = [p for p in made if model.constants[p.coefficient].fixed and _power(p, state)]
        pairs = [
            (other, own)
            for own in made
            for other in made
            if own.states == (state,) and own.law == other.law and len(other.states) == 1
            if named[own.coefficient] * named[other.coefficient] < 0
            if other.states[0] not in states[states.index(state) :]
        ]
        if None in powers or not pairs or not fixed:
            continue
        other, own = max(pairs, key=lambda pair: bool(_power(pair[0], state)))
        scale, values = -named[other.coefficient] / named[own.coefficient], dict(named)
        for process, power in zip(made, powers, strict=True):
            values[process.coefficient] *= scale ** ((state in process.states) - (power or 0))
        for jump in (jump for jump in model.jumps if jump.state == state):
            values[jump.amount.constants[0]] *= scale
        freed = replace(model.constants[fixed[0].coefficient], fixed=False)
        model = replace(model, constants={**model.constants, freed.name: freed})
        model = tied(
            model.with_values(values.values()), [Tie(own.coefficient, other.coefficient, -1)]
        )
        path = path * np.where(np.array(model.states) == state, scale, 1)
    return model, path


def _power(process: Process, state: str) -> int | None:
    """The power of the state in the process's rate. None if it enters in any other way."""
    factors = [factor for factor in process.law.shape.factors if state in factor.variables]
    if not all(factor.is_power for factor in factors):
        return None
    return sum(int(sympy.degree(factor.expression, symbol(state))) for factor in factors)
