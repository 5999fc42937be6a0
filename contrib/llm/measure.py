"""A real small model on the paper's eight systems, with descriptions, at an equal budget.

python contrib/llm/measure.py FOLDER [--size 1.7B] [--max-tokens 10000] [--setup llm ...]

Replies are kept in FOLDER and replayed, so a later call with a larger budget goes on from them.
"""

import argparse
import json
import signal
from collections import Counter
from pathlib import Path

from dolq_plugins.sampler import replies, schemas
from local_ollama import serve
from recall import tally

from dolq_engine import examples
from dolq_engine.api import Context
from dolq_engine.examples.systems import System, load_suite
from dolq_engine.llm.text import json_object
from dolq_engine.plugin.registry import Registry
from dolq_engine.run import engine
from dolq_engine.run.settings import configure
from dolq_engine.run.team import complete

SETUPS = {
    "llm": {"proposer": "llm"},
    "paper": {"preset": "paper"},
    "library+llm": {},
    "llm-scientist": {"proposer": "llm", "without": "scientist"},
    "library+llm-scientist": {"without": "scientist"},
}


def measure(system: System, settings: dict[str, object], record: Path) -> Counter[str]:
    data = examples.load(system.name)
    job = engine.Job(data, complete(configure(settings), Registry()))
    result = engine.play(job, Registry(), record, engine.ignore)
    answer, use = result.answer, result.run.llm
    if answer.stopped in engine.CUT_SHORT:
        raise SystemExit(answer.failure or answer.stopped)
    counts = tally(system, data, answer.equations)
    counts["tokens"] = use.input_tokens + use.output_tokens
    for exchange in map(json.loads, record.read_text().splitlines()):
        counts["mechanism_replies"] += exchange["request"]["schema"]["required"] == ["mechanisms"]
        # A second-order attempt has more states than the data, and is left out of this count.
        if exchange["request"]["schema"]["required"] == [schemas.BLOCKS, *data.state_names]:
            reply = json_object(exchange["reply"]["text"], salvage=True)
            reading = replies.read(reply, Context(data, None))
            counts.update(replies=1, usable=int(bool(reading.named)))
            counts["in_equations"] += reading.has_equations
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=["135M", "1.7B"], default="1.7B")
    parser.add_argument("--max-tokens", type=int, default=10_000)
    parser.add_argument("--setup", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--system", nargs="+", choices=examples.EXAMPLES, default=examples.EXAMPLES)
    options = parser.parse_args()
    # A server for each role, so that neither evicts the other's prompt from the cache.
    with (
        serve(options.folder, options.size) as (host, model),
        serve(options.folder, options.size) as (second_host, _),
    ):
        llm = {"backend": "ollama", "model": model, "max_tokens": options.max_tokens}
        llm |= {"base_url": host, "evaluator_llm": {"base_url": second_host}}
        llm |= {"ollama": {"timeout": 3600, "context": 4096}}
        for setup in options.setup:
            total: Counter[str] = Counter()
            for system in (s for s in load_suite("paper") if s.name in options.system):
                record = options.folder / "records" / model / setup / f"{system.name}.jsonl"
                counts = measure(system, llm | SETUPS[setup], record)
                total.update(counts)
                print(model, setup, system.name, dict(counts), flush=True)
            print(model, setup, "TOTAL", dict(total), flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers stop too
    main()
