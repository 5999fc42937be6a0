"""Compressed files, unpacked no further than the limit on size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from dolq_engine.data.limits import LIMITS, check_limit

_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}


def unpacked(raw: bytes, name: str) -> bytes:
    """The content of a gzip, bzip2 or xz file, or of a zip of one file. Others stay as they are."""
    try:
        stream = _open(raw)
        if stream is None:
            return raw
        with stream:
            content: bytes = stream.read(LIMITS["bytes"] + 1)
    except (EOFError, RuntimeError, lzma.LZMAError, zlib.error) as error:
        raise OSError(str(error)) from None
    check_limit(f"{name}, unpacked,", len(content), "bytes")
    return content


def _open(raw: bytes) -> Any:
    if raw.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(raw))
        files = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        return archive.open(files[0]) if len(files) == 1 else None  # a workbook has several
    opener = next((opener for start, opener in _OPENERS.items() if raw.startswith(start)), None)
    return opener(io.BytesIO(raw)) if opener else None
