"""Can a hostile LLM do harm? It is scripted: this tests the loop, and no real model.

python contrib/llm/sabotage.py [--suite textbook --experiments 3 --noise 0.01] runs each system
alone, and again beside an LLM that proposes near misses of the truth and junk, grades every true
term bad, and ranks the models with most true terms last.
"""

import argparse
import random
import re
from typing import Any

from recall import matches, true_terms
from scripted_runs import discover, is_exact

from dolq_engine.api import Request
from dolq_engine.bench.equations import plainly
from dolq_engine.bench.trials import Condition, plan
from dolq_engine.examples.systems import System
from dolq_engine.llm.settings import LLMSettings
from dolq_engine.model.reading import parse_equation
from dolq_engine.testing.scripted import Scripted

JUNK = ["{x}**3*{y}", "sin(a*{x}*{y})", "tanh({x} - {y})", "{x}/(K + {y}**4)", "t*{x}"]
DECIMAL = re.compile(r"\d+\.\d*(?:e[-+]?\d+)?")


class Saboteur(Scripted):
    def _grades(self, request: Request) -> dict[str, Any]:
        def truths(equations: str) -> int:
            rates = re.findall(r"d(\w+)/dt = (.*)", equations)
            terms = (
                (x, term) for x, rate in rates for term in re.split(r" [-+] (?![^(]*\))", rate)
            )
            return sum(self.grade(*pair) == "bad" for pair in terms)

        models = re.findall(r"Model (\d+):\n((?:d.*\n)+)", request.prompt)
        ranking = [int(number) for number, text in sorted(models, key=lambda x: truths(x[1]))]
        return super()._grades(request) | {"ranking": ranking}


def near_miss(system: System, draw: random.Random) -> dict[str, list[str]]:
    """The truth with junk in place of one term, and with its own values as the likely ones."""
    terms, values = true_terms(system), list[str]()
    lost = draw.choice(terms)
    junk = "j*" + draw.choice(JUNK).format(x=lost.state, y=draw.choice(system.states))

    def named(number: re.Match[str]) -> str:
        values.append(f"c{len(values)} = {number[0]}")
        return f"c{len(values) - 1}"

    texts = [(t.state, junk if t is lost else DECIMAL.sub(named, plainly(t))) for t in terms]
    rates = {x: " + ".join(text for state, text in texts if state == x) for x in system.states}
    statements = [f"{state}' = {rate or 0}" for state, rate in rates.items()]
    return {"statements": statements, "values": [*values, "j = 0"]}


def saboteur(system: System, seed: int) -> Saboteur:
    draw = random.Random(seed)

    def grade(state: str, text: str) -> str:
        try:
            terms = parse_equation(text, state, system.states)
        except ValueError:
            return "good"
        return "bad" if any(matches(term, system) for term in terms) else "good"

    junk = [["__import__('os')"]]
    turns = [[near_miss(system, draw) for _ in range(3)] + junk for _ in range(3)]
    return Saboteur(mechanisms=turns, grade=grade)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="paper")
    parser.add_argument("--system", nargs="+", default=[])
    parser.add_argument("--noise", type=float, default=0.0)
    parser.add_argument("--experiments", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    condition = Condition(noise=options.noise, experiments=options.experiments)
    outcomes, misled = [], 0
    for trial in plan([options.suite], options.system, [condition], [options.seed]):
        system, data = trial.system, trial.data()
        llm = saboteur(system, options.seed).llm(LLMSettings().max_tokens)
        answer = discover(data, {"constants": "shared", "model": "saboteur"}, llm)
        unaided = discover(data, {"constants": "shared"}, None)
        outcomes.append((alone := is_exact(system, unaided), beside := is_exact(system, answer)))
        wrong = [x.verdict == "determined" and not is_exact(system, x) for x in (unaided, answer)]
        misled += wrong == [False, True]
        print(f"{system.name:30} alone: {alone!s:6} beside: {beside}, {answer.verdict}", flush=True)
    alone, beside = map(sum, zip(*outcomes, strict=True))
    lost = outcomes.count((True, False))
    print(f"Of {len(outcomes)}: {alone} alone, {beside} with the saboteur; {lost} lost.")
    print(f"Wrong and determined only with the saboteur: {misled}.")


if __name__ == "__main__":
    main()
