"""Single wild values. Smoothness alone only raises suspicion: an outlier is one against a model."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from dolq_engine.arrays import Array, Indices, Mask
from dolq_engine.data.dataset import Experiment
from dolq_engine.inference.differences import differences, evened, stencils
from dolq_engine.inference.record import Record

# In local noise levels, for a hundred rows. More rows hold larger flukes, so it rises with them.
THRESHOLD = 5.5
# A value is compared with its neighbours this near, and with the noise in a window of this size.
NEAR, WINDOW = 5, 31
# With fewer values, the noise is too little known to call any of them wild.
MIN_VALUES = 20
# Differences this small, relative to the spread, are solver or rounding error.
NEGLIGIBLE = 2e-3


def suspects(experiment: Experiment) -> Mask:
    """Values that break a curve which is smooth without them, where nothing acted on the system."""
    wild = np.zeros(experiment.states.shape, dtype=bool)
    acted = np.asarray(np.isfinite(experiment.doses).any(1))
    acted[1:] |= np.diff(experiment.inputs, axis=0).any(1)
    calm = ~maximum_filter1d(acted, NEAR)
    for index, column in enumerate(experiment.states.T):
        seen = np.flatnonzero(np.isfinite(column))
        if experiment.censored.size:
            seen = seen[np.isnan(experiment.censored[seen, index])]
        seen = seen[np.diff(experiment.times[seen], prepend=-np.inf) > 0]
        while len(seen) >= MIN_VALUES and wild[:, index].mean() <= 0.1:
            found = _wild(evened(experiment.times[seen])[0], column[seen])
            if not (found := found[calm[seen[found]]]).size:
                break
            wild[seen[found], index] = True
            seen = np.delete(seen, found)
    return wild


def outliers(record: Record, predicted: Array, deviation: Array, spent: int = 0) -> Mask:
    """The observations that miss their prediction by far more than those around them do.

    Each of the `spent` fitted numbers can take away one miss, which makes the rest look larger.
    """
    allowance = len(predicted) / max(len(predicted) - spent, 1)
    wild = np.zeros(len(record.value), dtype=bool)
    for own in record.columns.values():
        values, misses = record.value[own], np.abs(record.misses(predicted)[own])
        if len(values) >= MIN_VALUES:
            measured = record.side[own] == 0  # a limit that is met says nothing of the noise
            errors = np.where(measured | (misses > 0), misses / deviation[own], 0.6745)
            wide = np.maximum(median_filter(errors, WINDOW, mode="mirror"), np.median(errors))
            typical = np.maximum(wide / 0.6745, median_filter(errors, NEAR, mode="mirror"))
            wild[own] = (errors > allowance * _threshold(values) * typical) & (
                misses > _least(values)
            )
    return wild


def _threshold(values: Array) -> float:
    return float(THRESHOLD + np.log10(len(values) / 100))


def _least(values: Array) -> float:
    """A coarse instrument repeats its readings, and then a single tick is no outlier."""
    steps = np.abs(np.diff(values))
    tick = steps[steps > 0].min(initial=np.inf) if (steps == 0).any() else 0
    return float(max(NEGLIGIBLE * values.std(), 3 * tick))


def _wild(times: Array, values: Array) -> Indices:
    before, across = times[1:-1] - times[:-2], times[2:] - times[:-2]
    share = before / across
    jump = np.abs(np.pad(values[1:-1] - (1 - share) * values[:-2] - share * values[2:], 1))
    noise = median_filter(jump, WINDOW, mode="mirror")
    found = np.flatnonzero((jump == maximum_filter1d(jump, 3)) & (jump > 4 * noise))
    found = found[(found >= 2) & (found < len(values) - 2)]
    if not found.size:
        return found
    # Each suspect is judged against its neighbourhood with all suspects taken out.
    own = found[:, None] + np.arange(-2, 3)
    with_it = np.abs(differences(stencils(times[own], 4), values[own]))[:, 0]
    rest = np.delete(np.arange(len(values)), found)
    width = min(WINDOW, len(rest))
    place = np.searchsorted(rest, found)
    first = np.clip(place - width // 2, 0, len(rest) - width)
    around = rest[first[:, None] + np.arange(width)]
    without = np.abs(differences(stencils(times[around], 4), values[around]))
    near = np.abs(np.arange(width - 4) + 1.5 - (place - first)[:, None]) < NEAR
    typical = np.maximum(np.median(without, axis=1) / 0.6745, (without * near).max(1))
    return np.asarray(found[with_it > np.maximum(_threshold(values) * typical, _least(values))])
