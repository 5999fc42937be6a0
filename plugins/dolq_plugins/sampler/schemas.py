"""The shapes of the Sampler's replies, and the grammar that holds a weak model to them."""

from collections.abc import Sequence
from typing import Any

from dolq_engine.api import Dataset, object_of

BLOCKS = "nonlinear functions"  # with a space, which no state's name has
BLOCKS_A_REPLY = 4

Schema = dict[str, Any]


def free(data: Dataset, most: int | None = None) -> Schema:
    """For each state, a list of ideas: a formula, then its reason as a Python comment."""
    # A small model that is made to go on writes junk, unless a pattern holds it.
    return _system(data, _list({"maxLength": 120}, 1, most))


def constrained(data: Dataset, most: int) -> Schema:
    """For each state, bare products of common factors. A weak model's reasons are worth little."""
    name, function = _names(data), _functions(data)
    factor = rf"({name}(\*\*[23])?|{function}|\((1|K) [-+] {name}(\*\*2)?\))"
    pattern = rf"^-?(k[*/])?{factor}([*/]{factor}){{0,2}}$"
    return _system(data, _list({"pattern": pattern}, most, most))


def with_blocks(system: Schema, data: Dataset) -> Schema:
    """`system` after a list of single functions, which even a weak model cannot get wrong."""
    name = _names(data)
    ratio = rf"{name}/\((1|K) \+ {name}(\*\*2)?\)"
    pattern = rf"^({name}\*\*[23]|{name}[*/]{name}|{_functions(data)}|{ratio})$"
    blocks = _list({"pattern": pattern}, BLOCKS_A_REPLY, BLOCKS_A_REPLY)
    return system | object_of({BLOCKS: blocks} | system["properties"])


def candidates(system: Schema, count: int) -> Schema:
    each = object_of(system["properties"])
    listed = {"type": "array", "items": each, "minItems": count, "maxItems": count}
    return system | object_of({"candidates": listed})


def _system(data: Dataset, ideas: Schema) -> Schema:
    lists = {state: {"$ref": "#/$defs/ideas"} for state in data.state_names}
    return object_of(lists) | {"$defs": {"ideas": ideas}}


def _list(text: Schema, least: int, most: int | None) -> Schema:
    items = {"type": "string"} | text
    cap = {"maxItems": most} if most else {}
    return {"type": "array", "items": items, "minItems": least} | cap


def _names(data: Dataset) -> str:
    """Without `t`, which a weak model puts everywhere."""
    return _either(data.variables[1:])


def _functions(data: Dataset) -> str:
    """A difference is of neighbours only, which rules out `x - x`; swaps give the other pairs."""
    names, name = data.variables[1:], _names(data)
    differences = [
        f"{x} - {y}" for x, y in zip(names, (*names[1:], names[0]), strict=True) if x != y
    ]
    return _either(
        [
            rf"(sin|cos)\({_either([*names, *differences])}\)",
            rf"(exp|tanh)\((a\*)?{name}\)",
            rf"(log|sqrt)\({name}\)",
            rf"sigmoid\(a\*{name} \+ b\)",
        ]
    )


def _either(options: Sequence[str]) -> str:
    return f"({'|'.join(options)})"
