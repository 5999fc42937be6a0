"""Results go to stdout; progress, warnings and errors go to stderr. No text is read as markup."""

from rich.console import Console
from rich.text import Text

from dolq_engine.llm.text import plain

LONGEST_LINE = 4000


def stdout() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def stderr() -> Console:
    return Console(stderr=True, highlight=False, markup=False, emoji=False)


def safe(text: str, style: str = "") -> Text:
    """`text` with its lines and indents, and no control characters."""
    lines = (
        " " * (len(line) - len(line.lstrip(" "))) + plain(line, LONGEST_LINE)
        for line in text.splitlines()
    )
    return Text("\n".join(lines), style)


def say(text: str, style: str = "", console: Console | None = None) -> None:
    (console or stderr()).print(safe(text, style), soft_wrap=True)


def complain(text: str) -> None:
    say(f"Error: {text}", "red")
