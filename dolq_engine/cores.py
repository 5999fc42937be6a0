"""Large pieces of array work on every core. How work is cut never depends on the cores."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context

from dolq_engine.loading import LOADING

# Work on fewer numbers than this would not repay a thread.
GRAIN = 500_000
# More pieces at once would cost memory, and wait for the interpreter's lock.
MOST_THREADS = 8

_inside = ContextVar("inside", default=False)


def cores() -> int:
    """How many cores this process may use, within a container's or a job's allowance."""
    with LOADING:
        from loky import cpu_count  # a small run never asks

    return int(cpu_count())


def pieces(count: int, numbers: int, least: int = 1) -> list[slice]:
    """Cuts of `count` items of so many `numbers` each, with at `least` so many items a piece."""
    parts = 2 ** int(math.log2(max(min(count * numbers / GRAIN, count / (least or 1)), 1)))
    return [slice(k * count // parts, (k + 1) * count // parts) for k in range(min(parts, count))]


def side_by_side[Item, Outcome](
    work: Callable[[Item], Outcome], items: Sequence[Item]
) -> list[Outcome]:
    """The outcomes in order. Threads gain only where `work` is NumPy's or another library's."""
    if len(items) < 2 or _inside.get() or (count := min(cores(), MOST_THREADS)) < 2:
        return list(map(work, items))
    context = copy_context()  # it holds NumPy's `errstate`
    context.run(_inside.set, True)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda item: context.copy().run(work, item), items))
