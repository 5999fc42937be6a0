"""Redirected output is UTF-8 on every platform, and a reader that leaves stops no run."""

import errno
import io
from typing import Any, TextIO

CLOSED_PIPE = (errno.EPIPE, errno.EINVAL)  # the second is Windows's


class _Redirected(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in CLOSED_PIPE:
                raise
            return len(content)


def sturdy(stream: TextIO) -> TextIO:
    """What to use in place of `stream`. A terminal keeps its own encoding."""
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    file = io.BufferedWriter(_Redirected(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(file, "utf-8", "backslashreplace", line_buffering=True)
