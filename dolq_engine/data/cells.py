"""What one cell of text looks like. The patterns suit both Python's `re` and Arrow's RE2."""

import re
import unicodedata


def _number(mark: str, separator: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{separator} '’]\d{{3}})+)"
    pattern = (
        rf"[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][-+]?\d+)?|(?i:inf|infinity))"
    )
    return pattern.replace(r"\d", "[0-9]")  # digits of other scripts cannot be converted


# Numbers by their decimal mark. The other mark may separate thousands.
NUMBER = {"point": _number(".", ","), "comma": _number(",", ".")}
ANY_NUMBER = f"(?:{NUMBER['point']}|{NUMBER['comma']})"
CLOCK = (
    r"(?:(\d{1,6})(?: ?d(?:ays?)?,? ?|\.))?(\d{1,6}):(\d\d)(?::(\d\d))?([.,]\d+)? ?([AaPp][Mm])?"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{4}-\d\d"
    rf"|(?:\d\d?[- ])?{_MONTH}[- ](?:\d\d?,? )?\d\d(?:\d\d)?)(?:(?:T|,? +)\d\d?:\d\d.*)?"
)
# What people, R, pandas and spreadsheets write where nothing was measured.
MISSING = r"(?i:|-+|[–—?.]|n/?a|n\.a\.|<na>|-?nan|nat|null|none|missing|#n/a|#[a-z/0]+[!?])"

_VALUE = re.compile(rf"{ANY_NUMBER}(?: ?%| [^\d\s]\S*)?|{CLOCK}|{DATE}")
_MISSING = re.compile(MISSING)


def is_value(cell: str) -> bool:
    """Whether the cell holds a number, perhaps with a unit, or a date or a clock time."""
    return bool(_VALUE.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-")))


def is_text(cell: str) -> bool:
    return not _MISSING.fullmatch(cell) and not is_value(cell)
