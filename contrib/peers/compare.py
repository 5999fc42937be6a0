"""Run the engine and its peers on the same data, with the same judge, on one core."""

import argparse
import sys
import warnings
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from dolq_engine.bench import campaign, tables
from dolq_engine.bench.outcomes import Outcome, attempt, judged
from dolq_engine.bench.trials import PROTOCOL, Trial, plan
from dolq_engine.cli.output import stderr, stdout
from dolq_engine.errors import DolqError

ENGINE = "dolq-engine"
PEERS = {
    "sindy": ("sindy", "plain"),
    "weak-sindy": ("sindy", "weak"),
    "operon": ("operon", "search"),
}


def run(method: str, trial: Trial) -> Outcome:
    """Imports, making the data and judging the answer are outside the timing."""
    if method == ENGINE:
        from dolq_engine.bench.running import run_trial
        from dolq_engine.run.settings import Settings

        return run_trial(trial, Settings())
    module, function = PEERS[method]
    find, data = getattr(import_module(module), function), trial.data()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        outcome, equations = attempt(trial, method, data, find)
    return judged(outcome, trial, data, equations) if equations else outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", nargs="+", choices=[ENGINE, *PEERS], default=[ENGINE, *PEERS])
    parser.add_argument("--condition", nargs="+", choices=PROTOCOL, default=list(PROTOCOL))
    parser.add_argument("--suite", nargs="+", default=["odebench"])
    parser.add_argument("--system", nargs="+", default=[])
    parser.add_argument("--experiments", type=int, default=1)
    parser.add_argument("--seed", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, help="a new file for every outcome, in JSON")
    asked = parser.parse_args()

    count = {"experiments": max(asked.experiments, 1)}
    chosen = [PROTOCOL[name].model_copy(update=count) for name in asked.condition]
    trials = plan(asked.suite, asked.system, chosen, asked.seed)
    # The methods take turns, so that a change in the machine's load falls on all of them.
    tasks = [partial(run, method, trial) for trial in trials for method in asked.method]
    versions = {name: version(name) for name in ("pysindy", "pyoperon")}
    outcomes = campaign.run(tasks, versions, asked.out, stderr())
    stdout().print(*tables.summaries(outcomes))
    campaign.require_whole(outcomes, len(tasks))


if __name__ == "__main__":
    try:
        main()
    except DolqError as error:
        sys.exit(f"Error: {error}")
