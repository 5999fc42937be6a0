"""An LLM that follows a script. It tests plumbing, and says nothing about any real model."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import PrivateAttr

from dolq_engine.llm.client import LLM
from dolq_engine.plugin.roles.backend import Backend, Reply, Request

_LISTED_TERM = re.compile(r"^(\w+): (.+) in d(\w+)/dt", re.MULTILINE)


class Scripted(Backend):
    """A backend for the shipped Sampler and Scientist, or with `replies` for any component.

    `mechanisms` has the rivals for each request for them: lists of statements, or entries of the
    reply. Without any, the Sampler asks for terms: `proposals` has those of each state for each
    request, and starts over when it runs out. `grade` takes a state and a fitted term, such as
    `"-0.2*v**2"`, and gives good, neutral or bad. `replies` are sent word for word before all
    that. Token counts are the engine's estimates, which err on the high side.
    """

    model: str = "scripted"
    mechanisms: Sequence[Sequence[Sequence[str] | Mapping[str, Any]]] = ()
    proposals: Sequence[Mapping[str, Sequence[str]]] = ({},)
    grade: Callable[[str, str], str] = lambda state, term: "neutral"
    replies: Sequence[str | Reply] = ()

    _requests: list[Request] = PrivateAttr(default_factory=list)

    @property
    def requests(self) -> list[Request]:
        """Everything that was asked so far."""
        return self._requests

    def llm(self, max_tokens: int = 10**6) -> LLM:
        """What a `Context` takes as its `llm`."""
        return LLM(self, max_tokens)

    def complete(self, request: Request) -> Reply:
        self._requests.append(request)
        if len(self._requests) <= len(self.replies):
            reply = self.replies[len(self._requests) - 1]
            return Reply(reply) if isinstance(reply, str) else reply
        kind = _kind(request)
        if kind == "grades":
            return Reply(json.dumps(self._grades(request)))
        turn = sum(_kind(r) == kind for r in self._requests[len(self.replies) : -1])
        return Reply(json.dumps(self._rivals(turn) if kind else self._terms(request, turn)))

    def _rivals(self, turn: int) -> dict[str, Any]:
        rivals = self.mechanisms[turn] if turn < len(self.mechanisms) else ()
        return {"mechanisms": [x if isinstance(x, Mapping) else {"statements": x} for x in rivals]}

    def _terms(self, request: Request, turn: int) -> dict[str, Any]:
        system = {
            state: [f"{term} # scripted" for term in terms]
            for state, terms in self.proposals[turn % len(self.proposals)].items()
        }
        return (
            {"candidates": [system]}
            if "candidates" in request.schema.get("properties", ())
            else system
        )

    def _grades(self, request: Request) -> dict[str, Any]:
        grades = {
            id: {"reason": "scripted", "grade": self.grade(state, term)}
            for id, term, state in _LISTED_TERM.findall(request.prompt)
        }
        return {"grades": grades, "insight": "scripted"}


def _kind(request: Request) -> str:
    keys = request.schema.get("properties", ())
    return next((key for key in ("grades", "mechanisms") if key in keys), "")
