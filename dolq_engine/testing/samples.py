"""A small run in progress, for components to be tried on."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.linalg import expm

from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.model.constants import Constant
from dolq_engine.model.model import Model
from dolq_engine.model.reading import parse_system
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.feedback import Feedback, Regression, Scored
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.testing.scripted import Scripted

TRUTH = {"x": "v", "v": "-2.0*x - 0.3*v + 0.5*force"}
# The same, for x, v and the steady force.
MATRIX = np.array([[0, 1, 0], [-2.0, -0.3, 0.5], [0, 0, 0]])
GUESS = {"x": "v", "v": "-2.0*x - 0.3*v + 0.01*sin(1.7*t) + 0.02*x/(3.5 + v**2)"}


def candidate(equations: Mapping[str, str], inputs: Collection[str] = ()) -> Model:
    """A fitted candidate, written as each state's rate: `candidate({"x": "-0.5*x"})`."""
    read = parse_system(equations, inputs)
    freed = (
        replace(term, constants=tuple(Constant(c.value) for c in term.constants))
        for term in read.terms
    )
    return Model.of(read.states, freed)


def sample_context(best: Model | None = None) -> Context:
    """A spring with states `x` and `v` and the input `force`, and a scripted LLM.

    There are two experiments, one with gaps. With a `best` candidate, a round has been played.
    """
    truth, times = candidate(TRUTH, ["force"]), np.linspace(0, 8, 41)
    experiments = []
    for start, force in [([1.0, 0.0], 0.0), ([-0.5, 1.0], 2.0)]:
        forces = np.full(len(times), force)
        states = expm(np.multiply.outer(times, MATRIX))[:, :2] @ [*start, force]
        experiments.append(Experiment(f"{force:g} N", times, states, forces[:, None]))
    data = Dataset(
        Variable("t", "time", "s"),
        (Variable("x", "x", "m", "position"), Variable("v", "v", "m/s", "velocity")),
        (Variable("force", "force", "N", "steady load"),),
        tuple(experiments),
        description="A mass hangs on a spring.",
    )
    points = data.columns()
    experiments[1].states[5:8, 0] = np.nan
    feedback = Feedback(points=points)
    if best:
        with np.errstate(all="ignore"):
            left = zip(truth.states, truth.rates(points), best.rates(points), strict=True)
        unexplained = {state: np.nan_to_num(rate - part) for state, rate, part in left}
        errors, impacts = {"x": 0.1, "v": 0.1}, {term.id: 2.0 for term in best.terms}
        residuals, at = dict.fromkeys(errors, np.sin(times) / 10), dict.fromkeys(errors, times)
        scored = Scored(best, 0.0, errors, impacts, residuals, at)
        rivals = (Scored(truth, 1.0, errors),)
        feedback = Feedback(
            2, scored, scored, rivals=rivals, points=points, unexplained=unexplained
        )
    llm = Scripted(proposals=[{"x": ["v"], "v": ["x", "sin(a*x)"]}]).llm()

    def regression(state: str, around: bool) -> Regression:
        rate, count = truth.rates(points)[truth.states.index(state)], len(points["t"])
        return Regression(state, points, np.eye(count), rate, count, 1e-6, 1.0, count - 2, False)

    return Context(data, _integrator(), llm=llm, feedback=feedback, regression=regression)


@cache
def _integrator() -> Integrator:
    registry = Registry()
    return registry.create(Integrator, registry.defaults.integrator, {})
