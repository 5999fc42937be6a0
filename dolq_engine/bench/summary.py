"""A benchmark's figures. Counts are means over the seeds."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import median

from dolq_engine.bench.outcomes import Outcome

Figures = dict[str, float | None]
Share = tuple[int, int]

COUNTS: dict[str, Callable[[Outcome], bool]] = {
    "terms": lambda o: o.judgement.exact,
    "reconstruction": lambda o: o.judgement.reconstructs,
    "generalization": lambda o: o.judgement.generalizes,
    "NMSE test": lambda o: o.judgement.passes_nmse,
    "misses: search's fault": lambda o: o.fault == "search",
    "misses: score's or data's": lambda o: o.fault == "score or data",
    "failures": lambda o: o.failure is not None,
}
MEDIANS: dict[str, Callable[[Outcome], float | None]] = {
    "residual NMSE, training": lambda o: o.judgement.training.residual,
    "residual NMSE, extended": lambda o: o.judgement.extended.residual,
    "integral NMSE, training": lambda o: o.judgement.training.integral,
    "integral NMSE, extended": lambda o: o.judgement.extended.integral,
    "seconds": lambda o: o.seconds,
    "CPU seconds": lambda o: o.cpu_seconds,
    "tokens": lambda o: o.tokens,
    "requests": lambda o: o.requests,
}


def grouped[Key: Hashable](
    outcomes: Iterable[Outcome], key: Callable[[Outcome], Key]
) -> dict[Key, list[Outcome]]:
    groups: dict[Key, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(key(outcome), []).append(outcome)
    return groups


def figures(outcomes: Sequence[Outcome]) -> Figures:
    """For one method, suite and condition. An error that does not exist counts as the worst."""
    systems = grouped(outcomes, lambda o: o.id).values()
    result: Figures = {"systems": len(systems), "seeds": max(map(len, systems))}
    for name, holds in COUNTS.items():
        result[name] = sum(sum(map(holds, runs)) / len(runs) for runs in systems)
    for name, measure in MEDIANS.items():
        middle = median(float("inf") if x is None else x for x in map(measure, outcomes))
        result[f"median {name}"] = middle if middle < float("inf") else None
    result["most CPU seconds"] = max(outcome.cpu_seconds for outcome in outcomes)
    return result


def shares(outcomes: Sequence[Outcome]) -> dict[str, Share]:
    """For one method and suite: whether its verdicts and intervals hold, and units don't matter."""
    plain = [o for o in outcomes if o.condition.rescale is None]
    determined = [o.judgement for o in plain if o.verdict == "determined"]
    exact = [o for o in plain if o.judgement.exact]
    noisy = [o for o in exact if o.condition.noise]
    tests = {
        "`determined` answers that generalize": [j.generalizes for j in determined],
        "`determined` answers that are exact": [j.exact for j in determined],
        "exact answers called `determined`": [
            o.verdict == "determined" for o in exact if o.verdict
        ],
        "95% intervals that cover the true constant": _covered(exact),
        "the same, on noisy data alone": _covered(noisy),
        "exact rational systems that stay exact when rescaled": _kept(exact, outcomes),
    }
    return {name: (sum(results), len(results)) for name, results in tests.items() if results}


def _covered(outcomes: Iterable[Outcome]) -> list[bool]:
    constants = (constant for outcome in outcomes for constant in outcome.constants)
    return [
        c.interval[0] <= c.true <= c.interval[1]
        for c in constants
        if c.interval and c.true is not None
    ]


def _kept(exact: Iterable[Outcome], outcomes: Iterable[Outcome]) -> list[bool]:
    def same_data(o: Outcome) -> Hashable:
        noise, drop = o.condition.noise, o.condition.drop
        return o.id, noise, drop, o.condition.experiments, o.seed if noise or drop else None

    before = {same_data(o) for o in exact if o.rational}
    return [o.judgement.exact for o in outcomes if o.condition.rescale and same_data(o) in before]
