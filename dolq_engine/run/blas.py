"""One BLAS thread while any run lasts.

The matrices are small: more threads only wait for each other, and alter the last digits.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Thread

from threadpoolctl import ThreadpoolController

from dolq_engine.loading import LOADING

_shared = ExitStack()
_runs = 0


@contextmanager
def one_thread() -> Iterator[None]:
    """OpenBLAS has one limit for the process, which the first run sets and the last lifts.

    MKL and OpenMP have one for each thread, so each run also sets its own.
    """
    global _runs
    with LOADING:
        libraries = _libraries(len(sys.modules))
        if not _runs:
            _apart(lambda: _shared.enter_context(libraries.limit(limits=1)))
        _runs += 1
    try:
        with libraries.limit(limits=1):
            yield
    finally:
        with LOADING:
            _runs -= 1
            if not _runs:
                _apart(_shared.close)


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """They are slow to find, and more come only with an import."""
    return ThreadpoolController()


def _apart(change: Callable[[], object]) -> None:
    """threadpoolctl lets no other thread lift a limit while the one that set it lives."""
    thread = Thread(target=change)
    thread.start()
    thread.join()
