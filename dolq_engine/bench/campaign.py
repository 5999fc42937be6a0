"""Many trials on an executor. Ctrl-C or a failing LLM loses none of those that are done."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.console import Console

from dolq_engine.bench.outcomes import Outcome
from dolq_engine.bench.tables import as_json
from dolq_engine.cores import cores
from dolq_engine.errors import DolqError, InputError
from dolq_engine.run import interrupts
from dolq_engine.run.executors import executor


def run(
    tasks: Sequence[Callable[[], Outcome]],
    settings: Mapping[str, Any],
    out: Path | None,
    progress: Console,
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> list[Outcome]:
    """The outcomes in the order of the `tasks`. They and the `settings` are saved at `out`."""
    done: dict[int, Outcome] = {}
    if out:
        _claim(out)
    try:
        workers = min(jobs or cores(), len(tasks))
        with suppress(KeyboardInterrupt), executor(workers, scheduler, progress.print) as pool:
            waiting = {pool.submit(task): position for position, task in enumerate(tasks)}
            for future in as_completed(waiting):
                outcome = done[waiting[future]] = future.result()
                progress.print(f"{len(done)}/{len(tasks)} {_line(outcome)}", soft_wrap=True)
    finally:
        interrupts.hold()
        outcomes = [done[position] for position in sorted(done)]
        if out and outcomes:
            out.write_text(as_json(outcomes, settings), encoding="utf-8")
        elif out:
            out.unlink()
    return outcomes


def require_whole(outcomes: Sequence[Outcome], planned: int) -> None:
    if len(outcomes) < planned:
        raise DolqError(f"Stopped after {len(outcomes)} of {planned} trials.")
    if failures := [outcome for outcome in outcomes if outcome.failure]:
        first = failures[0]
        raise DolqError(
            f"{len(failures)} of {planned} trials failed, such as {first.system}: {first.failure}"
        )


def _claim(out: Path) -> None:
    """Find out before the work, not after it, that the file cannot be written."""
    try:
        out.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot create {out}: {error.strerror}. Give --out a new file.") from None


def _line(outcome: Outcome) -> str:
    word = "failed" if outcome.failure else "exact" if outcome.judgement.exact else "missed"
    trial = f"{outcome.system} ({outcome.condition}, seed {outcome.seed})"
    return f"{outcome.method} on {trial}: {word}, {outcome.seconds:.1f} s"
