"""Where work is done apart: on this machine's cores or on a Dask cluster."""

import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing import resource_tracker

from dolq_engine.errors import DolqError, InputError
from dolq_engine.loading import LOADING

CONNECT_SECONDS = 10
# Set before a worker imports NumPy, so that it never starts a thread for every core.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], "1"
)
SAFE_PATH = {"PYTHONSAFEPATH": "1"}


def executor(
    jobs: int, scheduler: str | None, warn: Callable[[str], None]
) -> AbstractContextManager[Executor]:
    """`jobs` processes, or the workers of a Dask `scheduler`.

    Work that is unfinished when the block ends is dropped.
    """
    return _cluster(scheduler, warn) if scheduler else processes(jobs)


@contextmanager
def processes(jobs: int) -> Iterator[Executor]:
    # Loky takes a large problem for a leak. It renews that worker, which loses nothing.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    with ExitStack() as stack:
        with LOADING, _safe_path():
            # Unlike the standard pool, loky's does not run the user's script again in each worker.
            from loky import ProcessPoolExecutor

            pool = ProcessPoolExecutor(
                jobs, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD | SAFE_PATH
            )
            stack.callback(pool.shutdown, kill_workers=True)
            with ThreadPoolExecutor(1) as apart:  # where Ctrl-C cannot cut a start short
                apart.submit(_start, pool).result()
        yield pool


def _start(pool: Executor) -> None:
    """Start every process, deaf to the Ctrl-C that a terminal sends to them all."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # first, since it unblocks the signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    pool.submit(int)


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keep the Pythons that start meanwhile from importing the working folder's files."""
    missing = {name: value for name, value in SAFE_PATH.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name in missing:
            del os.environ[name]


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it: an orphan would go on spending tokens."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    del os.environ["PYTHONSAFEPATH"]  # a plugin's own scripts start as they would anywhere
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str, warn: Callable[[str], None]) -> Iterator[Executor]:
    try:
        with LOADING:
            from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. In the dolq-engine checkout, run: pip install '.[dask]'"
        ) from None
    # Failures reach the user through the futures; Dask's own log would add tracebacks.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DolqError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Start one with `dask scheduler`."
        ) from None
    with client:
        if not client.nthreads():
            warn(f"The cluster has no workers. Waiting for one: dask worker {address}")
        yield client.get_executor(pure=False)
