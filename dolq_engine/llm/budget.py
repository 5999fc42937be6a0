"""The token cap, enforced before a request goes out."""

import json
from dataclasses import dataclass, replace

from dolq_engine.errors import LLMError
from dolq_engine.llm.text import answer
from dolq_engine.plugin.roles.backend import Reply, Request

FRAMING_TOKENS = 32  # what a chat template adds around the messages
SHORTEST_REPLY = 100  # with fewer tokens left for the reply, a request is not worth its prompt


class BudgetSpent(LLMError):
    """The next request would not fit under the token cap."""


@dataclass
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, reply: Reply) -> None:
        self.calls += 1
        self.input_tokens += reply.input_tokens
        self.output_tokens += reply.output_tokens


def within(cap: int, usage: Usage, request: Request) -> Request:
    """`request`, with its reply limited to what the cap leaves."""
    left = cap - usage.tokens - _input_tokens(request)
    if left < min(SHORTEST_REPLY, request.max_tokens):
        raise BudgetSpent(
            f"The cap of {cap:,} tokens leaves no room for another request ({usage.tokens:,} are "
            "spent). Raise it with --max-tokens."
        )
    return replace(request, max_tokens=min(request.max_tokens, left))


def counted(reply: Reply, request: Request) -> Reply:
    """`reply`, with estimates for the counts that the server left out."""
    silent = reply.ending == "cut" and not answer(reply.text)  # it thought up to the limit
    written = request.max_tokens if silent else min(tokens(reply.text), request.max_tokens)
    return replace(
        reply,
        input_tokens=reply.input_tokens or _input_tokens(request),
        output_tokens=reply.output_tokens or written,
    )


def _input_tokens(request: Request) -> int:
    schema = json.dumps(request.schema, separators=(",", ":"))  # hosted models bill for it
    return FRAMING_TOKENS + tokens(request.system + request.prompt) + len(schema) // 4


def tokens(text: str) -> int:
    """On the high side: three letters or spaces to a token, and a token for any other byte."""
    wordy = sum(c.isascii() and (c.isalpha() or c == " ") for c in text)
    return len(text.encode(errors="replace")) - 2 * wordy // 3
