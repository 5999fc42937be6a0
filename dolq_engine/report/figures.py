"""Matplotlib's figure, for a file, a notebook or the page. Importing this imports Matplotlib."""

import io
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

import matplotlib
import matplotlib.figure
from markupsafe import Markup
from matplotlib.axes import Axes

from dolq_engine.llm.text import plain
from dolq_engine.results.files import plot_format, write_atomically

POINTS_AN_INCH = 72
# Okabe and Ito's colours, which colour-blind readers tell apart, without their faint yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
INK, SOFT, WARNING = "#1c2430", "#5b6470", "#c01818"

# The page owes nothing to the user's own style, and is the same each time.
_PAGE: dict[Any, Any] = {
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"},
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "font.size": 12,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.edgecolor": SOFT,
    "axes.labelcolor": INK,
    "xtick.color": SOFT,
    "ytick.color": SOFT,
}
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))
# Matplotlib's style and the warning filters are the whole process's.
_ONE_AT_A_TIME = Lock()


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that shows itself in a notebook, with no need for pyplot."""

    def save(self, path: str | Path) -> None:
        """Write it as PNG, PDF or SVG, by the name's ending."""
        file = io.BytesIO()
        self.savefig(file, format=plot_format(Path(path)), dpi=200)
        write_atomically(Path(path), file.getvalue())

    def _repr_svg_(self) -> str:
        file = io.StringIO()
        self.savefig(file, format="svg")
        return file.getvalue()


def inline(
    draw: Callable[[Axes], None], label: str, size: tuple[int, int], margins: tuple[int, ...]
) -> Markup:
    """An `svg` element of that size, with its left, bottom, right and top `margins`.

    Fixed margins line the charts up, and take a third less time than fitted ones.
    """
    (width, height), (left, bottom, right, top) = size, margins
    frame = left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height
    file = io.StringIO()
    # The browser draws the text, so a letter that Matplotlib's font lacks is no matter.
    with _ONE_AT_A_TIME, matplotlib.rc_context(_PAGE), warnings.catch_warnings(action="ignore"):
        figure = Figure((width / POINTS_AN_INCH, height / POINTS_AN_INCH))
        draw(figure.add_axes(frame))
        figure.savefig(file, format="svg", dpi=150, transparent=True, metadata=_NO_METADATA)
    body = file.getvalue().partition("<svg")[2]
    opening = Markup('<svg class="chart" role="img" aria-label="{}"').format(plain(label))
    return opening + Markup(re.sub(r'<g id="[^"]*"', "<g", body))
