"""What a column's heading says: a name for equations, a unit, and whether it means time."""

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from dolq_engine.errors import unknown
from dolq_engine.model.functions import FUNCTIONS, TIME

_RESERVED = {*keyword.kwlist, *FUNCTIONS, "Abs", "Min", "Max", "pi", TIME}
_BRACKETED = re.compile(r"(.*\S)\s*(?:[(（]([^()]*)[)）]|\[([^\[\]]*)\])", re.DOTALL)
_UNNAMED = re.compile(r"column \d+")

_TIME_WORD = r"time|zeit|temps|tiempo|tijd|время|时间|時間"
_TIME_PART = rf"(?:{_TIME_WORD}|date|datum|fecha|stamp|point|elapsed)+s?\d*"
_SPAN = r"(?:[mµμun]?s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|h|hrs?|hours?|d|days?|weeks?"
_SPAN += r"|months?|yrs?|years?|jahre?|generations?)"
_UNIT = (
    rf"(?:{_SPAN}|[kcdmµμunp]?(?:m|g|[lL]|mol|M|V|A|W|J|N|Pa|Hz|K|U|bar|rad)|°[CF]?|deg ?[CF]?"
    r"|(?i:(?:milli|kilo)?(?:second|volt|amp|ampere|watt|met(?:er|re)|gram|newton|degree)s?"
    r"|kelvin|celsius|percent)"
    r"|%|ppm|rpm|cells|counts?|a\.?u\.?)(?:\^?-?\d|[²³])?"
)


def split_unit(heading: str) -> tuple[str, str]:
    """`Temp (°C)` gives `Temp` and `°C`. Neither `x(t)` nor `x[0]` has a unit."""
    match = _BRACKETED.fullmatch(heading)
    if not match:
        return heading, ""
    stem, inside = match[1], (match[2] or match[3] or "").strip()
    if inside.isdigit():
        return stem + inside, ""
    return stem, "" if inside in (TIME, "-") else inside


def words(heading: str) -> list[str]:
    """The words of a heading without its unit, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", split_unit(heading)[0])
    return re.findall(r"[^\W_]+", spaced.lower())


def is_time(heading: str) -> bool:
    """Whether the heading plainly means time. `T` does not: it is as often a temperature."""
    said = [word for word in words(heading) if not is_span(word) and not word.isdigit()]
    if said == [TIME]:
        return heading[0] == TIME and "°" not in heading
    plain = all(re.fullmatch(_TIME_PART, word) for word in said)
    return plain and not set(said) <= {"point", "points", "stamp", "stamps"}


def hints_at_time(heading: str) -> bool:
    """Whether the heading may mean time: `Year`, `T`, `Sampling time`, `Age (days)`."""
    said = words(heading)
    return (
        is_time(heading)
        or (said == [TIME] and "°" not in heading)
        or any(re.search(f"{_TIME_WORD}|^date$", word) for word in said)
        or any(len(word) > 1 and is_span(word) for word in said if "per" not in said)
        or is_span(split_unit(heading)[1])
    )


def is_span(text: str) -> bool:
    """Whether `text` is a unit of time."""
    return bool(re.fullmatch(_SPAN, text))


def is_unit(text: str) -> bool:
    return bool(re.fullmatch(rf"-|\(.*\)|\[.*\]|(?:1|{_UNIT})(?:[/*· ]{_UNIT})*", text))


def unnamed(position: int) -> str:
    """The heading of a column that has none."""
    return f"column {position + 1}"


def is_unnamed(heading: str) -> bool:
    return bool(_UNNAMED.fullmatch(heading))


def identifier(text: str) -> str:
    """`text` as a name that Python, SymPy and the term language all read as a plain symbol."""
    plain = unicodedata.normalize("NFKC", text).replace("π", "pi")
    kept = "".join(c if c.isalnum() and f"x{c}".isidentifier() else " " for c in plain)
    name = unicodedata.normalize("NFKC", "_".join(kept.split()))
    if not name.isidentifier():
        name = f"x{name}"
    return f"{name}_" if name in _RESERVED or text == f"{name}_" else name


def identifiers(headings: Sequence[str], taken: Collection[str] = ()) -> dict[str, str]:
    """A distinct name for each heading. One that is safe as it stands keeps its name."""
    short = {heading: identifier(split_unit(heading)[0]) for heading in headings}
    shared = Counter(short.values())
    used, names = set(taken), {}
    for heading in sorted(short, key=lambda heading: short[heading] != heading):
        base = short[heading] if shared[short[heading]] == 1 else identifier(heading)
        names[heading] = distinct(base, used)
        used.add(names[heading])
    return names


def distinct(name: str, used: Collection[str]) -> str:
    candidate, number = name, 1
    while candidate in used:
        number += 1
        candidate = f"{name.rstrip('_')}_{number}"
    return candidate


def lookup(wanted: str, headings: Collection[str]) -> str | None:
    """The heading that a flag means: as written, without its unit, as mapped, or in any case."""
    if wanted in headings:
        return wanted
    names = identifiers(list(headings))
    spellings = {h: (h, split_unit(h)[0], names[h], h.removeprefix("column ")) for h in headings}
    for fold in (str.strip, lambda text: identifier(text).casefold()):
        found = [h for h in headings if fold(wanted) in map(fold, spellings[h])]
        if len(found) == 1:
            return found[0]
    return None


def find(wanted: str, headings: Collection[str], kind: str = "column") -> str:
    found = lookup(wanted, headings)
    if found is None:
        raise unknown(kind, wanted, headings)
    return found


def listed(items: Iterable[object], most: int = 12) -> str:
    """Items for a message, cut short if there are many."""
    shown = [str(item)[:60] for item in items]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
