"""Terms in time, counted from the first measurement so that the clock's origin does not matter."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement

import numpy as np
import sympy

from dolq_engine.api import Array, Constant, Context, Shape, Term, symbol

# This many frequencies are seeded for each of the first states, from a sample of the points.
PEAKS, STATES, SAMPLE = 2, 5, 400


def forcing(
    points: Mapping[str, Array], rates: Mapping[str, Array], context: Context
) -> Iterator[Term]:
    first = min(float(experiment.times[0]) for experiment in context.data.experiments)
    span = float(np.ptp(points["t"]))
    # A round number near the first time, which is zero if the clock started with the experiment.
    unit = sympy.Integer(10) ** math.floor(math.log10(span / 2))
    origin = unit * round(first / float(unit))
    clock, rate, phase = symbol("t") - origin, symbol("_rate"), symbol("_phase")
    yield _term(clock, {})
    yield _term(sympy.exp(rate * clock), {})
    for frequency, start in _peaks(points["t"] - float(origin), points, rates):
        # Less than half a wave would only mimic a ramp.
        seeds = {rate: Constant(frequency, low=np.pi / span), phase: Constant(start)}
        yield _term(sympy.sin(rate * clock + phase), seeds)


def _term(expression: sympy.Expr, seeds: Mapping[sympy.Symbol, Constant]) -> Term:
    shape, names = Shape.of(expression, ["t"])
    return Term("", shape, (Constant(), *(seeds.get(n, Constant()) for n in names)))


def _peaks(
    times: Array, points: Mapping[str, Array], rates: Mapping[str, Array]
) -> Iterator[tuple[float, float]]:
    """The frequencies and phases of the waves that add most to a polynomial fit of each rate."""
    yield float(2 * np.pi / np.ptp(times)), 0.0
    kept = np.unique(np.linspace(0, len(times) - 1, SAMPLE).astype(int))
    times, *others = (x[kept] for x in (times, *(x for name, x in points.items() if name != "t")))
    linear = [np.ones_like(times), *(x - x.mean() for x in others)]
    plain = [*linear, *(x * times for x in linear[1:]), *(x**3 for x in linear[1:])]
    plain += [a * b for a, b in combinations_with_replacement(linear[1:], 2)]
    basis = np.linalg.qr(np.column_stack(plain[: len(times) // 8 + 1]))[0]
    frequencies = np.arange(4, len(times)) * np.pi / 4 / np.ptp(times)
    angles = np.outer(frequencies, times)
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    waves -= waves @ basis @ basis.T
    inverses = np.linalg.pinv(waves @ waves.transpose(0, 2, 1), hermitian=True)
    for rate in list(rates.values())[:STATES]:
        overlaps = waves @ rate[kept]
        weights = np.einsum("fij,fj->fi", inverses, overlaps)
        gains = (weights * overlaps).sum(1)
        peaks = 1 + np.flatnonzero((gains[1:-1] > gains[:-2]) & (gains[1:-1] > gains[2:]))
        for peak in peaks[np.argsort(-gains[peaks])][:PEAKS]:
            yield float(frequencies[peak]), float(np.arctan2(weights[peak, 1], weights[peak, 0]))
