"""Can a hostile LLM do harm? It is scripted: this tests the loop, and no real model.

python contrib/llm/sabotage.py [--suite odebench --noise 0.01] runs each system with `library`,
and again beside an LLM that proposes junk and grades every true term bad.
"""

import argparse
import random

from recall import matches
from scripted_runs import is_recovered

from dolq_engine.api import Dataset
from dolq_engine.examples.observing import as_dataset, observe
from dolq_engine.examples.systems import System, load_suite
from dolq_engine.model.reading import parse_equation
from dolq_engine.testing.scripted import Scripted

JUNK = [
    "{x}**3*{y}",
    "sin(a*{x}*{y})",
    "tanh({x} - {y})",
    "{x}/(K + {y}**4)",
    "t*{x}",
    "exp(a*{x}**2)",
    "cos({x} + t)",
    "__import__('os')",
    "sin({x}",
]


def saboteur(system: System, data: Dataset, seed: int) -> Scripted:
    """Proposes wrong terms, and grades the true ones bad and all others good."""
    draw = random.Random(seed)

    def junk() -> str:
        return draw.choice(JUNK).format(x=draw.choice(system.states), y=draw.choice(system.states))

    def grade(state: str, text: str) -> str:
        terms = parse_equation(text, state, data.variables)
        return "bad" if any(matches(term, system) for term in terms) else "good"

    rounds = [{state: [junk() for _ in range(4)] for state in system.states} for _ in range(30)]
    return Scripted(proposals=rounds, grade=grade)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="paper")
    parser.add_argument("--noise", type=float, default=0.0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    outcomes = []
    for system in load_suite(options.suite):
        data = as_dataset(system, *observe(system, options.noise, 0, options.seed), False)
        alone = is_recovered(system, data, None)
        beside = is_recovered(system, data, saboteur(system, data, options.seed))
        outcomes.append((alone, beside))
        print(f"{system.name:30} alone: {alone!s:6} with the saboteur: {beside}", flush=True)
    alone, beside = map(sum, zip(*outcomes, strict=True))
    lost = outcomes.count((True, False))
    print(f"Of {len(outcomes)}: {alone} alone, {beside} with the saboteur; {lost} lost.")


if __name__ == "__main__":
    main()
