"""Writing that leaves either the old file or the whole new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dolq_engine.errors import DolqError, InputError

PLOT_FORMATS = ("png", "pdf", "svg")


def plot_format(path: Path) -> str:
    if (ending := path.suffix[1:].lower()) not in PLOT_FORMATS:
        raise InputError(f"Cannot save a plot as {path}: its name must end in .png, .pdf or .svg.")
    return ending


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write `path`, such as a full disk."""
    try:
        yield
    except OSError as error:
        raise DolqError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact."
        ) from error


def write_atomically(path: Path, content: str | bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
