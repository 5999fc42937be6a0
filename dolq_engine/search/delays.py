"""The input or state that acts only after a lag, and a first value of that lag."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from dolq_engine.inference.weak import LAGS, WeakForm
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import symbol
from dolq_engine.model.model import Model
from dolq_engine.model.parts import Delay, Formula

# A lag is worth a search if it leaves at most this share of what a quadratic law leaves. The past
# of a state can imitate much, so it must do as well six times over.
WORTH = 0.8


def delayed(weak: WeakForm, known: Model, sources: Sequence[str]) -> Model | None:
    """The known model with the delayed variable that helps a quadratic law most, if any does."""
    record = weak.record
    names, times = [*record.columns, *record.data.input_names], record.times[record.rows[0]]
    ones = np.ones(len(weak.points["t"]))
    # A delayed input takes the place of the present one.
    present = (weak.points[name] for name in names if name in known.states or name not in sources)
    quadratic = np.array([a * b for a, b in combinations_with_replacement([ones, *present], 2)])
    problems = []
    for state in record.columns:
        response, target = weak.linearized([state])
        basis = np.linalg.qr(response.weigh([state], quadratic).T)[0]
        problems.append((state, response, basis, target - basis @ (target @ basis)))

    def left(model: Model) -> float:
        """The least share of an equation's error that remains."""
        past, shares = weak.points_of(model)[model.delays[0].name], []
        for state, response, basis, rest in problems:
            columns = np.array([past, past**2, past**3, past * weak.points[state]])
            effects = response.weigh([state], columns / np.abs(columns).max(1, keepdims=True)).T
            effects = np.nan_to_num(effects - basis @ (basis.T @ effects))
            shares.append(
                np.sum((rest - effects @ np.linalg.lstsq(effects, rest)[0]) ** 2) / (rest @ rest)
            )
        return float(min(shares))

    step, found = np.ptp(times) / len(times), []
    for source in sources:
        # A state's recent past only stands in for its rate.
        is_state = source in known.states
        lags = np.geomspace(step * (4 if is_state else 1), np.ptp(times) / 4, 2 * LAGS)
        best = min(lags, key=lambda lag: left(_with_delay(known, source, lag, names)))
        finer = best * (lags[1] / lags[0]) ** np.linspace(-1, 1, LAGS // 2)
        model = min((_with_delay(known, source, lag, names) for lag in finer), key=left)
        bar = WORTH**6 if is_state else WORTH * left(_with_delay(known, source, 0, names))
        if left(model) < bar and not (is_state and best == lags[0]):
            found.append(model)
    return min(found, key=left, default=None)


def _with_delay(known: Model, source: str, lag: float, taken: list[str]) -> Model:
    name, constant = f"{source}_before", "lag"
    while name in taken or constant in (*taken, *known.constants):
        name, constant = f"{name}2", f"{constant}2"
    delay = Delay(name, source, Formula.of(symbol(constant), ()))
    table = {**known.constants, constant: Constant(float(lag), constant, low=lag / 2)}
    return replace(known, delays=(delay,), constants=table)
