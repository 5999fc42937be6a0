"""Networks of mass-action reactions among the measured amounts.

A reaction has one constant for all the states that it moves. So a few rows can show a network whose
terms, taken one equation at a time, would each be too costly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.collocation import Response
from dolq_engine.model.model import Model
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.parts import Change
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term
from dolq_engine.scoring.adequacy import is_established
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.frame import Frame, is_separate

# The number of reactions grows as the cube of the number of states, of which there are so many.
FEWEST, MOST = 2, 8
# So many networks of each size are grown further, and so many are fitted.
WIDTH, FITTED = 40, 3
# The reactions are screened again around the best network, at most so often.
PASSES = 3
# A reaction must lower the logarithm of the squared error by this much for each reactant.
WORTH = 0.15


@dataclass(frozen=True)
class Reaction:
    shape: Shape
    changes: tuple[Change, ...]


def add_networks(archive: Archive, plain: Entry) -> None:
    """Fit the likeliest networks, unless the data already vouch for the `plain` model."""
    frame, states = plain.frame, plain.model.states
    amounts = frame.positive >= set(states) and FEWEST <= len(states) <= MOST
    driven = frame.known.processes or frame.data.inputs or is_separate(plain.model)
    if not (amounts and frame.weak) or driven or is_established(plain.fit):
        return
    reactions, path, best = list(_reactions(states)), None, None
    response, target = frame.weak.linearized(states)
    for _ in range(PASSES):
        for network in _networks(reactions, response, target):
            if not archive.has_tried(model := _model(frame, network), frame):
                archive.add(model, frame, path)
        archive.calibrate()
        own = (x for x in archive.preferred(frame) if any(p.reaction for p in x.model.processes))
        if (leader := next(own, None)) is None or leader is best:
            return
        best, response, path = leader, leader.fit.tangent.response, leader.fit.path
        rates = np.array([x + 0 * response.points["t"] for x in best.model.rates(response.points)])
        target = response.weigh(states, rates).sum(0) - best.fit.residuals


def _reactions(states: Sequence[str]) -> Iterator[Reaction]:
    """One or two reactants turn into one product, or into nothing; or a reactant copies itself."""
    for order in (1, 2):
        for used in combinations_with_replacement(states, order):
            shape = parse_terms("*".join(used), "", states)[0].shape
            others = [(x,) for x in states if x not in used]
            for made in [(), *others, *((x, x) for x in dict.fromkeys(used))]:
                net = {x: made.count(x) - used.count(x) for x in dict.fromkeys((*used, *made))}
                if changes := tuple(Change(x, amount) for x, amount in net.items() if amount):
                    yield Reaction(shape, changes)


def _networks(
    reactions: Sequence[Reaction], response: Response, target: Array
) -> Iterator[dict[Reaction, float]]:
    """The best of each size with their constants, which are positive, by a beam search."""
    shapes = list(dict.fromkeys(reaction.shape for reaction in reactions))
    rates = np.array([shape.evaluate(response.points, ()) for shape in shapes])
    effects = {state: response.weigh([state], rates) for state in response.states}
    columns = np.array(
        [
            sum(c.factor * effects[c.state][shapes.index(x.shape)] for c in x.changes)
            for x in reactions
        ]
    )
    norms = np.linalg.norm(columns, axis=1) + 1e-300
    columns = columns / norms[:, None]
    gram, overlaps = columns @ columns.T + 1e-10 * np.eye(len(norms)), columns @ target
    costs = WORTH * np.array([reaction.shape.degree**2 for reaction in reactions])
    level: list[list[int]] = [[]]
    for _ in range(2 * len(response.states)):
        grown = {tuple(sorted([*x, k])) for x in level for k in range(len(norms)) if k not in x}
        if not grown:
            return
        sets = np.array(sorted(grown))
        grams, sides = gram[sets[..., None], sets[:, None]], overlaps[sets]
        values = np.linalg.solve(grams, sides[..., None])[..., 0]
        errors = np.maximum(target @ target - (values * sides).sum(1), 1e-9 * target @ target)
        order = np.argsort(np.log(errors) + costs[sets].sum(1))
        order = order[(values[order] > 0).all(1)][:WIDTH]
        for k in order[:FITTED]:
            yield {reactions[j]: x / norms[j] for j, x in zip(sets[k], values[k], strict=True)}
        level = sets[order].tolist()


def _model(frame: Frame, network: dict[Reaction, float]) -> Model:
    model = frame.known
    for reaction, value in network.items():
        model = model.with_terms([Term.of(reaction.shape, model.states[0]).with_values([value])])
        *earlier, last = model.processes
        last = replace(last, changes=reaction.changes, reaction=True)
        model = replace(model, processes=(*earlier, last))
    return model
