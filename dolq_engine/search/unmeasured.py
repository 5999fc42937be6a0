"""First models with one more state that nobody measured.

Such a state mostly obeys `z' = g - k*h*z`, with `g` and `h` made of what is known. Then `z` is `g`
filtered, plus a start or doses that fade, and a linear regression finds where it acts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations_with_replacement

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.record import NODES, Record
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term
from dolq_engine.search.screening.exhaustive import Regressions, pairs_of_subsets, subsets_of
from dolq_engine.search.screening.linearized import Linearized

# So many rates of fading are tried.
RATES = 16
# A term must lower the logarithm of the squared error by this much, and more with its degree.
WORTH = 0.08
# The work grows as the sixth power of the number of monomials, so there are at most this many.
MOST_SHAPES = 6


@dataclass(frozen=True)
class Kind:
    """So many seeds are offered whose terms have this price. A `bare` one has no source.

    Nor has the state on which it acts any other term than a loss of first order.
    """

    count: int
    price: float
    bare: bool = False


# A store that only empties; a state with sources; and the same at a price at which no term is
# worth making up for a rate of fading that is a little off.
KINDS = (Kind(4, 2, bare=True), Kind(6, 1), Kind(6, 8))


@dataclass(frozen=True, eq=False)
class Seed:
    """The terms of some equations, the new state at the points, and what it has at each start.

    If it is dosed it starts empty, and `starts` holds what one unit of the dose adds.
    """

    merit: float
    terms: list[Term]
    values: Array
    starts: Array

    def rows(self, record: Record, dose: str | None) -> Array:
        """The new state at the rows."""
        rows = np.zeros(len(record.times))
        rows[record.firsts] = 0 if dose else self.starts
        rows[record.left + 1] = self.values[len(NODES) - 1 :: len(NODES)]
        return rows


def seeds(
    equations: Sequence[Linearized], name: str, known: Sequence[Term], dose: str | None
) -> Iterator[Seed]:
    """The state `name` acts on one of the `equations`. `known` are the best terms without it."""
    inputs = equations[0].response.record.data.input_names
    names = [*(equation.state for equation in equations), *inputs]
    shapes = _monomials(names, known)
    found = [kinds for x in equations for kinds in _driving(x, name, shapes, dose)]
    best = (
        sorted(alike, key=lambda seed: seed.merit)[: kind.count]
        for kind, *alike in zip(KINDS, *found, strict=True)
    )
    for seed in chain(*best):
        for equation in equations:
            if all(term.state != equation.state for term in seed.terms):
                offered = {x: Term.of(x, equation.state) for x in _products([*names, name])}
                offered |= {term.shape: term for term in known if term.state == equation.state}
                seed.terms.extend(_law(equation, list(offered.values()), {name: seed.values}))
        yield seed


def _driving(
    equation: Linearized, name: str, shapes: list[Shape], dose: str | None
) -> Iterator[list[Seed]]:
    """Of each kind, the best seed for each way to fade and to act on this equation."""
    record, points, state = equation.response.record, equation.response.points, equation.state
    own, target = _products([name])[1], equation.rest
    plain = np.array([shape.evaluate(points, ()) + 0 * points["t"] for shape in shapes])
    weighed, count = equation.effects(plain), len(shapes)
    lone = [k for k, shape in enumerate(shapes) if len(shape.variables) < 2]
    fading = [k for k in lone if plain[k].min() > -0.05 * plain[k].max()]
    acting = [k for k in lone if shapes[k].degree < 2 or state in shapes[k].variables]
    span, rows = np.ptp(record.times[record.rows[0]]), len(record.rows[0])
    costs = np.array([WORTH * (1 + shape.degree / 2) for shape in shapes] * 2 + [0])
    few, loss = subsets_of(count, 3), np.array([[shapes.index(_products([state])[1])]])
    without = Regressions(weighed[None], target, few)
    alone = {kind: without.best(kind.price * costs[count:])[0] for kind in KINDS}

    def seed(h: int, m: int, kind: Kind, regressions: Regressions) -> Seed:
        priced = kind.price * costs
        merit, k, coefficients, starts = regressions.best(priced)
        merit += priced[h] + priced[m] - alone[kind]
        values = np.append(coefficients[count:], starts) @ filtered[k]
        sign = np.sign(values.mean()) or 1.0
        terms = [_term(state, shapes[m] * own, sign), _term(name, shapes[h] * own, -rates[k])]
        terms += [_term(state, x, c) for x, c in zip(shapes, coefficients, strict=False) if c]
        terms += [
            _term(name, x, sign * c) for x, c in zip(shapes, coefficients[count:], strict=True) if c
        ]
        return Seed(merit, terms, sign * values, sign * starts)

    for h in fading:
        rates = np.geomspace(0.3 / span, rows / 3 / span, RATES) / np.abs(plain[h]).mean()
        filtered = _filtered(record, plain, rates[:, None] * plain[h], dose)
        for m in acting:
            effects = equation.effects((filtered * plain[m]).reshape(-1, plain.shape[1]))
            effects = effects.reshape(RATES, -1, len(target))
            tables = np.hstack([np.broadcast_to(weighed, (RATES, *weighed.shape)), effects])
            full, bare = (
                Regressions(tables, target, subsets, forced=effects.shape[1] - count)
                for subsets in (pairs_of_subsets(count), loss)
            )
            yield [seed(h, m, kind, bare if kind.bare else full) for kind in KINDS]


def _filtered(record: Record, sources: Array, decays: Array, dose: str | None) -> Array:
    """For each row of `decays`: `z' = source - decay*z` from zero, and then what fades.

    That is the `dose`, or else each experiment's start.
    """
    steps = np.diff(record.node_times, prepend=record.times[record.left, None])
    given = np.zeros(steps.shape)
    if dose:
        given[:, 0] = np.nan_to_num(record.at_rows[dose][record.left + 1])
    z = np.zeros((len(decays), len(sources) + (1 if dose else len(record.rows))))
    found = np.empty((steps.size, *z.shape))
    for node, (step, number) in enumerate(zip(steps.ravel(), record.node_experiment, strict=True)):
        first = node == 0 or number != record.node_experiment[node - 1]
        if first:
            z[:] = 0 if dose else np.arange(z.shape[1]) == len(sources) + number
        z[:, -1] += given.flat[node]
        between = slice(node - (not first), node + 1)
        half = np.exp(-step / 2 * decays[:, between].mean(1))[:, None]
        z *= half
        z[:, : len(sources)] += step * sources[:, between].mean(1)
        found[node] = z = z * half
    return found.transpose(1, 2, 0)


def _law(equation: Linearized, offered: list[Term], new: dict[str, Array]) -> list[Term]:
    """The best few of the `offered` terms."""
    points = equation.response.points | new
    columns = np.array([t.shape.evaluate(points, t.inner) + 0 * points["t"] for t in offered])
    weighed = equation.effects(np.nan_to_num(columns))
    costs = np.array([*(WORTH * (1 + min(t.shape.degree, 4) / 2) for t in offered), 0])
    values = Regressions(weighed[None], equation.rest, subsets_of(len(offered), 3)).best(costs)[2]
    return [t.with_values((c, *t.inner)) for t, c in zip(offered, values, strict=True) if c]


def _monomials(names: Sequence[str], known: Sequence[Term]) -> list[Shape]:
    """Up to the second degree. Of products, those that have done well come first."""
    liked = {term.shape for term in known}
    shapes = sorted(_products(names), key=lambda x: (x.degree, x.degree > 1 and x not in liked))
    return shapes[: max(MOST_SHAPES, len(names) + 1)]


def _products(names: Sequence[str]) -> list[Shape]:
    products = (x for degree in range(3) for x in combinations_with_replacement(names, degree))
    return [parse_terms("*".join(factors) or "1", "", names)[0].shape for factors in products]


def _term(state: str, shape: Shape, coefficient: float) -> Term:
    return Term.of(shape, state).with_values([coefficient])
