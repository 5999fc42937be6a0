"""From settings to finished work: the one path that the CLI and Python share."""

from collections.abc import Sequence
from dataclasses import replace

from dolq_engine.data.dataset import Dataset
from dolq_engine.data.layout import Layout, Mentions
from dolq_engine.errors import InputError
from dolq_engine.loading import LOADING
from dolq_engine.model.statements import mentions
from dolq_engine.petab.experiments import dataset
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.run import batch, engine
from dolq_engine.run.batch import Batch
from dolq_engine.run.engine import Job, Observer
from dolq_engine.run.result import Result
from dolq_engine.run.settings import Settings
from dolq_engine.run.team import complete


def for_task(settings: Settings, fitting: bool, observe: Observer) -> Settings:
    """One config file may serve both tasks: its equations are fitted, and no part of a search."""
    if fitting and not settings.equations:
        raise InputError(
            'There are no equations to fit. Give each as --equation "S\' = -beta*S*I", or all in '
            "--equations FILE or in an [equations] table of dolq.toml."
        )
    if settings.equations and not fitting:
        observe(Notice(text="The search does not use `equations`: they are for `fit`."))
        return settings.model_copy(update={"equations": ()})
    return settings


def load_plugins(settings: Settings, observe: Observer) -> tuple[Settings, Registry]:
    """The completed settings and the registry, with one warning for each broken plugin."""
    registry = Registry(settings.plugin, settings.prefer)
    for failure in registry.broken.values():
        observe(Notice(text=failure, level="warning"))
    return complete(settings, registry), registry


def read_data(settings: Settings, given: Sequence[object] = ()) -> list[Dataset]:
    """The problems in `given`, else in the settings' files or example."""
    sources = given or settings.data
    if settings.problem:
        return [replace(dataset(settings.problem), description=settings.describe)]
    if settings.example is None:
        with LOADING:
            from dolq_engine.data.reading import read  # pandas is slow to import

        lines = settings.equations or settings.extend
        named = Mentions(*mentions(lines)) if lines else None
        return read(sources, settings, settings.describe, named)
    if sources:
        raise InputError("Give data or an example, not both.")
    layout = Layout().model_dump()
    for name, value in settings.model_dump(include=set(layout)).items():
        if value != layout[name]:
            raise InputError(f"The setting {name} is about your own data. Name a file with it.")
    with LOADING:
        from dolq_engine import examples

    example = examples.load(settings.example)
    return [replace(example, description=settings.describe or example.description)]


def plan(
    datasets: Sequence[Dataset], settings: Settings, test: Sequence[object] = (), command: str = ""
) -> list[Job]:
    """A job for each problem and seed."""
    test = test or settings.test
    if test and settings.each:
        raise InputError("Test data belong to one problem. Leave out --each or --test.")
    held_out = None
    if test:
        with LOADING:
            from dolq_engine.data.reading import read_like

        held_out = read_like(test, settings, datasets[0])
    jobs = []
    for data in datasets:
        for seed in range(settings.seed, settings.seed + settings.repeats):
            name = f"{data.name}, seed {seed}" if settings.repeats > 1 else data.name
            own = settings.model_copy(update={"seed": seed, "repeats": 1, "each": False})
            jobs.append(Job(replace(data, name=name), own, held_out, command))
    return jobs


def launch(
    jobs: Sequence[Job], settings: Settings, registry: Registry, observe: Observer
) -> Result | Batch:
    if settings.is_batch:
        return batch.start(jobs, settings, registry, observe)
    if settings.scheduler:
        text = "One problem runs on this machine: the scheduler is for --each and --repeats."
        observe(Notice(text=text, level="warning"))
    return engine.start(jobs[0], registry, observe)
