"""Constants that agree with each other, or with a simple number, need not be paid for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.discovery.prior import family, role
from dolq_engine.model.shapes import SLOTS, Factor
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Constant, Term

# The prior odds against each kind of agreement, in nats.
FLUX = 1.0
COINCIDENCE = 2.0
SAME_FACTOR = 0.5
SIMPLE_NUMBER = 2.0
# Constants further apart than this share of their size are not considered.
NEAR = 0.5


@dataclass(frozen=True)
class Tie:
    """The constant in `slot` equals `value` times that in `other`, or `value` if there is none."""

    slot: int
    other: int | None
    value: float
    cost: float


def possible_ties(candidate: Candidate) -> Iterator[Tie]:
    values = candidate.values
    placed = [(term, at.start) for term, at in zip(candidate.terms, candidate.slots, strict=True)]
    pairs = [
        (a, b, FLUX if first.shape == second.shape and values[a] * values[b] < 0 else COINCIDENCE)
        for (first, a), (second, b) in combinations(placed, 2)
        if first.shape == second.shape
        or _is_difference(first, second)
        or _are_images(first, second)
    ]
    factors = [
        (factor, slots)
        for term, first in placed
        for factor, slots in term.shape.deal(range(first + 1, first + 1 + term.shape.size))
        if factor.size
    ]
    for (first, these), (second, those) in combinations(factors, 2):
        if family(first) == family(second):
            cost = SAME_FACTOR if first == second else FLUX
            pairs += [(a, b, cost) for a, b in zip(these, those, strict=True)]
    for a, b, cost in pairs:
        if abs(abs(values[a]) - abs(values[b])) < NEAR * abs(values[a]):
            yield Tie(b, a, float(np.sign(values[a] * values[b])), cost)
    for factor, slots in factors:
        for slot, place in zip(slots, _roles(factor), strict=True):
            simple = round(2 * values[slot]) / 2 if np.isfinite(values[slot]) else 0
            if simple and (
                place == "exponent" or (place == "scale" and abs(simple) in (0.5, 1, 2))
            ):
                yield Tie(slot, None, simple, SIMPLE_NUMBER + (simple % 1 != 0))


def accept_ties(
    ties: list[Tie], rows: Array, gaps: Array, widths: Array, covariance: Array
) -> tuple[list[Tie], float]:
    """The ties that raise the evidence, and by how many nats: the Savage-Dickey ratio.

    Tie `k` holds when the combination `rows[k]` of the parameters has moved by `-gaps[k]`.
    """
    accepted, total = [], 0.0
    joint = rows @ covariance @ rows.T
    before, costs = joint.diagonal().copy(), np.array([tie.cost for tie in ties])
    while ties:
        variances = joint.diagonal()
        gains = np.log(widths) - (np.log(variances) + gaps**2 / variances) / 2 - costs
        gains[~(variances > 1e-6 * before) | np.isnan(gains)] = -np.inf
        best = int(gains.argmax())
        if not gains[best] > 0:
            break
        accepted.append(ties[best])
        total += gains[best]
        pull = joint[best] / variances[best]
        gaps, joint = gaps - pull * gaps[best], joint - np.outer(pull, joint[best])
    return accepted, float(total)


def tied(candidate: Candidate, ties: list[Tie]) -> Candidate:
    """The candidate with the ties written into its constants."""
    constants = [constant for term in candidate.terms for constant in term.constants]
    constants = [replace(c, name=c.name or f"_{slot}") for slot, c in enumerate(constants)]
    for tie in ties:
        own = constants[tie.slot]
        other = Constant(1.0, fixed=True) if tie.other is None else constants[tie.other]
        value = tie.value
        if own.fixed:
            own, other, value = other, own, 1 / value
        for slot, c in enumerate(constants):
            if c.name == own.name and not c.fixed:
                ratio = value * c.factor / own.factor
                constants[slot] = replace(
                    c,
                    value=ratio * other.value,
                    name=other.name,
                    factor=ratio * other.factor,
                    fixed=other.fixed,
                )
    pairs = zip(candidate.terms, candidate.slots, strict=True)
    return Candidate(
        candidate.states, tuple(replace(t, constants=tuple(constants[at])) for t, at in pairs)
    )


def _are_images(first: Term, second: Term) -> bool:
    same = role(first.state, first.shape) == role(second.state, second.shape)
    return same and first.state != second.state and first.coefficient * second.coefficient > 0


def _is_difference(first: Term, second: Term) -> bool:
    """Whether the terms could be `k*(y - x)` in the equation of `x`."""
    keys = (first.shape.key, second.shape.key)
    return (
        first.state == second.state
        and first.state in keys
        and all(key.isidentifier() for key in keys)
        and first.coefficient * second.coefficient < 0
    )


@lru_cache(maxsize=10_000)
def _roles(factor: Factor) -> list[str]:
    """For each constant: "exponent", "scale" inside a function, or nothing."""
    exponents = {str(power.exp) for power in factor.expression.atoms(sympy.Pow)}
    scales = {
        str(part)
        for call in factor.expression.atoms(sympy.Function)
        if call.args[0].is_Mul and not call.args[0].has(sympy.Symbol("t", real=True))
        for part in call.args[0].args
    }
    return [
        "exponent" if s in exponents else "scale" if s in scales else ""
        for s in SLOTS[: factor.size]
    ]
