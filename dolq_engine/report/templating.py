"""Templates in which every value is escaped, and freed of control characters."""

import re
from importlib.resources import files
from string import Template
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from dolq_engine.llm.text import plain
from dolq_engine.report.wording import LONGEST_TEXT


def _printable(value: Any) -> Any:
    raw = isinstance(value, str) and not isinstance(value, Markup)
    return plain(value, LONGEST_TEXT) if raw else value


def _with_code(text: str) -> Markup:
    """What stands between backticks is set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(plain(text, LONGEST_TEXT))))


_TEMPLATES = Environment(
    loader=PackageLoader("dolq_engine.report"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_printable,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters["shorten"] = plain
_TEMPLATES.filters["with_code"] = _with_code


def source(name: str) -> Template:
    """A template of code, in which nothing is escaped."""
    return Template((files("dolq_engine.report") / "templates" / name).read_text(encoding="utf-8"))


def fill(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
