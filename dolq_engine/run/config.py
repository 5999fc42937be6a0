"""Settings as people write them: in `dolq.toml`, a file of equations, or `--set KEY=VALUE`."""

import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dolq_engine.data.decoding import decoded
from dolq_engine.errors import InputError
from dolq_engine.run.settings import merge

DEFAULT_CONFIG = Path("dolq.toml")
PATH_SETTINGS = ("data", "test", "plugin", "out")


def read_config(path: Path) -> dict[str, Any]:
    """The file's values, with its paths taken from where the file lies."""
    try:
        values = tomllib.loads(_text(path, "config file"))
    except tomllib.TOMLDecodeError as error:
        sign = error.doc[error.pos : error.pos + 1]  # pasted ones may look like plain ones
        odd = "" if sign.isascii() else f", at a {unicodedata.name(sign, ascii(sign)).lower()}"
        raise InputError(
            f"{path} is not valid TOML: {error}{odd}. Text needs straight quotes, and a Windows "
            "path single ones: data = 'C:\\lab\\run.csv'."
        ) from None

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        return path.parent / Path(value).expanduser() if isinstance(value, str) else value

    return {key: anchored(v) if key in PATH_SETTINGS else v for key, v in values.items()}


def is_sbml(source: object) -> bool:
    return str(source).lower().endswith((".xml", ".sbml")) and "#" not in Path(str(source)).name


def read_equations(path: Path) -> list[str]:
    """The file's statements, one a line, without their `#` comments. SBML is imported later."""
    if is_sbml(path):
        return [str(path)]
    lines = (line.partition("#")[0].strip() for line in _text(path, "equations file").splitlines())
    if statements := [line for line in lines if line]:
        return statements
    raise InputError(f"{path} holds no equations. Write one a line, as in: x' = -k*x")


def _text(path: Path, kind: str) -> str:
    try:
        return decoded(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from None


def pairs(texts: Iterable[str], flag: str) -> Iterator[tuple[str, str]]:
    """The two sides of each `NAME=VALUE` that was given to `flag`."""
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InputError(f"{flag} takes NAME=VALUE, but got {text!r}.")
        yield name, value


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """`["a.b=1"]` as `{"a": {"b": 1}}`."""
    values: dict[str, Any] = {}
    for key, text in pairs(texts, "--set"):
        value = _value(text)
        for part in reversed(key.split(".")):
            value = {part: value}
        values = merge(values, value)
    return values


def _value(text: str) -> Any:
    """What `text` means in TOML, unless that would alter a name such as `1.10` or `a#b`."""
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return value if isinstance(value, bool | str | list | dict) or repr(value) == text else text
