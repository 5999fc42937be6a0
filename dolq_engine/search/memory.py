"""Whether a fit to all the data can be held in memory, asked before the search spends any time."""

import psutil

from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import InputError


def needed(rows: int, states: int) -> int:
    """Bytes, at the least: the smoother's band and the collocation's matrices, of two steps."""
    return 2 * 8 * rows * (12 + 9) * states**2


def available() -> int:
    free, process = int(psutil.virtual_memory().available), psutil.Process()
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        return min(free, int(cap - process.memory_info().vms))
    return free


def require_memory(data: Dataset) -> None:
    rows, states = sum(len(experiment.times) for experiment in data.experiments), len(data.states)
    if (need := needed(rows, states)) > (free := available()):
        raise InputError(
            f"Fitting {rows:,} rows of {states} states needs over {need / 1e9:.1f} GB of memory, "
            f"and {free / 1e9:.1f} GB is free. Use fewer with --until, --where or --state."
        )
