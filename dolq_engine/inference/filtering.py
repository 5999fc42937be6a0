"""A Kalman filter about a fit's path, for many accounts of the noise and all experiments at once.

Its state is the model's, followed by one coloured error for each column. It turns errors that
hang together into independent ones: the errors of predicting each observation from those before.
"""

from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.inference.record import Record
from dolq_engine.inference.steps import Tangent

# A free start has this many times the variance of the noise.
DIFFUSE = 1e7


@dataclass(frozen=True, eq=False)
class Variances:
    """Each array has a first axis of accounts. All but `drift` have a second of observations.

    An error is `white` noise plus `loading` times its column's coloured error. That has `kept` a
    share of its last value and gained a `fresh` variance. `drift` weighs the `shapes`: covariances
    (shapes × rows × states × states) that the states gain on their way to each row.
    """

    white: Array
    loading: Array
    kept: Array
    fresh: Array
    drift: Array
    shapes: Array


@dataclass(frozen=True, eq=False)
class Filtered:
    """`innovations` (accounts × observations × series) have the `variances`.

    After each experiment's last row the filter's state has a `mean` for each series, and a
    `covariance`. Their first axes are accounts and experiments.
    """

    innovations: Array
    variances: Array
    mean: Array
    covariance: Array


def has_memory(tangent: Tangent) -> bool:
    """Whether a delayed state reaches back beyond the last row, which a filter cannot follow."""
    return len(tangent.links) > 1


def filtered(tangent: Tangent, series: Array, given: Variances) -> Filtered:
    """`series` has a row for each observation: the errors, and whatever they are regressed on."""
    record, sensors, sizes = tangent.task.record, tangent.sensors, tangent.sizes
    size, count, accounts = len(sizes), len(series), len(given.white)
    coloured = size + np.unique(record.column, return_inverse=True)[1]
    width = coloured.max() + 1
    # The last row and the last observation of these tables stand for none.
    moves = np.tile(np.eye(width), (len(record.times) + 1, 1, 1))
    free = tangent.free[record.firsts] * (not has_memory(tangent))
    if not has_memory(tangent):
        moves[tangent.links[0].rows, :size, :size] = (
            tangent.links[0].slopes * sizes / sizes[:, None]
        )
    shapes = np.moveaxis(given.shapes / np.outer(sizes, sizes), 0, 1).reshape(
        len(moves) - 1, -1, size**2
    )
    shapes = np.vstack([shapes, 0 * shapes[:1]])
    views = np.zeros((count + 1, width))
    views[np.arange(count)[:, None], sensors.states] = sensors.slopes * sizes[sensors.states]
    own = np.eye(width)[np.append(coloured, -1)]
    white, loading, kept, fresh = (
        np.vstack([table.T, np.full(accounts, blank)])[..., None]
        for table, blank in (
            (given.white, 1),
            (given.loading, 0),
            (given.kept, 1),
            (given.fresh, 0),
        )
    )
    series = np.vstack([series, 0 * series[:1]])

    mean = np.zeros((len(free), accounts, width, series.shape[1]))
    covariance, diagonal = np.zeros((len(free), accounts, width, width)), np.arange(width)
    unit = np.median(np.abs(views[:-1]).max(1)) or 1.0
    covariance[..., diagonal[:size], diagonal[:size]] = free[:, None] * DIFFUSE / unit**2
    innovations = np.zeros((count + 1, accounts, series.shape[1]))
    variances = np.ones((count + 1, accounts))
    for rows, seen in zip(*steps(record), strict=True):
        if (rows >= 0).any():
            move = moves[rows, None]
            mean, covariance = move @ mean, move @ covariance @ move.swapaxes(2, 3)
            gained = (given.drift @ shapes[rows]).reshape(len(rows), accounts, size, size)
            covariance = (covariance + covariance.swapaxes(2, 3)) / 2
            covariance[..., :size, :size] += gained
        if (seen >= 0).any():
            mine = own[seen, None]
            fading = (1 + mine * (kept[seen] - 1))[..., None]
            mean *= fading
            covariance *= fading * fading.swapaxes(2, 3)
            covariance[..., diagonal, diagonal] += mine * fresh[seen]
            view = (views[seen, None] + mine * loading[seen])[..., None, :]
            shared = view @ covariance
            variance = np.maximum((shared * view).sum(3), 0) + white[seen]
            innovation = series[seen, None, None] - view @ mean
            gain = shared.swapaxes(2, 3) / variance[..., None]
            mean += gain * innovation
            covariance -= gain * shared
            innovations[seen], variances[seen] = innovation[:, :, 0], variance[..., 0]
    scales = np.append(sizes, np.ones(width - size))[:, None]
    ends = (x.swapaxes(0, 1) for x in (mean * scales, covariance * scales * scales.T))
    return Filtered(innovations[:-1].swapaxes(0, 1), variances[:-1].T, *ends)


def steps(record: Record) -> tuple[Indices, Indices]:
    """For each step and experiment, the row to move to and the observation to make, or -1."""
    counts = np.bincount(record.row, minlength=len(record.times))
    ends = np.cumsum(np.maximum(counts, 1))
    begins = ends - np.maximum(counts, 1)
    places = begins - begins[record.firsts][record.experiment]
    order = np.argsort(record.row, kind="stable")
    at = record.row[order]
    ranks = np.arange(len(at)) - (np.cumsum(counts) - counts)[at]
    rows, seen = np.full((2, (places + ends - begins).max(), len(record.firsts)), -1)
    rows[places, record.experiment] = np.arange(len(record.times))
    seen[places[at] + ranks, record.experiment[at]] = order
    return rows, seen
