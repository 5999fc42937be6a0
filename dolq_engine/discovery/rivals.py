"""Models that fit about as well as the best, and the experiment that would tell them apart."""

from collections.abc import Sequence

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.ranking import Entry, Ranking
from dolq_engine.fitting.simulation import simulate_many
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.context import Context

# A model within this many nats of the best is a rival: odds of about 50 to 1.
MARGIN = 4.0
MOST = 5
# Models whose rates differ by less than this share, around the data, are one model in two forms.
SAME = 2e-3
TRIAL_STARTS = 48
TRIAL_TIMES = 7


def distinct(ranking: Ranking, entries: Sequence[Entry]) -> list[Entry]:
    """The entries without those that only rewrite an earlier one."""
    points = around(ranking, 64)
    kept: list[tuple[Entry, Array]] = []
    for entry in entries:
        rates = np.array([rate + 0 * points["t"] for rate in entry.candidate.rates(points)])
        size = np.abs(rates) + np.nanmedian(np.abs(rates), axis=1, keepdims=True)
        if all(np.any(np.abs(rates - other) > SAME * size) for _, other in kept):
            kept.append((entry, rates))
    return [entry for entry, _ in kept]


def rivals(ranking: Ranking, best: Entry) -> list[Entry]:
    """Close scores make rivals, with or without ties, which are evidence only in natural units.

    So does another exact fit with shapes as plain: extra constants then prove nothing, because
    along one trajectory the states are functions of each other.
    """

    def is_close(entry: Entry) -> bool:
        gap = ranking.total(entry) - ranking.total(best)
        if min(gap, gap + entry.score.refund - best.score.refund) < MARGIN:
            return True
        return ranking.is_exact(entry.fit) and entry.score.structure < best.score.structure + MARGIN

    close = [entry for entry in ranking.ranked if entry is not best and is_close(entry)]
    return distinct(ranking, [best, *close])[1 : 1 + MOST]


def around(ranking: Ranking, count: int) -> dict[str, Array]:
    """Random points in a box wider than the data, in which a variable keeps its sign."""
    rng, points = np.random.default_rng(0), {}
    for name, values in ranking.series.points(ranking.smooth.nodes).items():
        low, high, margin = values.min(), values.max(), np.ptp(values) / 2
        wide_low = max(low - margin, low / 2) if low >= 0 else low - margin
        wide_high = min(high + margin, high / 2) if high <= 0 else high + margin
        points[name] = rng.uniform(wide_low, wide_high, count)
    return points


def next_experiment(
    ranking: Ranking, best: Candidate, others: Sequence[Candidate], context: Context
) -> dict[str, float] | None:
    """The starting state, near the data, from which the rivals stray furthest from the best."""
    series, points = ranking.series, around(ranking, TRIAL_STARTS)
    starts = np.column_stack([points[state] for state in best.states])
    rows = series.rows[0][np.linspace(0, len(series.rows[0]) // 2, TRIAL_TIMES).astype(int)]
    inputs = series.inputs_at(rows)
    ours, *theirs = (
        simulate_many(
            model,
            context.integrator,
            starts,
            np.tile(model.values, (len(starts), 1)),
            series.times[rows],
            inputs,
            True,
            1e-4,
        )
        / ranking.shooting.spreads
        for model in (best, *others[:3])
    )
    measured = series.is_measured
    gaps = np.array(
        [np.sqrt(np.mean((path - ours)[..., measured] ** 2, axis=(1, 2))) for path in theirs]
    )
    # The experiment must separate every rival, and the best model must stay near the data in it.
    merit = np.log(np.fmin(gaps, 10) + 1e-12).sum(0)
    tame = np.abs(ours - ours[:, :1]).max((1, 2)) < 10
    if not tame.any():
        return None
    return dict(
        zip(best.states, starts[np.where(tame, merit, -np.inf).argmax()].tolist(), strict=True)
    )
