"""How to word a request for one server, and how to word it more plainly if that is rejected."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

from dolq_engine.api import Request, without

SHORTEST_LIMIT = 250  # if not even this many tokens fit, the prompt is at fault
LONGEST_LIST = 2000
# Local servers compile a schema into a grammar. These are the patterns that all of them survive:
# anchored, with plain groups and no escape but those of arithmetic.
_PORTABLE_PATTERN = re.compile(r"\^(\\[*()^.+]|(?!\(\?)[^\\])*\$")
_BOUNDS = re.compile(r"pattern|multipleOf|uniqueItems|(min|max|exclusive)\w+")

_ABOUT_SIZE = re.compile(r"max_\w*tokens|context.(length|size|window)")
_UNKNOWN_NAME = re.compile(
    r"unsupported|not supported|unrecognized|unknown|not permitted|use .{0,2}max_"
)
_ABOUT_FORMAT = re.compile(r"schema|response_format")


class Format(IntEnum):
    """What holds the reply to its shape, from the most to the least."""

    SCHEMA = 0
    SCHEMA_WITHOUT_BOUNDS = 1
    ANY_JSON = 2
    PROMPT_ALONE = 3


@dataclass(frozen=True)
class Dialect:
    """There is no `seed`: some servers reject it, and hosted ones do not promise to obey it."""

    limit_names: tuple[str, ...]
    ceiling: int | None = None
    format: Format = Format.SCHEMA
    dropped: frozenset[str] = frozenset()

    def body(self, request: Request, model: str, effort: str | None) -> dict[str, Any]:
        optional = {
            "reasoning_effort": effort,
            "temperature": request.temperature,
            "response_format": self._response_format(request),
        }
        return {
            "model": model,
            "messages": request.messages,
            self.limit_names[0]: min(request.max_tokens, self.ceiling or request.max_tokens),
        } | {k: v for k, v in optional.items() if v is not None and k not in self.dropped}

    def plainer(self, body: dict[str, Any], complaint: str) -> Self | None:
        """One concession to a server that rejected `body`, or None if none is left to make.

        What the complaint names goes first. The limit never goes, since it upholds the run's cap.
        """
        complaint = complaint.lower()
        tuning = [name for name in ("reasoning_effort", "temperature") if name in body]
        if named := [name for name in tuning if name in complaint]:
            return replace(self, dropped=self.dropped | {*named})
        if _ABOUT_SIZE.search(complaint):
            if _UNKNOWN_NAME.search(complaint) and self.limit_names[1:]:
                return replace(self, limit_names=self.limit_names[1:])
            half = body[self.limit_names[0]] // 2
            return replace(self, ceiling=half) if half >= SHORTEST_LIMIT else None
        if "response_format" in body and (_ABOUT_FORMAT.search(complaint) or not tuning):
            return replace(self, format=Format(self.format + 1))
        return replace(self, dropped=self.dropped | {tuning[0]}) if tuning else None

    def _response_format(self, request: Request) -> dict[str, Any] | None:
        if self.format >= Format.ANY_JSON:
            return {"type": "json_object"} if self.format is Format.ANY_JSON else None
        schema = without(request.schema, _unportable if self.format is Format.SCHEMA else _bound)
        strict = {"name": request.name, "strict": True, "schema": schema}
        return {"type": "json_schema", "json_schema": strict}


def _unportable(keyword: str, value: Any) -> bool:
    if keyword == "pattern":
        return not _PORTABLE_PATTERN.fullmatch(value)
    if keyword in ("minItems", "maxItems"):
        return bool(value > LONGEST_LIST)
    return keyword in ("minLength", "maxLength", "uniqueItems")  # not in OpenAI's strict mode


def _bound(keyword: str, value: Any) -> bool:
    return bool(_BOUNDS.fullmatch(keyword))
