"""Settings as people write them: in `dolq.toml`, and as `--set KEY=VALUE`."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from dolq_engine.errors import InputError
from dolq_engine.settings import merge

DEFAULT_CONFIG = Path("dolq.toml")
PATH_SETTINGS = ("data", "test", "plugin", "out")


def read_config(path: Path) -> dict[str, Any]:
    """The file's values, with its paths taken from where the file lies."""
    try:
        values = tomllib.loads(str(from_bytes(path.read_bytes()).best()))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and a Windows path "
            "single ones: data = 'C:\\lab\\run.csv'."
        ) from None

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        return path.parent / Path(value).expanduser() if isinstance(value, str) else value

    return {key: anchored(v) if key in PATH_SETTINGS else v for key, v in values.items()}


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """`["a.b=1"]` as `{"a": {"b": 1}}`."""
    return merge(*map(_assignment, texts))


def _assignment(text: str) -> dict[str, Any]:
    key, equals, written = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"--set takes KEY=VALUE, such as --set patience=4, but got {text!r}.")
    value = _value(written)
    first, *inner = key.split(".")
    for part in reversed(inner):
        value = {part: value}
    return {first: value}


def _value(text: str) -> Any:
    """What `text` means in TOML, unless that would alter a name such as `1.10` or `a#b`."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return value if isinstance(value, bool | str | list | dict) or str(value) == text else text
