"""The text of a file."""

from dolq_engine.loading import LOADING

# What Excel, Notepad and instruments write, unless a byte order mark says UTF-16.
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]


def decoded(raw: bytes) -> str:
    with LOADING:
        from bs4 import UnicodeDammit  # slow, and most commands read no such file

    return UnicodeDammit(raw, user_encodings=_ENCODINGS).unicode_markup or ""
