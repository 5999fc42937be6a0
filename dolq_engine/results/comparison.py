"""Rival runs on the same data, ranked by their scores."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.errors import InputError
from dolq_engine.results.stored import Stored

# Odds of twenty to one, where Kass and Raftery's "strong" evidence begins.
CLEAR = 3.0


@dataclass(frozen=True)
class Standing:
    """`behind` is in nats, and `weight` is the run's share of the evidence of all."""

    name: str
    result: Stored
    behind: float
    weight: float


def ranked(runs: Mapping[str, Stored]) -> list[Standing]:
    """The best first. Raises `InputError` unless all were scored on the same measurements."""
    (first, reference), *_ = runs.items()
    for name, result in runs.items():
        if result.answer.log_likelihood is None:
            raise InputError(
                f"{name} has no likelihood, as in folders of version 0.1, so its score does not "
                f"compare. Fit it again with: dolq-engine replay {name}"
            )
        if difference := _difference(_measurements(reference), _measurements(result)):
            raise InputError(f"{first} and {name} were not fitted to the same data: {difference}.")
        if _marks(result) != _marks(reference):
            raise InputError(f"{first} and {name} differ in their known SDs or censored values.")
    scores = np.array([result.answer.score for result in runs.values()])
    behind = scores - scores.min()
    weights = np.exp(-behind) / np.exp(-behind).sum()
    standings = map(Standing, runs, runs.values(), behind.tolist(), weights.tolist(), strict=False)
    return sorted(standings, key=lambda standing: standing.behind)


def conclusion(standings: list[Standing]) -> str:
    best, second, *_ = standings
    close = [x.name for x in standings if x.behind < CLEAR]
    said = [
        f"The data do not choose between {', '.join(close[:-1])} and {close[-1]}."
        if second.behind < CLEAR
        else f"The data favour {best.name}, by {second.behind:,.1f} nats."
    ]
    if best.result.answer.verdict == "inadequate":
        said.append(f"But {best.name} is itself inadequate.")
    said += [
        f"{x.name} was cut short, so it may do better."
        for x in standings
        if x.result.answer.stopped != "finished"
    ]
    if len({_omitted(x.result) for x in standings}) > 1:
        counts = ", ".join(f"{x.name} {len(x.result.answer.left_out)}" for x in standings)
        said = [f"The scores do not compare, as the runs left out different values ({counts})."]
    return " ".join(said)


def columns(result: Stored) -> dict[str, str]:
    """The name in the model of each column that was fitted."""
    return {v.column or v.name: v.name for v in result.data.states if v.name in result.answer.r2}


def _omitted(result: Stored) -> frozenset[tuple[float, float]]:
    return frozenset((x.time, x.value) for x in result.answer.left_out)


def _measurements(result: Stored) -> dict[str, Array]:
    """Each fitted column's pairs of time and value, sorted, however they were grouped."""
    table, found = result.data.columns(), {}
    for column, name in columns(result).items():
        pairs = np.column_stack([table["t"], table[name]])[~np.isnan(table[name])]
        found[column] = pairs[np.lexsort(pairs.T)]
    return found


def _marks(result: Stored) -> tuple[list[float], ...]:
    """The known SDs and the sides of the limits, each sorted."""
    cells = zip(*((e.sds, e.censored) for e in result.data.experiments), strict=True)
    return tuple(sorted(x for part in own for x in part[np.isfinite(part)]) for own in cells)


def _difference(ours: Mapping[str, Array], theirs: Mapping[str, Array]) -> str:
    if lone := sorted(ours.keys() ^ theirs.keys()):
        return f"only the {'first' if lone[0] in ours else 'second'} fitted the column {lone[0]}"
    for column, pairs in ours.items():
        if len(pairs) != len(theirs[column]):
            return f"they have {len(pairs):,} and {len(theirs[column]):,} values of {column}"
        if not np.array_equal(pairs, theirs[column]):
            return f"the times or values of {column} differ"
    return ""
