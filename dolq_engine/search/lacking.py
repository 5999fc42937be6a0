"""Whether one plain term more would make the user's model fit clearly better: Rao's score test."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from dolq_engine.inference.objective import Fit
from dolq_engine.inference.parameters import Parameters
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.model.constants import Constant
from dolq_engine.model.knowledge import Knowledge
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.terms import Term
from dolq_engine.scoring.adequacy import is_precise, share

# Beyond the logarithm of the number of terms that were tried, one must gain this many nats.
CLEARLY = 4.6
# Products of two variables are tried up to this many variables, and anything up to this much work.
FEW_VARIABLES, MOST_ENTRIES = 6, 1e7
# A term is one that the model has already if it adds less than this share of its effect.
NEW = 1e-3


def lacking(fit: Fit, knowledge: Knowledge) -> tuple[Term, float] | None:
    """The best such term, and about how many nats it gains."""
    variables = (*fit.model.states, *sorted(fit.model.variables & set(fit.record.data.input_names)))
    terms = [x for x in _plain_terms(fit, variables) if not knowledge.objection(x, variables)]
    if is_precise(fit) or not 0 < len(terms) * fit.path.size < MOST_ENTRIES:
        return None
    zero = (replace(term, constants=(Constant(0.0),)) for term in terms)
    probe = fit.model.frozen().with_terms(zero)
    parameters = Parameters(probe)
    try:
        problem = fit.tangent.rate_problem(probe, parameters, fit.residuals)
        effects = np.nan_to_num(problem.jacobian(parameters.start), posinf=0, neginf=0)
    except np.linalg.LinAlgError:
        return None
    both = np.column_stack([effects, fit.residuals])
    basis = Uncertainty(fit, len(fit.residuals)).basis
    both -= basis @ (basis.T @ both)
    sizes = np.linalg.norm(both, axis=0)
    new = sizes[:-1] > NEW * np.linalg.norm(effects, axis=0)
    explained = np.where(new, both[:, -1] @ both[:, :-1] / sizes[:-1] / sizes[-1], 0) ** 2
    best = int(np.argmax(explained))
    freedom = np.sum(fit.record.side == 0) * share(fit) - fit.spent - 1
    gain = float(-max(freedom, 0) / 2 * np.log1p(1e-12 - explained[best]))
    [term] = probe.terms_of(probe.processes[len(fit.model.processes) + best])
    return (term, gain) if gain > CLEARLY + np.log(len(terms)) else None


def _plain_terms(fit: Fit, variables: tuple[str, ...]) -> Iterator[Term]:
    """Polynomials up to the second degree, and a change in a state's own order."""
    pairs = combinations_with_replacement(variables, 2) if len(variables) <= FEW_VARIABLES else ()
    texts = ["1", *variables, *("*".join(pair) for pair in pairs)]
    for state in fit.model.states:
        if state not in fit.model.velocities.values():
            own = [f"{state}**3", f"{state}*log({state})"][: 1 + (fit.points[state].min() > 0)]
            for text in (*texts, *own):
                yield from parse_terms(text, state, variables)
