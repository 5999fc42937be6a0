"""The descents of a PEtab problem in processes, since they are too much Python for threads."""

import multiprocessing
import pickle
from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.cores import cores
from dolq_engine.petab.likelihood import Likelihood, Point
from dolq_engine.petab.multistart import AHEAD, descend
from dolq_engine.plugin.registry import Registry
from dolq_engine.run.executors import processes
from dolq_engine.run.settings import Settings
from dolq_engine.run.team import assemble
from dolq_engine.search.clock import Clock

# Workers take seconds to start, so a fit gets them once it has lasted so many.
WARM_UP = 2.0
POLL = 0.1  # seconds


class Workers(ExitStack):
    """They end with the block."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        super().__init__()
        self._settings, self._clock = pickle.dumps(settings), clock
        is_daemon = multiprocessing.current_process().daemon  # which may have no children
        self._count = 1 if is_daemon else min(settings.jobs or AHEAD, cores(), AHEAD)

    def delegate(self, start: Array, best: float, own: Iterator[Point]) -> Iterator[Point]:
        """The end of a worker's descent. If that cannot be had, this process does its `own`."""
        if self._count < 2 or self._clock.seconds < WARM_UP:
            return own
        try:
            return self._end(self._pool.submit(_descend, self._settings, start, best), own)
        except BrokenExecutor, OSError, NotImplementedError:
            self._count = 1
            return own

    @cached_property
    def _pool(self) -> Executor:
        return self.enter_context(processes(self._count))

    def _end(self, future: Future[Point], own: Iterator[Point]) -> Iterator[Point]:
        self._clock.check()
        while not wait([future], POLL).done:
            self._clock.check()
        yield from own if future.exception() else [future.result()]


def _descend(settings: bytes, start: Array, best: float) -> Point:
    with np.errstate(all="ignore"):
        [end] = deque(descend(_likelihood(settings), start, best), maxlen=1)
    return replace(end, solution=None)


@cache
def _likelihood(pickled: bytes) -> Likelihood:
    settings = pickle.loads(pickled)
    team = assemble(settings, Registry(settings.plugin, settings.prefer))
    return Likelihood(settings.problem, team.integrator)
