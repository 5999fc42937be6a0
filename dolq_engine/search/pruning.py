"""Models with a term or a factor less."""

from collections.abc import Mapping

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term
from dolq_engine.scoring.adequacy import explains
from dolq_engine.search.archive import HOPELESS, Archive, Entry

# So many of the plainest approximations are pruned, each in so many ways at a step.
PRUNED, WAYS = 3, 2
# A constant on its way to infinity costs next to nothing, so it must stand two standard errors
# from its limit, in nats.
RUN_OFF = 2.0
# A factor is flat if over the data it changes by less than this share.
FLAT = 0.1


def reductions(archive: Archive, entry: Entry, curved: bool = False) -> list[tuple[float, Model]]:
    """The model without each term in turn, with that term's relative error: the weakest first.

    Only if `curved` do terms with inner constants count, whose coefficients are often loose.
    """
    model, uncertainty = entry.model, Uncertainty(entry.fit, archive.calibration.effective)
    made = (p for p in model.processes if p.origin != GIVEN and (curved or not p.law.constants))
    errors = [
        (uncertainty.relative(p.coefficient), p)
        for p in made
        if not model.constants[p.coefficient].fixed
    ]
    return [
        (error, model.with_processes(p for p in model.processes if p is not weakest))
        for error, weakest in sorted(errors, key=lambda pair: -pair[0])
    ]


def limit(terms: list[Term], points: Mapping[str, Array]) -> list[Term] | None:
    """The terms without their flat factors, such as `1/(K + x)` with a vast `K`.

    None if there are none.
    """
    plain = []
    for term in terms:
        coefficient, factors, inner = term.coefficient, [], list[float]()
        for factor, own in term.shape.split(term.inner):
            values = factor.evaluate(points, own)
            if factor.size and np.ptp(values) < FLAT * np.abs(values).max():
                coefficient *= np.mean(values)
            else:
                factors.append(factor)
                inner += own
        rest = Term.of(Shape(tuple(factors)), term.state).with_values([coefficient, *inner])
        plain.append(term if rest.shape == term.shape else rest)
    return None if plain == terms else plain


def simplify(archive: Archive) -> None:
    """Prune the approximations for as long as they explain the data, whatever the score loses."""
    tried = set[object]()
    for entry in archive.by_plainness()[:PRUNED]:
        while archive.plainness(entry) < archive.plainness(archive.preferred()[0]) + HOPELESS:
            if (key := (entry.frame, entry.model.structure)) in tried:
                break
            tried.add(key)
            fewer = (model for _, model in reductions(archive, entry, curved=True)[:WAYS])
            made = filter(None, (archive.vary(entry, model) for model in fewer))
            fitting = (other for other in made if other.fit.converged and explains(other.fit))
            entry = min(fitting, key=archive.plainness, default=entry)
