"""Which states the doses enter."""

from dataclasses import replace

import numpy as np

from dolq_engine.inference.smoothing import Smooth
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import symbol
from dolq_engine.model.model import Model
from dolq_engine.model.parts import Formula, Jump


def dosed(known: Model, smooth: Smooth) -> Model:
    """Each dose enters the state whose curve jumps most with it, by an amount to be fitted."""
    record, curves = smooth.record, smooth.curves(known)
    table, jumps = dict(known.constants), []
    for dose, column in zip(record.data.dose_names, record.doses.T, strict=True):
        rows = np.flatnonzero(np.isfinite(column) & (column != 0))
        if not rows.size:
            continue
        amounts, states = column[rows], [state for state in curves if state in record.columns]
        steps = {x: curves[x].rows[rows] - curves[x].rows[rows - 1] for x in states}
        yields = {x: float(steps[x] @ amounts / (amounts @ amounts)) for x in states}
        state = max(states, key=lambda x: abs(yields[x]) / (curves[x].rows.std() or np.inf))
        name = f"per_{dose}"
        table[name] = Constant(yields[state], name)
        jumps.append(Jump(state, Formula.of(symbol(name) * symbol(dose), [dose]), (dose,)))
    return replace(known, constants=table, jumps=tuple(jumps))
