"""Optima that unmeasured states make equal, as when two rates change places."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.model.model import Model
from dolq_engine.model.parts import Process
from dolq_engine.scoring.adequacy import Calibration
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.plainness import is_mechanism

# Optima this close, in nats, are mirror images that the data cannot tell apart.
MIRRORED = 0.1
MOST_SWAPS = 10


def mirror_images(fit: Fit, fitter: Fitter) -> Iterator[Fit]:
    """The optimum that is reached from each exchange of two first-order losses."""
    path = None if fit.model.starts else fit.path  # given starts make a path of their own
    for held, values in _swaps(fit):
        # The other constants adapt first, or the two would only slip back.
        if half := fitter.fit(held, fit.smooth, fit.weights, path, values):
            yield from filter(
                None, [fitter.fit(fit.model, fit.smooth, fit.weights, half.path, half.values)]
            )


def fastest_first(entry: Entry, archive: Archive) -> Fit:
    """Of the entry's mirror images that are mechanisms, the one whose unseen states are fastest."""
    images = mirror_images(entry.fit, archive.fitter)
    equal = (x for x in images if fits_as_well(x, entry.fit, archive.calibration))
    return max([entry.fit, *(x for x in equal if is_mechanism(x, entry.frame))], key=speeds)


def fits_as_well(other: Fit, fit: Fit, calibration: Calibration) -> bool:
    most = (fit.misfit + calibration.floor) * np.exp(2 * MIRRORED / calibration.effective)
    return other.converged and bool(other.misfit < most)


def _swaps(fit: Fit) -> Iterator[tuple[Model, Array]]:
    """Two first-order losses exchanged and held, which unmeasured states can often hide."""
    model, names = fit.model, list(fit.model.constants)
    if not fit.record.columns.keys() >= set(model.states):
        losses = (p for p in model.processes if _is_loss(p, model))
        rates = [model.constants[x] for x in dict.fromkeys(p.coefficient for p in losses) if x]
        shared = [constant for constant in rates if not (constant.fixed or constant.varies)]
        for pair in islice(combinations(shared, 2), MOST_SWAPS):
            values, places = fit.values.copy(), [names.index(constant.name) for constant in pair]
            values[:, places] = values[:, places[::-1]]
            table = {**model.constants, **{c.name: replace(c, fixed=True) for c in pair}}
            yield replace(model, constants=table), values


def speeds(fit: Fit) -> list[float]:
    """How fast each state turns over, the unmeasured first, which orders mirror images."""

    def each() -> Iterator[float]:
        model, points = fit.model, fit.points
        for state in sorted(model.states, key=lambda state: state in fit.record.columns):
            step = 1e-6 * np.abs(points[state]).max() or 1.0
            moved = model.rates(points | {state: points[state] + step})
            k = model.states.index(state)
            speed = np.abs(np.mean(moved[k] - model.rates(points)[k])) / step
            yield float(np.round(5 * np.log(np.nan_to_num(speed) + 1e-300)))

    return list(each())


def _is_loss(process: Process, model: Model) -> bool:
    amount = process.yields(model.named).get(process.law.shape.key, 0)
    return bool(amount * model.named.get(process.coefficient, 1) < 0)
