"""The time limit and Ctrl-C, which hold inside every integration."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from dolq_engine.arrays import Array
from dolq_engine.errors import OutOfTime
from dolq_engine.simulation.hops import Advance, Hops

PULSE = 2.5  # seconds


class Clock:
    """`interrupted` says whether Ctrl-C has come, even if some library swallowed the exception."""

    def __init__(self, limit: float | None, interrupted: Callable[[], bool] = bool) -> None:
        self._started, self._interrupted = time.monotonic(), interrupted
        self._deadline, self._beat = self._started + (limit or math.inf), self._started
        self.pulse: Callable[[], object] = bool  # called from the checks, every few seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def check(self) -> None:
        if self._interrupted():
            raise KeyboardInterrupt
        if time.monotonic() > self._deadline:
            raise OutOfTime("The time limit passed before any fit was made. Raise --time-limit.")
        if time.monotonic() > self._beat + PULSE:
            self._beat = time.monotonic()
            self.pulse()

    def allow(self, seconds: float) -> None:
        """The work was cut short: from now on only this much more time counts."""
        self._deadline, self._interrupted = time.monotonic() + seconds, bool

    def guarded(self, advance: Advance) -> Advance:
        def guarded(hops: Hops) -> Array:
            self.check()
            try:
                return advance(replace(hops, deadline=self._deadline))
            finally:
                self.check()

        return guarded
