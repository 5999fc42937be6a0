"""The record of what reading did to the rows."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Indices
from dolq_engine.data.dataset import Change
from dolq_engine.data.names import counted


@dataclass(frozen=True)
class Edit:
    """One kind of change: `what` heads its lines, and `note` takes a count of `noun`s."""

    what: str
    note: str
    noun: str = "row"


class Log:
    """Gathers the edits of all experiments, to list each kind once for each source."""

    def __init__(self) -> None:
        self._lines: dict[tuple[Edit, str], list[Indices]] = defaultdict(list)
        self._counts: dict[Edit, int] = defaultdict(int)

    def add(self, edit: Edit, source: str, lines: Indices, count: int | None = None) -> None:
        if len(lines):
            self._lines[edit, source].append(lines)
            self._counts[edit] += len(lines) if count is None else count

    def notes(self) -> list[str]:
        return [edit.note.format(counted(n, edit.noun)) for edit, n in self._counts.items()]

    def changes(self) -> list[Change]:
        return [
            Change(edit.what, source, ranges(np.concatenate(lines)))
            for (edit, source), lines in self._lines.items()
        ]


def ranges(lines: Indices) -> str:
    """All the lines, as in `3, 7-12`."""
    lines = np.unique(lines)
    gaps = np.diff(lines) > 1
    ends = zip(lines[np.r_[True, gaps]].tolist(), lines[np.r_[gaps, True]].tolist(), strict=True)
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ends)
