"""Reading what a model or a server wrote, which is never trusted."""

import re
from typing import Any

from pydantic_core import from_json


def plain(text: object, limit: int = 300) -> str:
    """One short line with no control characters; anything that is not text gives an empty one."""
    if not isinstance(text, str):
        return ""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * limit]).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def answer(text: str) -> str:
    """A reply from the start of its JSON object. Thoughts, even unfinished, may hold braces too."""
    spoken = text.rpartition("</think>")[2].partition("<think>")[0]
    start = re.search(r'\{\s*"', spoken)
    return spoken[start.start() :] if start else ""


def json_object(text: str, salvage: bool) -> dict[str, Any]:
    """The JSON object in a reply, or an empty one. With `salvage`, as much as was not cut off."""
    written = answer(text)
    for part in (written, written[: written.rfind("}") + 1]):
        try:
            found = from_json(part.encode(errors="replace"), allow_partial=salvage)
        except ValueError:
            continue
        if isinstance(found, dict):
            return found
    return {}


def dig(value: Any, *path: Any) -> Any:
    """What lies at `path` in JSON of unknown shape, or None."""
    for step in path:
        try:
            value = value[step] if isinstance(value, dict | list) else None
        except LookupError, TypeError:
            return None
    return value
