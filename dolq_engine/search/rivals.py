"""Models that fit about as well as the best, and the experiment that would tell them apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.model.model import Model
from dolq_engine.scoring.adequacy import is_exact
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.frame import chosen
from dolq_engine.simulation.hops import Advance, Flow, Legs

# A model within this many nats of the best is a rival: odds of about 50 to 1.
MARGIN = 4.0
MOST = 5
# Models whose rates differ by less than this share, around the data, are one model in two forms.
# So are the same terms, fitted in another way, whose constants differ by less than the second.
SAME, ALIKE = 2e-3, 0.05
# So many experiments are tried out, and compared at so many times.
TRIALS, TRIAL_TIMES = 48, 7


def distinct(entries: Sequence[Entry]) -> list[Entry]:
    """The entries without those that only rewrite an earlier one."""
    points: dict[tuple[str, ...], dict[str, Array]] = {}
    kept: list[tuple[Entry, Array]] = []
    for entry in entries:
        if (states := entry.model.states) not in points:
            points[states] = around(entry.fit)
        own = points[states] | {d.name: points[states][d.source][::-1] for d in entry.model.delays}
        rates = np.array([rate + 0 * own["t"] for rate in entry.model.rates(own)])
        size = np.abs(rates) + np.nanmedian(np.abs(rates), axis=1, keepdims=True)
        alike = (other for earlier, other in kept if earlier.model.states == states)
        if all(np.any(np.abs(rates - other) > SAME * size) for other in alike):
            kept.append((entry, rates))
    return [entry for entry, _ in kept]


def rivals(archive: Archive, best: Entry, entries: Sequence[Entry]) -> list[Entry]:
    """Close scores make rivals, with or without ties, which are evidence only in natural units.

    So does another exact fit with shapes as plain: extra constants then prove nothing, because
    along one trajectory the states are functions of each other.
    """
    bar, untied = archive.score(best), archive.untied(best)

    def is_close(entry: Entry) -> bool:
        ours, theirs = best.model.named, entry.model.named
        moved = (
            abs(theirs[x] - ours[x]) > ALIKE * abs(ours[x]) for x in ours.keys() & theirs.keys()
        )
        if entry.model.structure == best.model.structure and not any(moved):
            return False
        if min(archive.score(entry) - bar, archive.untied(entry) - untied) < MARGIN:
            return True
        if best.frame.names.hearsay and _is_close_unaided(entry, best):
            return True
        return entry.structure < best.structure + MARGIN and is_exact(entry.fit)

    close = [entry for entry in entries if entry is not best and is_close(entry)]
    if best in (plain := [x for x in archive.by_plainness() if x in entries]):
        # The closest fit, and then the approximations that are about as plain, the simplest first.
        near = archive.plainness(best) + 2 * MARGIN
        alike = sorted((x for x in plain if archive.plainness(x) < near), key=lambda x: x.structure)
        first = close[:1] if best is entries[0] else [x for x in entries[:1] if x in plain]
        close = [x for x in dict.fromkeys([*first, *alike]) if x is not best]
    return distinct([best, *close])[1 : 1 + MOST] if close else []


def _is_close_unaided(entry: Entry, best: Entry) -> bool:
    """Whether it is only an LLM's word that puts the entry behind."""
    ours, theirs = (x.frame.unaided.total(chosen(x.model.terms)) for x in (best, entry))
    gap = entry.evidence.total - best.evidence.total - best.frame.names.spelling
    return gap + max(theirs - ours, 0) < MARGIN


def other_optima(archive: Archive, count: int) -> Iterator[tuple[Fit, float]]:
    """Values of the user's constants that lie outside the intervals, and the nats they lose.

    What a small part of the `count` observations could not tell apart says nothing of the whole.
    """
    best = archive.best()
    if best is None or not archive.optima or 2 * len(best.fit.residuals) < count:
        return
    effective, kept = archive.calibration.effective, [best.fit]
    uncertainty, least = Uncertainty(best.fit, effective), min(x.misfit for x in archive.optima)
    names = (name for name in best.model.constants if not name.endswith("(0)"))
    widths = {name: np.ptp(x) for name in names if (x := uncertainty.interval(name))}

    def differ(one: Fit, other: Fit) -> bool:
        moved = (abs(one.model.named[x] - other.model.named[x]) > widths[x] for x in widths)
        # The same states under each other's names are no other optimum.
        ours, theirs = (np.sort(np.abs(fit.path).mean(0)) for fit in (one, other))
        return any(moved) and not np.allclose(ours, theirs, rtol=ALIKE, atol=0)

    for fit in sorted(archive.optima, key=lambda fit: fit.misfit):
        gap = effective / 2 * np.log((fit.misfit + fit.weights.floor) / (least + fit.weights.floor))
        if gap < MARGIN and len(kept) <= MOST and all(differ(fit, other) for other in kept):
            kept.append(fit)
            yield fit, float(gap)


def around(fit: Fit) -> dict[str, Array]:
    """Random points in a box wider than the data, in which a variable keeps its sign."""
    rng, points = np.random.default_rng(0), {}
    for name, values in fit.points.items():
        low, high, margin = values.min(), values.max(), np.ptp(values) / 2
        # What barely crosses zero, through noise or a model's error, is taken not to.
        wide_low = max(low - margin, low / 2, 0) if low > -margin / 5 else low - margin
        wide_high = min(high + margin, high / 2) if high <= 0 else high + margin
        points[name] = wide_low + (wide_high - wide_low) * rng.random(TRIALS)
    return points


def next_experiment(fit: Fit, others: Sequence[Model], advance: Advance) -> dict[str, float] | None:
    """The start and steady inputs at which the rivals stray furthest from the best.

    The start is near the data, and inputs stay within the range that they have had. None if no such
    experiment would show a difference beyond the noise.
    """
    record, model, points = fit.record, fit.model, around(fit)
    others = [other for other in others if other.states == model.states][:3]
    measured = [k for k, state in enumerate(model.states) if state in record.columns]
    if not others or not measured or any(m.delays or m.starts for m in (model, *others)):
        return None
    names, trials = record.data.input_names, np.arange(TRIALS)
    for name in names:
        ends = fit.points[name].min(), fit.points[name].max()
        points[name] = np.interp(points[name], (points[name].min(), points[name].max()), ends)
    powers = np.zeros((TRIALS, len(names), 4))
    powers[..., 0] = np.reshape([points[name] for name in names], (len(names), TRIALS)).T
    times = record.times[
        record.rows[0][np.linspace(0, len(record.rows[0]) // 2, TRIAL_TIMES).astype(int)]
    ]
    spreads, legs = (
        fit.tangent.spreads,
        Legs(names, trials, 0 * trials, 0.0 * trials, 0.0 * trials, powers),
    )

    def paths(own: Model) -> Array:
        states = [np.column_stack([points[state] for state in own.states])]
        for time, span in zip(times, np.diff(times), strict=False):
            leg = replace(legs, times=legs.times + time, spans=legs.spans + span)
            values = np.tile(own.values, (TRIALS, 1))
            states.append(Flow(own, advance, 1e-4, 1e-3 * spreads).over(leg, states[-1], values))
        return np.asarray(np.stack(states, axis=1) / spreads)

    ours, *theirs = map(paths, (model, *others))
    gaps = np.array([np.sqrt(np.mean((x - ours)[..., measured] ** 2, axis=(1, 2))) for x in theirs])
    # The experiment must separate every rival, and the best model must stay near the data in it.
    merit = np.log(np.fmin(gaps, 10) + 1e-12).sum(0)
    tame = np.abs(ours - ours[:, :1]).max((1, 2)) < 10
    best = int(np.where(tame, merit, -np.inf).argmax())
    noise = np.std(record.value - fit.predicted) / np.std(record.value)
    if not tame.any() or np.fmin(gaps[:, best], 10).max() < noise / 2:
        return None
    used = set[str]().union(*(m.variables for m in (model, *others)))
    return {x: float(points[x][best]) for x in (*model.states, *(n for n in names if n in used))}
