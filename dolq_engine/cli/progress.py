"""Progress: the best equations so far, live on a terminal and as plain lines anywhere else."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner

from dolq_engine.cli.output import safe, say, stderr
from dolq_engine.data.dataset import Dataset
from dolq_engine.plugin.roles.events import Event, Leading, Notice, RoundFinished
from dolq_engine.report.notation import Notation
from dolq_engine.report.terminal import show_data
from dolq_engine.report.wording import count
from dolq_engine.run.batch import ProblemFinished

SILENCE = 4.0  # seconds


class Progress:
    def __init__(self) -> None:
        self._console = stderr()
        self._live = Live(console=self._console, transient=True, redirect_stdout=False)
        self._notation: Notation | None = None
        self._shown: list[str] = []
        self._spoke = 0.0

    def introduce(self, data: Dataset) -> None:
        show_data(data, self._console)
        self._notation = Notation(data)

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._console.is_interactive:
            self._live.update(Spinner("dots", "Working. Ctrl-C keeps the best so far."))
            with self._live:
                yield
        else:
            with self._ticking():
                yield

    @contextmanager
    def _ticking(self) -> Iterator[None]:
        """A line whenever there has been none for a while, as when an LLM is slow to reply."""
        began, done = time.monotonic(), threading.Event()

        def tick() -> None:
            while not done.wait(SILENCE / 4):
                if time.monotonic() > max(self._spoke, began) + SILENCE:
                    self._show(f"Working, {time.monotonic() - began:.0f} s", [])

        (ticker := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            ticker.join()

    def __call__(self, event: Event) -> None:
        match event:
            case Notice(level="warning"):
                say(f"Warning: {event.text}", "yellow", self._console)
            case Notice():
                say(event.text, "", self._console)
            case ProblemFinished():
                self._show(f"{event.done} of {event.total}: {event.name}: {event.outcome}", [])
            case Leading() if self._notation:
                self._show(f"Working, {event.seconds:.0f} s", self._notation.lines(event.equations))
            case RoundFinished() if self._notation:
                pool = count(event.terms_in_pool, "term")
                tokens = f", {event.tokens:,} tokens" if event.tokens else ""
                self._show(
                    f"Round {event.round}: score {event.score:.1f}, {pool} in the pool{tokens}, "
                    f"{event.seconds:.1f} s",
                    self._notation.lines(event.equations),
                )

    def _show(self, status: str, equations: list[str]) -> None:
        lines = [safe(f"  {line}", "cyan") for line in equations]
        if self._live.is_started:
            self._live.update(Group(Spinner("dots", safe(status)), *lines))
            return
        say(status, "", self._console)
        for line in lines if equations != self._shown else ():
            self._console.print(line, soft_wrap=True)
        self._shown, self._spoke = equations or self._shown, time.monotonic()
