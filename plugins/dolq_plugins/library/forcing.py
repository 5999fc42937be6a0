"""Terms in time, counted from the first measurement so that the clock's origin does not matter."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from dolq_engine.api import Array, Constant, Context, Term, parse_equation

# Time can mimic any term of a monotonic state, so it is a last resort.
RAMP = 8.0
DECAY = 8.0
WAVE = 7.5
PEAKS = 3


def forcing(points: Mapping[str, Array], context: Context) -> Iterator[Term]:
    origin = min(float(experiment.times[0]) for experiment in context.data.experiments)
    span = float(np.ptp(points["t"]))
    near = abs(origin) < span / 4
    clock = "t" if near else f"(t - {origin!r})".replace("- -", "+ ")
    yield _term("t", RAMP)
    yield _term(f"exp(_rate*{clock})", DECAY)
    times = points["t"] - (0 if near else origin)
    for frequency, phase in _peaks(times, context.feedback.unexplained, points):
        yield _term(f"sin(_frequency*{clock} + _phase)", WAVE, _frequency=frequency, _phase=phase)


def _term(text: str, cost: float, **seeds: float) -> Term:
    (term,) = parse_equation(text, "", ["t"])
    inner = (c if c.fixed else Constant(seeds.get(c.name, math.nan)) for c in term.constants[1:])
    return Term("", term.shape, (Constant(), *inner), cost=cost)


def _peaks(
    times: Array, unexplained: Mapping[str, Array], points: Mapping[str, Array]
) -> Iterator[tuple[float, float]]:
    """The strongest frequencies in what is unexplained and in the states, at two phases each."""
    yield float(2 * np.pi / np.ptp(times)), 0.0
    frequencies = np.arange(4, min(len(times), 2000)) * np.pi / 4 / np.ptp(times)
    waves = np.exp(-1j * np.outer(frequencies, times))
    for signal in [*(points[state] for state in unexplained), *unexplained.values()]:
        spectrum = waves @ (signal - signal.mean())
        power = np.abs(spectrum)
        peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]))
        for peak in peaks[np.argsort(-power[peaks])][:PEAKS][::-1]:
            yield float(frequencies[peak]), float(np.angle(spectrum[peak]) + np.pi / 2)
