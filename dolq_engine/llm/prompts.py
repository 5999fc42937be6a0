"""Prompts are Jinja templates. What is put into one is only ever text, never a template."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.llm.text import plain

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: Path, **values: Any) -> str:
    """Fill a template file. It may import the macros of `parts.jinja`, which is in this folder."""
    return _environment(template.parent).get_template(template.name).render(values).strip()


@cache
def _environment(folder: Path) -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader([folder, Path(__file__).parent]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"plain": plain, "span": _span}
    return environment


def _span(values: Array) -> str:
    """The range of some values, rounded to about a hundredth of its width."""
    measured = values[np.isfinite(values)]
    if not measured.size:
        return "not measured"
    low, high = float(measured.min()), float(measured.max())
    decimals = 1 - int(np.floor(np.log10(high - low or abs(high) or 1)))
    return f"{round(low, decimals) + 0:.8g} to {round(high, decimals) + 0:.8g}"
