"""Many problems at once, from `each` or `repeats`. Each has a run folder inside the batch's."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from dolq_engine.cores import cores
from dolq_engine.errors import OUT_OF_MEMORY, DolqError, LLMError
from dolq_engine.loading import LOADING
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.events import Event, Notice
from dolq_engine.results.folder import FORMAT, RESULT, Folder
from dolq_engine.run import engine, interrupts
from dolq_engine.run.engine import Job, Observer
from dolq_engine.run.executors import executor
from dolq_engine.run.result import Result
from dolq_engine.run.settings import Settings
from dolq_engine.run.team import assemble


class ProblemFinished(Event):
    """`outcome` is the verdict, or why there is none."""

    name: str
    outcome: str
    done: int
    total: int


@dataclass
class Batch:
    """The problems' `names` in order, and by position their results or why they have none."""

    names: list[str]
    solved: dict[int, Result] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    @property
    def results(self) -> list[Result]:
        return [self.solved[at] for at in sorted(self.solved)]

    @property
    def unfinished(self) -> dict[str, str]:
        reasons = {at: "Not finished." for at in range(len(self.names)) if at not in self.solved}
        return {self.names[at]: why for at, why in sorted((reasons | self.failures).items())}

    def to_json(self) -> str:
        results = {result.data.name: json.loads(result.to_json()) for result in self.results}
        whole = {"format": FORMAT, "results": results, "unfinished": self.unfinished}
        return json.dumps(whole, indent=1)


def load(folder: Folder) -> Batch:
    """A stored batch, as far as it got."""
    parts = folder.parts()
    solved = {at: Result.load(part.path) for at, part in enumerate(parts) if part.has(RESULT)}
    names = [solved[at].data.name if at in solved else p.path.name for at, p in enumerate(parts)]
    failures = {at: why for at, result in solved.items() if (why := result.answer.failure)}
    return Batch(names, solved, failures)


def start(jobs: Sequence[Job], settings: Settings, registry: Registry, observe: Observer) -> Batch:
    folder = Folder(settings.out) if settings.out else None
    if folder:
        folder.require_empty()
    check(jobs[0], registry, observe)
    with pool_for(jobs, observe) as pool:
        if folder:
            _create(folder, jobs, settings, registry)
        return play(pool, folder, jobs, Batch([job.data.name for job in jobs]), observe)


def pool_for(jobs: Sequence[Job], observe: Observer) -> AbstractContextManager[Executor]:
    settings = jobs[0].settings
    workers = min(settings.jobs or cores(), len(jobs))
    return executor(
        workers, settings.scheduler, lambda text: observe(Notice(text=text, level="warning"))
    )


def check(job: Job, registry: Registry, observe: Observer) -> None:
    """Meet once what would fail every problem. A cluster's workers look for their own LLM."""
    with registry.blaming():
        if assemble(job.settings, registry).uses_llm and not job.settings.scheduler:
            engine.open_llm(job, registry, None, observe)


def _create(folder: Folder, jobs: Sequence[Job], settings: Settings, registry: Registry) -> None:
    width = len(str(len(jobs)))
    names = [f"{at + 1:0{width}}-{slug(job.data.name)}" for at, job in enumerate(jobs)]
    whole = Job(jobs[0].data, settings, command=jobs[0].command).manifest(registry)
    with folder.drafting() as draft:
        draft.create(whole.model_copy(update={"parts": names}))
        for part, job in zip(draft.parts(), jobs, strict=True):
            part.create(job.manifest(registry), job.data, job.test, job.replies)


def slug(name: str) -> str:
    """`name`, fit for a folder on any system."""
    return "-".join(re.findall(r"[A-Za-z0-9]+", name))[-40:].strip("-") or "data"


def play(
    pool: Executor, folder: Folder | None, jobs: Sequence[Job], batch: Batch, observe: Observer
) -> Batch:
    """Solve what `batch` lacks. One problem's failure, or Ctrl-C, loses none of the others."""
    parts: Sequence[Folder | None] = folder.parts() if folder else [None] * len(jobs)
    with folder.locked() if folder else nullcontext():
        waiting = {
            pool.submit(_solve, job, None if job.settings.scheduler else parts[at]): at
            for at, job in enumerate(jobs)
            if at not in batch.solved
        }
        with suppress(KeyboardInterrupt):
            for done, future in enumerate(as_completed(waiting), len(batch.solved) + 1):
                at = waiting[future]
                _collect(future, at, batch, parts[at])
                outcome = batch.failures.get(at) or batch.solved[at].answer.verdict
                name = batch.names[at]
                observe(ProblemFinished(name=name, outcome=outcome, done=done, total=len(jobs)))
                if future.cancelled() or isinstance(future.exception(), LLMError):
                    break  # the rest would fail alike
        interrupts.hold()
        if not batch.solved:
            raise DolqError(next(iter(batch.failures.values()), "Stopped before any result."))
        if folder:
            folder.store(batch.to_json())
            write_report(folder, batch, observe)
    return batch


def write_report(folder: Folder, batch: Batch, observe: Observer) -> None:
    def render() -> str:
        with LOADING:
            from dolq_engine.report import page

        return page.render_summary(batch.results)

    engine.try_report(folder, render, observe)


def _solve(job: Job, folder: Folder | None) -> tuple[Result, bytes | None]:
    """On a worker. Without a folder to write to, it sends the LLM record back too."""
    registry = Registry(job.settings.plugin, job.settings.prefer)
    if folder:
        return engine.play_in(folder, job, registry), None
    with TemporaryDirectory() as scratch:
        record = Path(scratch, "record")
        record.write_bytes(job.replies)
        return engine.play(job, registry, record, engine.ignore), record.read_bytes()


def _collect(
    future: Future[tuple[Result, bytes | None]], at: int, batch: Batch, part: Folder | None
) -> None:
    if error := DolqError("The cluster was lost.") if future.cancelled() else future.exception():
        batch.failures[at] = _reason(error)
        return
    result, replies = future.result()
    batch.solved[at] = result
    if result.answer.failure:
        batch.failures[at] = result.answer.failure
    if part and replies is not None:
        with part.locked():
            if replies:
                part.write({part.record.name: replies})
            part.store(result.to_json())


def _reason(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    return str(error) if isinstance(error, DolqError) else f"{type(error).__name__}: {error}"
