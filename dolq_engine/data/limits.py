"""How much data is read. Past a limit, reading stops at once."""

from dolq_engine.errors import InputError

# Well above real use, and low enough that a table is read within 2 GB of memory.
LIMITS = {
    "bytes": 250_000_000,
    "rows": 5_000_000,
    "columns": 10_000,
    "cells": 25_000_000,
    "cells to be read as text": 5_000_000,
    "experiments": 10_000,
    "states": 50,
}

TOO_MANY_STATES = "Choose with --state, or give --each if each column is an experiment of its own."

# Fewer times than this cannot tell even a line from a curve.
MIN_ROWS = 5


def check_limit(
    subject: str, count: int, kind: str, advice: str = "Thin the data or split it."
) -> None:
    if count > LIMITS[kind]:
        raise InputError(f"{subject} has {count:,} {kind}; the limit is {LIMITS[kind]:,}. {advice}")


def check_shape(subject: str, rows: int, columns: int) -> None:
    check_limit(subject, rows, "rows")
    check_limit(subject, columns, "columns")
    check_limit(subject, rows * columns, "cells")
