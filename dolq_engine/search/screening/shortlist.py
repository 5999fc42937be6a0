"""The shortlist for one equation: search the subsets, tune their constants, and search again."""

import math
from collections.abc import Sequence

import numpy as np

from dolq_engine.model.terms import Term
from dolq_engine.scoring.forms import stems
from dolq_engine.search.screening.beam import TRADE_OFFS, Beam
from dolq_engine.search.screening.projection import settle, tune
from dolq_engine.search.screening.subsets import (
    PARSIMONY,
    Option,
    Subset,
    Subsets,
    by_size,
    reductions,
)

MAX_TERMS = 9
WIDTH = 16
SHORTLIST = 10
FAMILY_DEPTH = 100
# So many single additions to the incumbent are listed too: another equation may want the same.
NEIGHBOURS = 8
# The search goes this many terms past the size of the best subset.
OVERSHOOT = 2
# Backward elimination starts from this many of the cheapest columns.
CHEAPEST = 20
# Among more variables than this, all pairs of columns are tried.
MANY_VARIABLES = 10
# A curved term shows its worth only beside the right plain ones. It is tuned beside this many
# cheap subsets of each size, and far more curved terms are tuned beside the very cheapest columns.
BASES, ADDITIONS = 5, 3
WIDE_BASES, WIDE_ADDITIONS = (1, 2, 3, 5), 60
# Below this ratio of squared signal to noise, the seeds are as good as tuned values.
SEEDS_SUFFICE = 1e6


def screen(subsets: Subsets, incumbent: Sequence[Term], wide: bool) -> list[Option]:
    """The best equations; the first is the `incumbent` one as this regression scores it."""
    start = subsets.adopt(incumbent)
    subsets.score([(), start])
    if len(subsets.owners):
        cheapest = _cheapest(subsets)
        beam = Beam(subsets)
        pruned = _prune(subsets, cheapest)
        many = len(subsets.regression.points) > MANY_VARIABLES
        subsets.score(paired := _pairs(subsets, cheapest[:1]) if many else [])
        bases = _grow(subsets, beam, pruned + paired)
        _improve(subsets, beam, [start, *reductions([start]), *paired])
        if subsets.curved.any():
            fewer = reductions([start, *subsets.best(2)])
            bases += [start, *fewer]
            trials = subsets.best(SHORTLIST) + fewer
            for level in by_size(bases):
                trials += beam.curved_additions(level, ADDITIONS, TRADE_OFFS[0])
            target = subsets.regression.target
            if wide and target @ target > SEEDS_SUFFICE:
                for size in WIDE_BASES:
                    base = tuple(sorted(cheapest[:size]))
                    trials += beam.curved_additions([base], WIDE_ADDITIONS, TRADE_OFFS[1])
            _refine(subsets, trials)
            for _ in range(2):
                settle(subsets, [start, *subsets.best(3 * SHORTLIST)])
    return [
        subsets.option(subset) for subset in dict.fromkeys([start, *_shortlist(subsets, start)])
    ]


def _cheapest(subsets: Subsets) -> list[int]:
    order = np.argsort(subsets.costs, kind="stable")
    plain = order[~subsets.curved[order]]
    distinct = np.sort(np.unique(subsets.owners[plain], return_index=True)[1])
    return list(plain[distinct][: min(CHEAPEST, len(subsets.regression.target) // 3)].tolist())


def _pairs(subsets: Subsets, first: list[int]) -> list[Subset]:
    """The best two plain columns beside the `first` and a constant, of all pairs.

    Among many variables a true term is outshone by chance until its fellow joins it.
    """
    straight = np.flatnonzero(~subsets.curved).tolist()
    base = sorted({*first, *(k for k in straight if not subsets.shape(k).factors)})
    plain = np.setdiff1d(straight, base)
    if len(plain) < 2:
        return []
    basis = np.linalg.qr(subsets.columns[base].T)[0]
    beyond = subsets.columns[plain] - subsets.columns[plain] @ basis @ basis.T
    beyond /= np.linalg.norm(beyond, axis=1, keepdims=True) + 1e-6
    gram, overlaps = beyond @ beyond.T, beyond @ subsets.regression.target
    gains = overlaps[:, None] ** 2 + (overlaps - gram * overlaps[:, None]) ** 2 / (1 - gram**2)
    partners = gains.argmax(1)
    best = np.argsort(-gains.max(1))[: WIDTH // 2]
    return [tuple(sorted({*base, int(plain[k]), int(plain[partners[k]])})) for k in best]


def _grow(subsets: Subsets, beam: Beam, pruned: list[Subset]) -> list[Subset]:
    """Search forwards from nothing. Returns cheap subsets that may only lack a curved term."""
    level: list[Subset] = [()]
    bases, costs = level.copy(), subsets.costs
    while level and len(level[0]) < min(len(subsets.best(1)[0]) + OVERSHOOT, MAX_TERMS):
        level = beam.extend(level + [s for s in pruned if len(s) == len(level[0])], WIDTH)
        plain = (s for s in level if subsets.constants(s) == len(s) <= 3)
        bases += sorted(plain, key=lambda subset: costs[list(subset)].sum())[:BASES]
    return bases


def _prune(subsets: Subsets, columns: Sequence[int]) -> list[Subset]:
    """Search backwards: drop the least useful column, again and again."""
    left, found = list(columns), []
    while len(left) > 1:
        triangle = subsets.triangles(np.array([left]))[0]
        inverse = np.linalg.inv(triangle[:-1, :-1])
        losses = (inverse @ triangle[:-1, -1]) ** 2 / (inverse**2).sum(1)
        del left[int(losses.argmin())]
        found += [tuple(sorted(left))] if len(left) <= MAX_TERMS else []
    subsets.score(found)
    return found


def _improve(subsets: Subsets, beam: Beam, starts: list[Subset]) -> None:
    """Add, drop and swap columns in the best subsets and in `starts`, while that helps."""
    subsets.score(starts)
    for _ in range(3):
        leaders = subsets.best(4)
        fewer = [*reductions(leaders), *reductions(reductions(leaders[:1]))]
        subsets.score(fewer)
        for level in by_size([*starts, *leaders[:2], *fewer]):
            if len(level[0]) < MAX_TERMS:
                beam.extend(level, WIDTH)
        starts = []
        if subsets.best(1) == leaders[:1]:
            break


def _refine(subsets: Subsets, trials: list[Subset]) -> None:
    """Tune the trials' inner constants, and search around those that gain most."""
    for _ in range(3):
        before = subsets.outcomes[subsets.best(1)[0]].score
        tuned = tune(subsets, trials)
        if not tuned:
            return
        subsets.score(tuned)
        pruned = [fewer for subset in tuned[:3] for fewer in _prune(subsets, subset)]
        # With its constants negated a sigmoid is its own complement, which may save a term.
        leading = {k for subset in (*tuned[:3], *subsets.best(2)) for k in subset}
        mirrored = [k for k in sorted(leading) if len(subsets.inner[k]) > 1]
        subsets.add([(subsets.owners[k], tuple(-x for x in subsets.inner[k])) for k in mirrored])
        _improve(subsets, Beam(subsets), [*tuned[:8], *reductions(tuned[:8]), *pruned])
        trials = subsets.best(SHORTLIST) + reductions(subsets.best(2))
        if subsets.outcomes[trials[0]].score > before - 2:
            return


def _shortlist(subsets: Subsets, start: Subset) -> list[Subset]:
    """The best subsets, the best with each stem, a spare one, and larger but closer ones."""
    ranked, outcomes = subsets.best(FAMILY_DEPTH), subsets.outcomes
    chosen, seen = ranked[:SHORTLIST], set[str]()
    for subset in ranked:
        used = set[str]().union(*(stems(subsets.shape(column)) for column in subset))
        if used - seen and len(chosen) < 2 * SHORTLIST:
            chosen.append(subset)
            seen |= used
    larger = (s for s in outcomes if len(s) == len(start) + 1 and set(start) < set(s))
    chosen += sorted(larger, key=lambda subset: outcomes[subset].score)[:NEIGHBOURS]
    # One trajectory can obey several equations exactly, and the plainest may have more terms.
    exact, costs = [s for s in outcomes if subsets.is_exact(s)], subsets.shape_costs.clip(0)
    chosen += sorted(exact, key=lambda subset: costs.take(subset).sum() if subset else 0)[:1]
    discount = max(subsets.regression.count / 2 - PARSIMONY, 0)
    chosen.append(
        min(outcomes, key=lambda s: outcomes[s].score - discount * math.log(outcomes[s].error))
    )
    for size in range(len(ranked[0]), len(ranked[0]) + 1 + OVERSHOOT):
        sized = (subset for subset in outcomes if len(subset) == size)
        closest = min(sized, key=lambda subset: outcomes[subset].error, default=ranked[0])
        if outcomes[closest].error < outcomes[ranked[0]].error / 4:
            chosen.append(closest)
    return [subset for subset in chosen if math.isfinite(outcomes[subset].score)]
