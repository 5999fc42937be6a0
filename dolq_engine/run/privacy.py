"""Keys that were given as a plugin's option reach no file."""

import re
from typing import Any

from dolq_engine.run.settings import Settings

HIDDEN = "***"
SECRET_NAME = re.compile(r"(^|_|api)(key|token|secret|password|authorization)$", re.IGNORECASE)
SECRET_ADDRESS = re.compile(r"://.*[@?]")


def public_settings(settings: Settings) -> dict[str, Any]:
    """The settings as JSON values, fit to be saved and passed on."""
    values = settings.model_dump(mode="json")
    return values | {"options": _hide(values["options"], [])}


def public_command(command: str, settings: Settings) -> str:
    found: list[str] = []
    _hide(settings.options, found)
    for secret in found:
        command = command.replace(secret, HIDDEN)
    return command


def _hide(value: Any, found: list[str], name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _hide(inner, found, key.replace("-", "_")) for key, inner in value.items()}
    if (
        value
        and isinstance(value, str)
        and (SECRET_NAME.search(name) or SECRET_ADDRESS.search(value))
    ):
        found.append(value)
        return HIDDEN
    return value
