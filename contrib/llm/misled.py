"""Does a wrong description do harm? Each system is described as some `textbook` system it is not.

    python contrib/llm/misled.py SUITE EXPERIMENTS SEED BASE_URL MODEL OUT.json

The data have 1% noise and plain names. Compare with `dolq-engine bench` on the same seed.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from dolq_engine.bench import campaign, tables
from dolq_engine.bench.running import run_trial
from dolq_engine.bench.trials import Condition, plan
from dolq_engine.cli.output import stderr, stdout
from dolq_engine.data.dataset import Variable
from dolq_engine.examples.systems import load_suite
from dolq_engine.run.settings import configure

JOBS = 16  # so that a relay gets its prompts in batches


def main(suite, experiments, seed, base_url, model, out):
    llm = {"backend": "openai", "base_url": base_url, "model": model, "openai": {"timeout": 86400}}
    condition, tasks = Condition(noise=0.01, experiments=int(experiments)), []
    for k, trial in enumerate(plan([suite], [], [condition], [int(seed)])):
        others = [x for x in load_suite("textbook") if x.name != trial.system.name]
        alike = [x for x in others if len(x.rhs) == len(trial.system.rhs)] or others
        wrong = {"description": alike[k % len(alike)].description, "time_unit": ""}
        wrong["variables"] = tuple(map(Variable, trial.system.states))
        misled = replace(trial, system=trial.system.model_copy(update=wrong))
        tasks.append(partial(run_trial, misled, configure(llm), True))
    stdout().print(*tables.summaries(campaign.run(tasks, {}, Path(out), stderr(), JOBS)))


if __name__ == "__main__":
    main(*sys.argv[1:])
