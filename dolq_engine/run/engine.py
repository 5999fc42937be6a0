"""One run, from a data set and settings to a result."""

import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import DolqError, LLMError
from dolq_engine.llm.client import LLM, connect
from dolq_engine.loading import LOADING
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.backend import Backend, Reply, Request
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.events import Event, Leading, Notice, RoundFinished
from dolq_engine.results.folder import REPORT, RESULT, Folder, Manifest
from dolq_engine.run import blas, interrupts
from dolq_engine.run.privacy import public_command, public_settings
from dolq_engine.run.result import LLMUse, Result, RunInfo
from dolq_engine.run.settings import Settings
from dolq_engine.run.team import assemble, complete

Observer = Callable[[Event], None]

LIBRARIES = {name: version(name) for name in ("numpy", "scipy", "sympy")}  # the core's own
CUT_SHORT = ("interrupted", "failed")  # the ways of stopping that no setting asked for


def ignore(event: Event) -> None:
    pass


def versions(registry: Registry) -> dict[str, str]:
    return registry.versions() | LIBRARIES | {"python": platform.python_version()}


@dataclass(frozen=True)
class Job:
    """All that a run needs, on any machine.

    `replies` is the LLM record of an earlier run. If `offline`, no server is asked for more.
    """

    data: Dataset
    settings: Settings
    test: Dataset | None = None
    command: str = ""
    replies: bytes = b""
    offline: bool = False

    def manifest(self, registry: Registry) -> Manifest:
        return Manifest(
            command=public_command(self.command, self.settings),
            versions=versions(registry),
            settings=public_settings(self.settings),
        )


def run(
    dataset: Dataset, settings: Settings, test: Dataset | None = None, observe: Observer = ignore
) -> Result:
    """Search, or fit `settings.equations`. A folder is kept only if `settings.out` names one."""
    registry = Registry(settings.plugin, settings.prefer)
    return start(Job(dataset, complete(settings, registry), test), registry, observe)


def start(job: Job, registry: Registry, observe: Observer) -> Result:
    if job.settings.out is None:
        return play(job, registry, None, observe)
    folder = Folder(job.settings.out)
    folder.create(job.manifest(registry), job.data, job.test, job.replies)
    try:
        result = play_in(folder, job, registry, observe)
    except DolqError, MemoryError:
        folder.discard_if_idle()
        raise
    write_report(folder, result, observe)
    return result


def play_in(folder: Folder, job: Job, registry: Registry, observe: Observer = ignore) -> Result:
    """Play the run from its start, with the replies that `folder` holds, and keep it there."""

    def note(event: Event) -> None:
        if not isinstance(event, Leading):
            folder.journal.add(event)
        observe(event)

    with folder.locked():
        result = play(job, registry, folder.record, note)
        if folder.has(RESULT) and result.answer.stopped in CUT_SHORT:
            earlier = Result.load(folder.path)
            if earlier.answer.rounds > result.answer.rounds:
                raise DolqError(
                    f"{result.answer.failure or 'Stopped.'} The result in {folder.path} had got "
                    "further, and is kept."
                )
        folder.store(result.to_json())
    return result


def write_report(folder: Folder, result: Result, observe: Observer) -> None:
    def render() -> str:
        with LOADING:
            from dolq_engine.report import page

        return page.render(result)

    try_report(folder, render, observe)


def try_report(folder: Folder, render: Callable[[], str], observe: Observer) -> None:
    """The result is stored by now, and is still to be shown if its report comes to nothing."""
    try:
        interrupts.optional(lambda: folder.write({REPORT: render()}))
    except MemoryError:
        observe(Notice(text="There is too little memory to write the report.", level="warning"))


def play(job: Job, registry: Registry, record: Path | None, observe: Observer) -> Result:
    # The search is slow to import, and `show` and a batch's parent never need it.
    with LOADING:
        from dolq_engine.search.clock import Clock
        from dolq_engine.search.consulting import discover
        from dolq_engine.search.extending import extend
        from dolq_engine.search.given import fit_given
        from dolq_engine.search.session import Session

    started = time.monotonic()
    settings = job.settings
    rounds: list[RoundFinished] = []

    def emit(event: Event) -> None:
        if isinstance(event, RoundFinished):
            rounds.append(event)
        observe(event)
        registry.emit(event)

    with registry.blaming(), blas.one_thread():
        team = assemble(settings, registry)
        llm = open_llm(job, registry, record, emit) if team.uses_llm else None
        rng = np.random.default_rng(settings.seed)
        context = Context(job.data, team.integrator, settings.knowledge, llm, emit, rng)
        session = Session(settings, team, context, Clock(settings.time_limit, interrupts.received))
        if settings.problem:
            with LOADING:
                from dolq_engine.petab.answering import fit_problem
                from dolq_engine.run.descents import Workers

            with Workers(settings, session.clock) as workers:
                answer = fit_problem(settings.problem, session, workers.delegate)
                interrupts.hold()  # ending the workers takes a moment
        elif settings.equations:
            answer = fit_given(settings.equations, session, job.test)
        elif settings.extend:
            answer = extend(settings.extend, session, job.test)
        else:
            answer = discover(session, job.test)
        interrupts.hold()
    about = job.manifest(registry).model_dump(include={"settings", "versions", "command"})
    seconds = time.monotonic() - started
    return Result(answer, job.data, RunInfo(**about, seconds=seconds, llm=_use(llm), rounds=rounds))


def open_llm(job: Job, registry: Registry, record: Path | None, emit: Observer) -> LLM:
    def make_backend(name: str, **overrides: Any) -> Backend:
        return registry.create(Backend, name, job.settings.options.get(name, {}) | overrides)

    if job.offline:
        return LLM(_NoServer(), job.settings.max_tokens, record, emit)
    return connect(job.settings, make_backend, record, emit, defaults=registry.defaults)


class _NoServer(Backend):
    def complete(self, request: Request) -> Reply:
        raise LLMError("The record holds no more replies, and a replay asks no server.")


def _use(llm: LLM | None) -> LLMUse:
    if llm is None:
        return LLMUse()
    return LLMUse(
        calls=llm.usage.calls,
        input_tokens=llm.usage.input_tokens,
        output_tokens=llm.usage.output_tokens,
        models=llm.models,
    )
