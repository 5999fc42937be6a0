"""A run's events, one JSON line each. Lines are only ever added, so a kill tears at most one."""

import json
import os
from pathlib import Path

from dolq_engine.plugin.roles.events import Event, RoundFinished
from dolq_engine.results.files import writing


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, event: Event) -> None:
        line = json.dumps({"event": type(event).__name__, **json.loads(event.model_dump_json())})
        with writing(self.path), self.path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            torn = file.read() not in (b"", b"\n")
            file.write(b"\n" * torn + line.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def read(self) -> tuple[list[RoundFinished], int]:
        """The finished rounds in order, and how many lines were torn.

        A resumed run plays its first rounds again; each is listed once.
        """
        rounds: dict[int, RoundFinished] = {}
        torn = 0
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            try:
                entry = json.loads(line)
                if entry["event"] == RoundFinished.__name__:
                    rounds[entry["round"]] = RoundFinished.model_validate(entry)
            except ValueError, KeyError, TypeError:
                torn += 1
        return [rounds[number] for number in sorted(rounds)], torn
