"""JSON schemas that every server takes."""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

_NAMED_PARTS = ("properties", "$defs")


def object_of(properties: dict[str, Schema]) -> Schema:
    """An object with exactly these keys, as strict servers demand."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def without(schema: Any, unwanted: Callable[[str, Any], bool]) -> Any:
    """`schema` less each keyword that is `unwanted` with its value."""
    if isinstance(schema, list):
        return [without(part, unwanted) for part in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        keyword: {name: without(part, unwanted) for name, part in value.items()}
        if keyword in _NAMED_PARTS
        else without(value, unwanted)
        for keyword, value in schema.items()
        if not unwanted(keyword, value)
    }
