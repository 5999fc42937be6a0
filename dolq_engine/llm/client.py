"""The one way to an LLM: within the budget, retried, validated and recorded."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from dolq_engine.errors import LLMError
from dolq_engine.llm.budget import BudgetSpent, Usage, counted, within
from dolq_engine.llm.record import Exchange, Record
from dolq_engine.llm.retries import persist
from dolq_engine.llm.settings import Choice, LLMSettings
from dolq_engine.llm.text import json_object, plain
from dolq_engine.llm.thinking import Room
from dolq_engine.plugin.defaults import Defaults
from dolq_engine.plugin.roles.backend import Backend, Reply, Request
from dolq_engine.plugin.roles.events import Event, Notice

__all__ = ["LLM", "BudgetSpent", "Usage", "connect"]

Role = Literal["proposer", "evaluator"]


class LLM:
    """`usage` and `models` cover replayed replies too. Evaluators may have their own backend."""

    def __init__(
        self,
        backend: Backend,
        max_tokens: int = LLMSettings().max_tokens,
        record: Path | None = None,
        emit: Callable[[Event], None] = lambda event: None,
        evaluator_backend: Backend | None = None,
    ) -> None:
        self.usage = Usage()
        self.models: list[str] = []
        self._backends = {"proposer": backend, "evaluator": evaluator_backend or backend}
        self._max_tokens = max_tokens
        self._record = Record(record)
        self._emit = emit
        self._rooms = {id(b): Room(b) for b in self._backends.values()}

    @property
    def tokens(self) -> int:
        return self.usage.tokens

    def check(self) -> None:
        """Make sure of the servers and models, unless the record may answer in their place."""
        if not self._record.replaying:
            for backend in {id(b): b for b in self._backends.values()}.values():
                persist(backend.check, self._warn, most_retries=2)

    def ask(
        self, request: Request, role: Role = "proposer", salvage: bool = True
    ) -> dict[str, Any]:
        """The reply's JSON object, which is empty if two tries gave none.

        Servers may ignore the schema, so trust nothing in it. With `salvage`, a reply that was cut
        off gives the part that arrived. Raises `BudgetSpent`, or `LLMError` if the server fails.
        """
        part: dict[str, Any] = {}
        for _ in range(2):
            try:
                reply = self._reply(request, role)
            except BudgetSpent:
                if part:
                    break
                raise
            if reply.ending == "refused":
                self._warn(f"The LLM refused the {request.name}'s request: {plain(reply.text)}")
                return {}
            if whole := json_object(reply.text, salvage=False):
                return whole
            part = json_object(reply.text, salvage) or part
            crowded_out = reply.ending == "cut" and self._room(role).learn(reply)
            if part and not crowded_out:
                break
        if not part:
            self._warn(f"The LLM gave the {request.name} no usable reply in two tries.")
        return part

    def _room(self, role: Role) -> Room:
        return self._rooms[id(self._backends[role])]

    def _reply(self, request: Request, role: Role) -> Reply:
        exchange = self._record.replay(request) or self._exchange(request, role)
        self.usage.add(exchange.reply)
        if exchange.model not in self.models:
            self.models.append(exchange.model)
        return exchange.reply

    def _exchange(self, request: Request, role: Role) -> Exchange:
        backend = self._backends[role]
        request = replace(
            request,
            max_tokens=request.max_tokens + persist(self._room(role).tokens, self._warn),
            seed=request.seed + self.usage.calls,  # so that asking again gets another answer
        )
        request = within(self._max_tokens, self.usage, request)
        reply = counted(persist(lambda: backend.complete(request), self._warn), request)
        exchange = Exchange(model=backend.model, request=request, reply=reply)
        self._record.add(exchange)
        return exchange

    def _warn(self, text: str) -> None:
        self._emit(Notice(text=text, level="warning"))


def connect(
    settings: LLMSettings,
    make_backend: Callable[..., Backend],
    record: Path | None = None,
    emit: Callable[[Event], None] = lambda event: None,
    *,
    defaults: Defaults,
) -> LLM:
    """The LLM that `settings` ask for, checked. Replies already in the file `record` come first."""
    name = settings.backend or defaults.backend
    options = _options(settings)
    if "model" not in options and (model := os.environ.get("DOLQ_MODEL")):
        options["model"] = model
    backend = make_backend(name, **options)
    emit(Notice(text=f"LLM: {backend.label} ({name} backend)."))
    second = None
    if other := settings.evaluator_llm:
        other_name = other.backend or name
        second = make_backend(
            other_name, **(options if other_name == name else {}) | _options(other)
        )
        emit(Notice(text=f"LLM for evaluators: {second.label} ({other_name} backend)."))
    llm = LLM(backend, settings.max_tokens, record, emit, second)
    try:
        llm.check()
    except LLMError as error:
        raise LLMError(f"{error}\n{defaults.llm_setup}") from None
    return llm


def _options(choice: Choice) -> dict[str, Any]:
    return choice.model_dump(include={"model", "base_url"}, exclude_none=True)
