"""Edits inside a law's factors. Each acts wherever the factor recurs, so sharing survives."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from dolq_plugins.edits.fitting import Fitter
from dolq_plugins.edits.formulas import (
    Factor,
    Free,
    Law,
    Product,
    applied,
    constants,
    factors_in,
    free,
    is_power,
    law_of,
    replaced,
    summands,
)
from dolq_plugins.edits.parts import SHARES, Parts

# A factor holds at most this many summands.
MOST_SUMMANDS = 4


def simpler(law: Law) -> Iterator[Law]:
    """With a term, a factor or a summand less, a constant rounded, or two factors made one."""
    for k, term in enumerate(law):
        yield law[:k] + law[k + 1 :]
        for factor in term:
            yield law_of([*law[:k], [f for f in term if f != factor], *law[k + 1 :]])
    factors = [factor for factor in dict.fromkeys(factors_in(law)) if not is_power(factor)]
    for factor in factors:
        _, function, power = factor
        if isinstance(power, Free):
            for rounded in (np.floor(2 * power) / 2, np.ceil(2 * power) / 2):
                yield _replaced(law, factor, factor._replace(power=float(rounded)))
        parts = summands(factor)
        for k, (weight, part) in enumerate(parts):
            others = parts[:k] + parts[k + 1 :]
            if any(rest for _, rest in others):
                yield _replaced(law, factor, applied(function, others, power))
            # A bare number has units, unless it is the whole of which a fraction is taken.
            pure = part or all(w == -1 for w, _ in others)
            if pure and isinstance(weight, Free) and 0.5 < abs(weight) < 2:
                unit = (float(np.sign(weight)), part)
                yield _replaced(law, factor, applied(function, [*others, unit], power))
        if function:
            yield _replaced(law, factor, applied("", parts, power))
        if function == "tanh":
            yield _replaced(law, factor, applied("sign", parts, power))
    for one, other in permutations(factors, 2):
        if constants([(one,)]) and one.function == other.function:
            yield _replaced(law, one, other._replace(power=one.power))


def shared(law: Law) -> Iterator[Law]:
    """With one term's special factors in another too, beside its own or in place of one."""
    for (k, term), (_, lender) in permutations(enumerate(law), 2):
        special = [factor for factor in lender if not is_power(factor) and factor not in term]
        for lent in (special, *zip(special)) if special else ():
            for lost in (None, *term):
                new = [*lent, *(factor for factor in term if factor != lost)]
                yield law_of([*law[:k], new, *law[k + 1 :]])


def richer(law: Law, parts: Parts, fitter: Fitter) -> Iterator[Law]:
    """With a summand more, another exponent, or something else in place of a variable."""
    for factor in dict.fromkeys(factors_in(law)):
        if not is_power(factor):
            yield from (_replaced(law, factor, new) for new in _widened(factor, parts, fitter))
    for k, term in enumerate(law):
        for factor in dict.fromkeys(factors_in([term])):
            for new in _stand_ins(factor, parts):
                yield law_of([*law[:k], replaced(term, factor, new), *law[k + 1 :]])
                if sum(factor in other for other in law) > 1:
                    yield _replaced(law, factor, new)


def _widened(factor: Factor, parts: Parts, fitter: Fitter) -> Iterator[Factor]:
    base, function, power = factor
    own = summands(factor)
    if isinstance(power, Free):
        yield factor._replace(function=function or "abs")
    else:
        yield from (factor._replace(power=power + step) for step in (-1, -0.5, 0.5, 1))
        yield factor._replace(power=free(power * 0.9))
    if function == "log":  # a logarithm of a fraction is negative, and has no roots
        yield applied("", [(-1, (Factor(base, function),))], free(power * 0.9))
    for k, (weight, part) in enumerate(own):
        if not isinstance(weight, Free) and (function or len(own) > 1):
            yield applied(function, [*own[:k], (free(weight * 0.9), part), *own[k + 1 :]], power)
    if len(own) >= MOST_SUMMANDS:
        return
    size = np.median(np.abs(fitter.values((Factor(base),))))
    size = np.float64(1) if function in ("exp", "sin", "cos", "tanh") else size
    for part in parts.summands():
        if all(part != known for _, known in own):
            unit = size / np.abs(fitter.values(part)).mean()
            for share in (*SHARES, -SHARES[0], -SHARES[1]):
                yield applied(function, [*own, (free(share * unit), part)], power)


def _stand_ins(factor: Factor, parts: Parts) -> Iterator[Factor]:
    """For a power of a variable: that of a shifted, combined or bent one, or a free power."""
    x, function, power = factor
    if not isinstance(x, str) or function:
        return
    plain: Product = (Factor(x),)
    size = parts.size(x)
    if is_power(factor):
        yield from (Factor(x, "", free(power + step)) for step in (-0.3, 0.3))
        yield Factor(x, "", power + 1)
    for share in SHARES[1:]:
        yield applied(
            "", [(1, ()), (-1, (applied("exp", [(free(-3 * share / size), plain)]),))], power
        )
        yield applied("tanh", [(free(2 * share / size), plain)], power)
        yield applied("sin", [(free(share / size), plain)], power)
        yield applied("log", [(1, ()), (free(3 * share / size), plain)], power)
    if size < 1:
        yield applied("", [(-1, (applied("log", [(1, ()), (-1, plain)]),))], power)
    for sign in (1, -1) if power != 1 else ():
        yield applied("", [(free(sign * SHARES[0] * size), ()), (1, plain)], power)
    for y in (y for pair in parts.pairs if x in pair for y in pair if y != x):
        yield from (applied("", [(1, plain), (s, (Factor(y),))], power) for s in (1, -1))
        squares = [(1, (Factor(z, "", 2),)) for z in (x, y)]
        yield applied("", squares, free(power / 2) if isinstance(power, Free) else power / 2)


def _replaced(law: Law, old: Factor, new: Factor) -> Law:
    return law_of(replaced(term, old, new) for term in law)
