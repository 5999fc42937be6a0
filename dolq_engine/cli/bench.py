"""The `bench` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from dolq_engine.cli.options import (
    BUDGETS,
    FITTING,
    LLM,
    PLUGINS,
    RUNNING,
    SEARCH,
    as_settings,
    takes,
)
from dolq_engine.errors import InputError

Suites = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="paper (default), odebench, odebase, textbook, hidden, fields-tune, fields-report "
        "or stress. Repeatable.",
    ),
]
Systems = Annotated[list[str] | None, Option(metavar="NAME", help="Only this system. Repeatable.")]
Noises = Annotated[
    list[float] | None, Option(metavar="SHARE", help="Noise: 0.01 is 1% of a value. Repeatable.")
]
Drops = Annotated[
    list[float] | None, Option(metavar="SHARE", help="Share of the rows lost. Repeatable.")
]
Experiments = Annotated[
    int, Option(min=1, metavar="N", help="How many trajectories of each system the search sees.")
]
Protocol = Annotated[
    bool, Option("--protocol", help="Clean, 1% noise, 5% noise, and 5% with half the rows.")
]
Rescalings = Annotated[
    list[str] | None,
    Option(
        metavar="stretch|shift",
        help="Run again with time x 1,000 or + 1,900, and states in random units. Repeatable.",
    ),
]
Seeds = Annotated[
    list[int] | None, Option(min=0, metavar="N", help="Seed of the data. Default: 0. Repeatable.")
]
Descriptions = Annotated[
    bool, Option("--descriptions", help="Give the search names and a description of each system.")
]
Record = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keep the LLM's prompts and replies here; any it holds come first."),
]
Replay = Annotated[
    Path | None, Option(metavar="DIR", help="Take the LLM's replies from this record alone.")
]
Everything = Annotated[bool, Option("--all", help="List every trial, not only the misses.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="A new file for every outcome, in JSON.")]
Json = Annotated[bool, Option("--json", help="Print the JSON in place of the tables.")]

COMPONENTS = {name: FITTING[name] for name in ("optimizer", "evaluator", "integrator")}


@takes(SEARCH, COMPONENTS, LLM, BUDGETS, PLUGINS, RUNNING)
def bench(
    suite: Suites = None,
    system: Systems = None,
    noise: Noises = None,
    drop: Drops = None,
    experiments: Experiments = 1,
    protocol: Protocol = False,
    rescale: Rescalings = None,
    seed: Seeds = None,
    descriptions: Descriptions = False,
    record: Record = None,
    replay: Replay = None,
    everything: Everything = False,
    out: Out = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Measure how often known equations are recovered.

    An answer is judged on its terms, and on its prediction from a start that the search never saw.
    """
    from functools import partial

    from dolq_engine.bench import campaign, tables
    from dolq_engine.bench.running import run_trial
    from dolq_engine.bench.trials import conditions, plan
    from dolq_engine.cli.output import stderr, stdout
    from dolq_engine.plugin.registry import Registry
    from dolq_engine.run.privacy import public_settings
    from dolq_engine.run.settings import configure
    from dolq_engine.run.team import asks_llm, assemble, complete

    settings = configure(as_settings(flags))
    registry = Registry(settings.plugin, settings.prefer)
    if record and replay:
        raise InputError("Give --record, which goes on from what it holds, or --replay, not both.")
    if replay and not asks_llm(complete(settings, registry), registry):
        settings = settings.model_copy(update={"model": "recorded"})
    settings = complete(settings, registry)
    assemble(settings, registry)  # a bad name stops it here
    if record and not asks_llm(settings, registry):
        raise InputError("--record keeps an LLM's replies. Name one with --backend or --model.")
    chosen = conditions(noise or [], drop or [], protocol, rescale or [], experiments)
    trials = plan(suite or ["paper"], system or [], chosen, seed or [0])
    for path in (replay / trial.file_name for trial in trials if replay):
        if not path.is_file():
            raise InputError(f"There is no record {path}. Give the options that it was made with.")
    records = folder.resolve() if (folder := record or replay) else None
    tasks = [
        partial(run_trial, trial, settings, descriptions, records, bool(replay)) for trial in trials
    ]
    about = public_settings(settings) | {"descriptions": descriptions}
    outcomes = campaign.run(tasks, about, out, stderr(), settings.jobs, settings.scheduler)
    if json:
        print(tables.as_json(outcomes, about), end="")
    else:
        listed = [o for o in outcomes if everything or o.failure or not o.judgement.exact]
        stdout().print(*tables.listing(listed), *tables.summaries(outcomes))
    campaign.require_whole(outcomes, len(tasks))
