"""Constants that the search made may equal an earlier one, or a simple number.

That is part of their prior, and the evidence for a tie is the Savage-Dickey ratio.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.model.functions import TIME, symbol
from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN, Formula, Process
from dolq_engine.model.shapes import SLOTS, Factor
from dolq_engine.scoring.forms import family, form

# The prior chance that two constants are one: of a flow from one state to another or of a factor
# that two terms share; and of terms that are merely alike. All of a constant's ties have at most
# the last chance together.
SHARED, ALIKE, MOST = 0.35, 0.08, 0.75
_EXPONENTS, _SCALES = (-2, -1, 0.5, 1, 1.5, 2, 3, 4), (-2, -1, 0.5, 1, 2)


@dataclass(frozen=True)
class Tie:
    """The constant `name` is `value` times the `other`, or is `value` if there is none."""

    name: str
    other: str
    value: float


def possible_ties(model: Model) -> dict[Tie, float]:
    """Each with its prior chance, which the structure alone decides."""
    made = [process for process in model.processes if process.origin != GIVEN]
    ties: dict[Tie, float] = {}
    for first, second in combinations(made, 2):
        a, b, same = first.coefficient, second.coefficient, first.law.shape == second.law.shape
        if same or _is_difference(first, second):
            ties[Tie(b, a, -1)] = SHARED if same else ALIKE
        if same or _are_images(first, second):
            ties[Tie(b, a, 1)] = ALIKE
    factors = [pair for p in made for pair in p.law.shape.split(p.law.constants) if pair[0].size]
    for (one, these), (other, those) in combinations(factors, 2):
        if family((one,)) == family((other,)):
            chance = SHARED if one == other else 2 * ALIKE
            ties |= {Tie(b, a, 1): chance for a, b in zip(these, those, strict=True)}
    for factor, names in factors:
        for name, numbers in zip(names, _simple_numbers(factor), strict=True):
            ties |= {Tie(name, "", number): ALIKE for number in numbers}
    fixed = {name for name, constant in model.constants.items() if constant.fixed}
    ties = {t: x for t, x in ties.items() if t.name != t.other and not {t.name, t.other} & fixed}
    totals = _totals(ties)
    return {tie: chance * min(1, MOST / totals[tie.name]) for tie, chance in ties.items()}


def made_ties(model: Model) -> float:
    """What it costs that the search's processes move several states with one constant."""
    return -math.log(SHARED) * sum(len(p.states) - 1 for p in model.processes if p.origin != GIVEN)


def accept_ties(
    options: Mapping[Tie, float], names: list[str], values: Array, covariance: Array, widths: Array
) -> tuple[float, dict[Tie, float]]:
    """What it costs that no tie holds, and the ties that raise the evidence, each by so many nats.

    The constants of these `names` have the posterior `covariance`, and priors of these `widths`.
    """
    totals, place = _totals(options), {name: k for k, name in enumerate(names)}
    rows, odds = np.zeros((len(options), len(names))), np.zeros(len(options))
    for k, (tie, chance) in enumerate(options.items()):
        rows[k, place[tie.name]] = 1
        rows[k, place.get(tie.other, 0)] -= tie.value * bool(tie.other)
        odds[k] = chance / (1 - totals[tie.name]) * widths[place[tie.name]]
    ties, owners = list(options), np.array([tie.name for tie in options])
    gaps = rows @ values - [tie.value * (not tie.other) for tie in ties]
    variances = np.einsum("ij,ij->i", rows @ covariance, rows)
    before, accepted = variances.copy(), dict[Tie, float]()
    while True:
        gains = np.log(odds) - (np.log(variances) + gaps**2 / variances) / 2
        gains[~(variances > 1e-6 * before) | np.isnan(gains)] = -np.inf
        if not gains[best := int(gains.argmax())] > 0:
            return -sum(math.log(1 - total) for total in totals.values()), accepted
        accepted[ties[best]] = float(gains[best])
        odds[owners == owners[best]] = 0
        along = covariance @ rows[best] / np.sqrt(variances[best])
        pull = rows @ along
        gaps = gaps - pull * gaps[best] / np.sqrt(variances[best])
        covariance, variances = covariance - np.outer(along, along), variances - pull**2


def tied(model: Model, ties: Iterable[Tie]) -> Model:
    """The model with the ties made. Processes that then have one rate become one reaction."""
    order, processes = list(model.constants), list(model.processes)
    table = dict(model.constants)
    for tie in sorted(ties, key=lambda tie: -order.index(tie.name)):
        if tie.other:
            processes = [_renamed(process, tie) for process in processes]
        else:
            table[tie.name] = replace(table[tie.name], value=tie.value, fixed=True)
    return replace(model, constants=table).with_processes(_merged(processes))


def _merged(processes: Iterable[Process]) -> Iterator[Process]:
    groups: dict[object, list[Process]] = {}
    for number, process in enumerate(processes):
        key = number if process.origin == GIVEN else (process.coefficient, process.law)
        groups.setdefault(key, []).append(process)
    for first, *others in groups.values():
        changes = (*first.changes, *(change for other in others for change in other.changes))
        yield replace(first, changes=changes, reaction=first.reaction or bool(others))


def _renamed(process: Process, tie: Tie) -> Process:
    inner = tuple(tie.other if name == tie.name else name for name in process.law.constants)
    process = replace(process, law=Formula(process.law.shape, inner))
    if process.coefficient != tie.name:
        return process
    return replace(process, coefficient=tie.other).scaled(tie.value)


def _totals(ties: Mapping[Tie, float]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for tie, chance in ties.items():
        totals[tie.name] = totals.get(tie.name, 0) + chance
    return totals


def _are_images(first: Process, second: Process) -> bool:
    """Whether like parts could obey like laws: one form, in each one's own equation."""
    own = [process.states[0] in process.law.shape.variables for process in (first, second)]
    same = form(first.law.shape) == form(second.law.shape)
    return same and own[0] == own[1] and first.states != second.states


def _is_difference(first: Process, second: Process) -> bool:
    """Whether the two could be `k*(y - x)` in the equation of `x`."""
    keys = (first.law.shape.key, second.law.shape.key)
    same = first.states == second.states and first.states[0] in keys
    return same and all(key.isidentifier() for key in keys)


@lru_cache(maxsize=10_000)
def _simple_numbers(factor: Factor) -> list[tuple[float, ...]]:
    """For each constant: those of an exponent, of a scale inside a function, or none."""
    exponents = {str(power.exp) for power in factor.expression.atoms(sympy.Pow)}
    arguments = (call.args[0] for call in factor.expression.atoms(sympy.Function))
    scales = {str(x) for a in arguments if a.is_Mul and not a.has(symbol(TIME)) for x in a.args}
    slots = SLOTS[: factor.size]
    return [_EXPONENTS if s in exponents else _SCALES if s in scales else () for s in slots]
