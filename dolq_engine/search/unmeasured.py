"""First models with a state that nobody measured.

Such a state mostly obeys `z' = g - k*h*z`, with `g` and `h` made of what was measured. Then `z` is
`g` filtered, plus a start that fades, and a linear regression finds where it acts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations, combinations_with_replacement, product

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.inference.record import NODES, Record
from dolq_engine.inference.weak import WeakForm
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term

# So many rates of fading are tried, and so many models are offered.
RATES, SEEDS = 16, 6
# A term must lower the logarithm of the squared error by this much, and more with its degree.
# At the higher price no term is worth making up for a rate of fading that is a little off.
WORTH, PRICES = 0.08, (1, 8)


@dataclass(frozen=True, eq=False)
class Seed:
    """The terms of some equations, and the unmeasured state at the points."""

    merit: float
    terms: list[Term]
    values: Array
    starts: Array


def seeds(weak: WeakForm, name: str, known: Sequence[Term]) -> Iterator[tuple[list[Term], Array]]:
    """The terms and the path of each model. `known` are the best terms without the state."""
    record = weak.record
    names = [*record.columns, *record.data.input_names]
    found = [both for state in record.columns for both in _driving(weak, state, name, names)]
    best = (
        sorted(priced, key=lambda seed: seed.merit)[:SEEDS] for priced in zip(*found, strict=True)
    )
    for seed in chain(*best):
        points, terms = weak.points | {name: seed.values}, list(seed.terms)
        for state in record.columns.keys() - {term.state for term in terms}:
            offered = {shape: Term.of(shape, state) for shape in _monomials([*names, name])}
            offered |= {term.shape: term for term in known if term.state == state}
            terms += _equation(weak, state, list(offered.values()), points)
        rows = np.empty(len(record.times))
        rows[record.firsts], rows[record.left + 1] = (
            seed.starts,
            seed.values[len(NODES) - 1 :: len(NODES)],
        )
        yield terms, np.column_stack([weak.path, rows])


def _driving(weak: WeakForm, state: str, name: str, names: list[str]) -> Iterator[list[Seed]]:
    """At each price, the best seed for each way to fade and to act on this state."""
    record, points, (response, target) = weak.record, weak.points, weak.linearized([state])
    shapes, (own,) = _monomials(names), _monomials([name])[1:2]
    plain = np.array([shape.evaluate(points, ()) + 0 * points["t"] for shape in shapes])
    weighed, count = response.weigh([state], plain), len(shapes)
    lone = [k for k, shape in enumerate(shapes) if len(shape.variables) < 2]
    fading = [k for k in lone if plain[k].min() > -0.05 * plain[k].max()]
    acting = [k for k in lone if shapes[k].degree < 2 or state in shapes[k].variables]
    span, rows = np.ptp(record.times[record.rows[0]]), len(record.rows[0])
    subsets = _pairs_of_subsets(count)
    costs = np.array([WORTH * (1 + shape.degree / 2) for shape in shapes] * 2 + [0])
    alone = [
        _best(weighed, weighed[:0], target, _subsets(count, 3), x * costs[count:])[0]
        for x in PRICES
    ]

    def seed(h: int, m: int, price: int, effects: Array) -> Seed:
        priced = PRICES[price] * costs
        fits = [
            _best(np.vstack([weighed, x[:count]]), x[count:], target, subsets, priced)
            for x in effects
        ]
        k = min(range(RATES), key=lambda k: fits[k][0])
        merit, coefficients, starts = fits[k]
        values = np.append(coefficients[count:], starts) @ filtered[k]
        sign = np.sign(values.mean()) or 1.0
        terms = [_term(state, shapes[m] * own, sign), _term(name, shapes[h] * own, -rates[k])]
        terms += [_term(state, x, c) for x, c in zip(shapes, coefficients, strict=False) if c]
        terms += [
            _term(name, x, sign * c) for x, c in zip(shapes, coefficients[count:], strict=True) if c
        ]
        return Seed(
            merit + priced[h] + priced[m] - alone[price], terms, sign * values, sign * starts
        )

    for h in fading:
        rates = np.geomspace(0.3 / span, rows / 3 / span, RATES) / np.abs(plain[h]).mean()
        filtered = _filtered(record, plain, rates[:, None] * plain[h])
        for m in acting:
            effects = response.weigh([state], (filtered * plain[m]).reshape(-1, plain.shape[1]))
            effects = effects.reshape(RATES, -1, len(target))
            yield [seed(h, m, price, effects) for price in range(len(PRICES))]


def _filtered(record: Record, sources: Array, decays: Array) -> Array:
    """For each row of `decays`: `z' = source - decay*z` from zero, and each experiment's start."""
    count, steps = (
        len(record.rows),
        np.diff(record.node_times, prepend=record.times[record.left, None]),
    )
    z = np.zeros((len(decays), len(sources) + count))
    found = np.empty((steps.size, *z.shape))
    for node, (step, number) in enumerate(zip(steps.ravel(), record.node_experiment, strict=True)):
        first = node == 0 or number != record.node_experiment[node - 1]
        if first:
            z[:] = np.arange(z.shape[1]) == len(sources) + number
        between = slice(node - (not first), node + 1)
        half = np.exp(-step / 2 * decays[:, between].mean(1))[:, None]
        z *= half
        z[:, : len(sources)] += step * sources[:, between].mean(1)
        found[node] = z = z * half
    return found.transpose(1, 2, 0)


def _equation(
    weak: WeakForm, state: str, offered: list[Term], points: dict[str, Array]
) -> list[Term]:
    response, target = weak.linearized([state])
    columns = np.array([t.shape.evaluate(points, t.inner) + 0 * points["t"] for t in offered])
    weighed = response.weigh([state], np.nan_to_num(columns))
    costs = np.array([*(WORTH * (1 + min(t.shape.degree, 4) / 2) for t in offered), 0])
    _, values, _ = _best(weighed, weighed[:0], target, _subsets(len(offered), 3), costs)
    return [t.with_values((c, *t.inner)) for t, c in zip(offered, values, strict=True) if c]


def _best(
    columns: Array, forced: Array, target: Array, subsets: Indices, costs: Array
) -> tuple[float, Array, Array]:
    """The merit of the best subset, with the coefficients of all columns and of the `forced` ones.

    Subsets are padded with the index after the last column.
    """
    table = np.vstack([columns, 0 * target, forced])
    norms = np.linalg.norm(table, axis=1) + 1e-300
    table = table / norms[:, None]
    always = np.tile(len(columns) + 1 + np.arange(len(forced)), (len(subsets), 1))
    members, overlaps = np.hstack([subsets, always]), table @ target
    grams = (table @ table.T)[members[..., None], members[:, None]] + 1e-10 * np.eye(
        members.shape[1]
    )
    solutions = np.linalg.solve(grams, overlaps[members, None])[..., 0]
    errors = np.maximum(
        target @ target - (solutions * overlaps[members]).sum(1), 1e-9 * target @ target
    )
    merits = np.nan_to_num(np.log(errors) + costs[subsets].sum(1), nan=np.inf)
    best, coefficients = int(merits.argmin()), np.zeros(len(table))
    coefficients[members[best]] = solutions[best] / norms[members[best]]
    return float(merits[best]), coefficients[: len(columns)], coefficients[len(columns) + 1 :]


@cache
def _subsets(count: int, most: int) -> Indices:
    sizes = (combinations(range(count), size) for size in range(most + 1))
    return np.array(
        [(*subset, *[count] * (most - len(subset))) for size in sizes for subset in size]
    )


@cache
def _pairs_of_subsets(count: int) -> Indices:
    """At most two of the first `count` columns, with at most two of the next."""
    few = _subsets(count, 2)
    return np.array(
        [(*a, *b) for a, b in product(np.where(few == count, 2 * count, few), few + count)]
    )


def _monomials(names: Sequence[str]) -> list[Shape]:
    products = (x for degree in range(3) for x in combinations_with_replacement(names, degree))
    return [parse_terms("*".join(factors) or "1", "", names)[0].shape for factors in products]


def _term(state: str, shape: Shape, coefficient: float) -> Term:
    return Term.of(shape, state).with_values([coefficient])
