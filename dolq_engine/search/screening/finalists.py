"""From each equation's shortlist to the few whole systems that are worth fitting."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from dolq_engine.inference.noise import PRECISION
from dolq_engine.model.terms import Term
from dolq_engine.scoring.forms import Form, form, stems
from dolq_engine.scoring.prior import Prior
from dolq_engine.search.screening.subsets import PARSIMONY, Option

System = tuple[Option, ...]

COMBINATIONS = 16
# How many nats behind the best a system may look and still be fitted. Once a model leaves only
# noise the screen is sharp, and what looks further behind than the second is no rival.
MARGIN, SHARP_MARGIN = 8.0, 5.5
# How many systems of each kind are fitted: the best overall, those that change one equation, and
# those that share a shape or a family of terms, whose constants may well turn out to agree.
OVERALL, CHANGES, SHARING = 3, 5, 3
# The nats that a shape gains if its coefficients in two equations are about equal.
AGREEMENT = 2.0


def finalists(
    options: Sequence[Sequence[Option]],
    prior: Prior,
    is_new: Callable[[list[Term]], bool],
    around_model: bool,
    is_sharp: bool,
) -> list[list[Term]]:
    """If `around_model`, the equations' first options make up the model screened around."""
    promises: dict[System, float] = {}

    def promise(system: System) -> float:
        if system not in promises:
            terms = _terms(system)
            promises[system] = (
                sum(o.score for o in system) + prior.structure(terms) - _agreement(terms)
            )
        return promises[system]

    def new(systems: Iterable[System], bar: float, count: int) -> list[list[Term]]:
        close = (s for s in sorted(dict.fromkeys(systems), key=promise) if promise(s) < bar)
        return list(filter(is_new, map(_terms, close)))[:count]

    def each(key: Callable[[Option], float]) -> System:
        return tuple(min(own, key=key) for own in options)

    systems: list[System] = [()]
    for own in options:
        # An option that is hopeless by itself is not worth a place in every combination.
        bar = min(promise((option,)) for option in own) + 4 * MARGIN
        hopeful = [option for option in own if promise((option,)) < bar]
        systems = sorted(((*s, option) for s in systems for option in hopeful or own), key=promise)
        del systems[COMBINATIONS * 2 // max(len(options), 2) + 2 :]
    best = systems[0]
    base = tuple(own[0] for own in options) if around_model else best
    margin = SHARP_MARGIN if is_sharp else MARGIN
    # Constants that agree in the best must not hide its rivals.
    chosen = new(systems, promise(base) + _agreement(_terms(base)) + margin, OVERALL - around_model)
    if around_model:
        for k, own in enumerate(options):
            changes = ((*base[:k], option, *base[k + 1 :]) for option in own)
            chosen += new(changes, promise(base) + margin, math.ceil(CHANGES / len(options)))
    reach, count = (margin, 1) if is_sharp else (2 * margin, SHARING)
    chosen += new(_sharing(options, best, promise), promise(best) + reach, count)
    # The screen's errors are only approximate, so the sparest and the closest get a trial too.
    spare = each(lambda o: promise((o,)) - max(o.worth - PARSIMONY, 0) * math.log(o.error))
    closest = each(lambda option: option.error)
    far_closer = any(a.error < b.error / 2 for a, b in zip(closest, best, strict=True))
    plainest = each(lambda o: prior.structure(o.terms) if o.exact else math.inf)
    others = [closest] * far_closer
    others += [plainest] * all(option.exact for option in plainest)
    # The sparest goes first: if it fits well, hopeless fits of the others are cut short.
    return new([spare], math.inf, 1) + chosen + new(others, math.inf, len(others))


def _sharing(
    options: Sequence[Sequence[Option]], best: System, promise: Callable[[System], float]
) -> Iterable[System]:
    """For each family, and each shape or form that `best` lacks: the best equations with it."""
    having: dict[str, dict[int, Option]] = {}
    for k, own in enumerate(options):
        for option in sorted(own, key=lambda option: promise((option,))):
            shapes = {term.shape for term in option.terms}
            fresh = shapes - {term.shape for term in best[k].terms}
            names = {
                n
                for t in option.terms
                if t.shape in fresh
                for n in (t.shape.key, str((form(t.shape).powers, form(t.shape).families)))
            }
            for name in sorted(names.union(*map(stems, shapes))):
                having.setdefault(name, {}).setdefault(k, option)
    for found in having.values():
        if len(found) > 1:
            yield tuple(found.get(k, option) for k, option in enumerate(best))


def _agreement(terms: Sequence[Term]) -> float:
    """Roughly what the ties among these terms' coefficients will be worth."""
    sizes: dict[Form, list[tuple[float, str]]] = {}
    for term in terms:
        sizes.setdefault(form(term.shape), []).append((abs(term.coefficient), term.shape.key))
    total = 0.0
    for own in sizes.values():
        for (low, first), (high, second) in pairwise(sorted(own)):
            gap = (high - low) / (high or 1) + PRECISION
            total += AGREEMENT * (first == second and gap < 0.25) + max(math.log(0.01 / gap), 0)
    return total


def _terms(system: System) -> list[Term]:
    return [term for option in system for term in option.terms]
