"""The record of a run's prompts and replies: one JSON line each, only ever appended to."""

from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from dolq_engine.errors import DolqError
from dolq_engine.plugin.roles.backend import Reply, Request


class Exchange(BaseModel):
    model: str
    request: Request
    reply: Reply


class Record:
    """Replays in order for each asker, not by prompt: a prompt's last digits vary by machine."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._waiting: dict[str, deque[Exchange]] = defaultdict(deque)
        stored = path.read_bytes() if path and path.exists() else b""
        self._torn = stored[-1:] not in (b"", b"\n")
        for line in stored.splitlines():
            with suppress(ValidationError):  # a killed run may leave half a line
                exchange = Exchange.model_validate_json(line)
                self._waiting[exchange.request.name].append(exchange)

    @property
    def replaying(self) -> bool:
        return any(self._waiting.values())

    def replay(self, request: Request) -> Exchange | None:
        waiting = self._waiting[request.name]
        return waiting.popleft() if waiting else None

    def add(self, exchange: Exchange) -> None:
        if self._path is None:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n" * self._torn + exchange.model_dump_json() + "\n")
        except OSError as error:
            raise DolqError(f"Cannot write {self._path}: {error.strerror}.") from None
        self._torn = False
