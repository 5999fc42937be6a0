"""How much of the Sampler's success is the model's? A control, with chance in its place.

python contrib/llm/chance.py [--seeds 3] runs `--proposer llm` without the Scientist, on replies
that are drawn at random from the Sampler's grammar.
"""

import argparse
import json
import random
from collections import Counter

from recall import tally
from rstr.xeger import Xeger
from scripted_runs import discover

from dolq_engine import examples
from dolq_engine.api import Backend, Reply, Request
from dolq_engine.examples.systems import load_suite
from dolq_engine.llm.client import LLM


class Chance(Backend):
    model: str = "chance"

    def complete(self, request: Request) -> Reply:
        draw, ideas = Xeger(random.Random(request.seed)), request.schema["$defs"]["ideas"]
        lists = {key: ideas | part for key, part in request.schema["properties"].items()}
        reply = {
            key: [draw.xeger(part["items"]["pattern"]) for _ in range(part["maxItems"])]
            for key, part in lists.items()
        }
        return Reply(json.dumps(reply))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    for seed in range(parser.parse_args().seeds):
        total: Counter[str] = Counter()
        for system in load_suite("paper"):
            data = examples.load(system.name)
            settings = {"proposer": "llm", "without": "scientist", "llm": {"grammar": "always"}}
            answer = discover(data, settings, LLM(Chance(), 10**6), seed)
            counts = tally(system, data, answer.equations)
            total.update(counts)
            print(seed, system.name, dict(counts), flush=True)
        print(seed, "TOTAL", dict(total), flush=True)


if __name__ == "__main__":
    main()
