"""Single wild values, told apart from fast but real movement."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from dolq_engine.arrays import Array, Mask
from dolq_engine.fitting.differences import differences, stencils

# In local noise levels, for a hundred rows. More rows hold larger flukes, so it rises with them.
THRESHOLD = 5.5
REACH = 5
MIN_ROWS = 20
NOISE_WINDOW = 31
# Differences this small, relative to the spread, are solver or rounding error.
NEGLIGIBLE = 2e-3


def outliers(times: Array, states: Array) -> Mask:
    """Values that break a curve which is smooth without them."""
    wild = np.zeros(states.shape, dtype=bool)
    for index, column in enumerate(states.T):
        seen = np.flatnonzero(np.isfinite(column))
        while len(seen) >= MIN_ROWS and (found := _wild(times[seen], column[seen])).size:
            wild[seen[found], index] = True
            seen = np.delete(seen, found)
            if wild[:, index].mean() > 0.1:
                break
    return wild


def _wild(times: Array, values: Array) -> np.ndarray:
    share = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
    jump = np.abs(np.pad(values[1:-1] - (1 - share) * values[:-2] - share * values[2:], 1))
    noise = median_filter(jump, NOISE_WINDOW, mode="mirror")
    suspects = np.flatnonzero((jump == maximum_filter1d(jump, 3)) & (jump > 4 * noise))
    suspects = suspects[(suspects >= 2) & (suspects < len(values) - 2)]
    if not suspects.size:
        return suspects
    # Each suspect is judged against its neighbourhood with all suspects taken out.
    own = suspects[:, None] + np.arange(-2, 3)
    with_it = np.abs(differences(stencils(times[own], 4), values[own]))[:, 0]
    rest = np.delete(np.arange(len(values)), suspects)
    width = min(NOISE_WINDOW, len(rest))
    place = np.searchsorted(rest, suspects)
    first = np.clip(place - width // 2, 0, len(rest) - width)
    around = rest[first[:, None] + np.arange(width)]
    without = np.abs(differences(stencils(times[around], 4), values[around]))
    near = np.abs(np.arange(width - 4) + 1.5 - (place - first)[:, None]) < REACH
    typical = np.maximum(np.median(without, axis=1) / 0.6745, (without * near).max(1))
    # A coarse instrument repeats its readings, and then a single tick is no outlier.
    steps = np.abs(np.diff(values))
    tick = steps[steps > 0].min(initial=np.inf) if (steps == 0).any() else 0
    least = max(NEGLIGIBLE * values.std(), 3 * tick)
    threshold = THRESHOLD + np.log10(len(values) / 100)
    return np.asarray(suspects[with_it > np.maximum(threshold * typical, least)])
