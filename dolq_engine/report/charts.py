"""A chart is a list of marks, which Matplotlib draws for the page and for `Result.plot` alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from dolq_engine.arrays import Array
from dolq_engine.llm.text import plain
from dolq_engine.report.figures import COLOURS, Figure, inline
from dolq_engine.report.numerals import numeral

LETTER_WIDTH = 7
# More dots than this are drawn as a picture, which weighs far less than their outlines.
MOST_OUTLINES = 400
PANEL_INCHES, SMALL_PANEL_INCHES = (4.4, 3.2), (2.3, 1.8)

_MARKERS = {"dots": "o", "crosses": "x", "below": "v", "above": "^", "doses": 7}


@dataclass(frozen=True, eq=False)
class Mark:
    """A band's `y` has two columns. A mark that is `loose` may leave the chart.

    Crosses that would leave it are drawn at its edge, and doses always at the top. `below` and
    `above` are limits beyond which a measurement lay.
    """

    kind: Literal["line", "dots", "crosses", "below", "above", "doses", "band"]
    x: Array
    y: Array
    colour: str = COLOURS[0]
    loose: bool = False


@dataclass(frozen=True, eq=False)
class Chart:
    """`title` names what the vertical axis shows, and `note` stands above the chart.

    `logarithmic` lists the axes that are so. A `small` chart has its title on top.
    """

    title: str
    x_label: str
    marks: Sequence[Mark]
    note: str = ""
    width: int = 440
    height: int = 260
    logarithmic: Literal["", "y", "xy"] = ""
    small: bool = False

    def unlabelled(self) -> Chart:
        """For where the label below would be repeated."""
        return replace(self, x_label="", height=self.height - 18)

    def svg(self) -> Markup:
        margins = 52 if self.small else 72, 44 if self.x_label else 26, 14, 22
        return inline(self.draw, self.title, (self.width, self.height), margins)

    def draw(self, axes: Axes) -> None:
        axes.spines[["top", "right"]].set_visible(False)
        if "x" in self.logarithmic:
            axes.set_xscale("log")
        if "y" in self.logarithmic:
            axes.set_yscale("log")
        axes.set(xlim=self._limits("x"), ylim=self._limits("y"))
        for axis, name in ((axes.xaxis, "x"), (axes.yaxis, "y")):
            self._tick(axis, whole=all(getattr(m, name).dtype.kind == "i" for m in self.marks))
        for mark in self.marks:
            self._draw(mark, axes)
        letters = (self.width - 70) // LETTER_WIDTH
        axes.set_xlabel(plain(self.x_label, letters), parse_math=False)
        note = self.note
        if self.small:
            note = f"{plain(self.title, max(letters + 3 - len(note), 8))}, {note}"
            axes.tick_params(labelsize="small")
        else:
            axes.set_ylabel(plain(self.title, self.height // LETTER_WIDTH), parse_math=False)
        size = "small" if self.small else "medium"
        axes.set_title(note, {"fontsize": size}, "right", y=1, parse_math=False)

    def _draw(self, mark: Mark, axes: Axes) -> None:
        x, y, alike = mark.x, mark.y, [m for m in self.marks if m.kind == mark.kind]
        if mark.kind == "band":
            shade = 0.16 / len(alike) ** 0.6
            axes.fill_between(x, y[:, 0], y[:, 1], color=mark.colour, alpha=shade, linewidth=0)
            return
        if mark.kind == "line":
            axes.plot(x, y, color=mark.colour, linewidth=1.6 if len(alike) < 12 else 0.6)
            return
        low, high = axes.get_ylim()
        if mark.kind in ("crosses", "doses"):
            y = np.nan_to_num(y, nan=low if mark.kind == "crosses" else high).clip(low, high)
        [line] = axes.plot(x, y, color=mark.colour, marker=_MARKERS[mark.kind], linestyle="")
        count = sum(int(np.isfinite(m.y).sum()) for m in alike)
        line.set(clip_on=False, markerfacecolor="none", rasterized=count > MOST_OUTLINES)
        if mark.kind == "dots":
            size = float(np.clip(2 * math.sqrt(self.width / max(count, 1)), 3, 5))
            line.set(markersize=size, markerfacecolor=mark.colour, markeredgewidth=0)
            line.set(alpha=0.75 if count < self.width / 2 else 0.4, clip_on=True)
        elif mark.kind == "doses":
            line.set(markerfacecolor=mark.colour)

    def _limits(self, name: str) -> tuple[float, float]:
        """A loose mark widens the range by at most half, so that a blow-up hides no data."""
        log = name in self.logarithmic

        def placed(marks: Sequence[Mark]) -> Array:
            values = np.concatenate([np.empty(0), *(getattr(m, name).ravel() for m in marks)])
            values = np.log(values[values > 0]) if log else values
            return np.asarray(values[np.isfinite(values)])

        every, firm = placed(self.marks), placed([m for m in self.marks if not m.loose])
        if firm.size and (slack := np.ptp(firm) / (8 if log else 2)):
            every = every.clip(firm.min() - slack, firm.max() + slack)
        low, high = (every.min(), every.max()) if every.size else (0.0, 0.0)
        margin = (high - low) / 25 if high - low > 1e-11 * abs(high) else abs(high) / 10 or 1.0
        low, high = (np.exp if log else np.asarray)([low - margin, high + margin])
        return float(low), float(high)

    def _tick(self, axis: Axis, whole: bool) -> None:
        low_chart = self.height < 200 and isinstance(axis, YAxis)
        most = 3 if self.small or low_chart else 5
        low, high = axis.get_view_interval()
        axis.set_minor_locator(NullLocator())
        if axis.get_scale() == "log" and high > 8 * low:
            multiples = (1, 2, 5) if high < 40 * low else (1,)
            axis.set_major_locator(LogLocator(subs=multiples, numticks=most + 2))
            axis.set_major_formatter(lambda x, _: numeral(x).replace("-", "−"))
        else:
            axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole))
            formatter = ScalarFormatter(useOffset=high - low < 1e-4 * abs(high))
            formatter.set_powerlimits((-3, 5))
            axis.set_major_formatter(formatter)


def figure(
    charts: Sequence[Chart], legend: Sequence[tuple[str, str]] = (), x_label: str = "", y: str = ""
) -> Figure:
    """The charts as panels, in the user's own Matplotlib style. Small ones share their labels."""
    small = charts[0].small
    across = min(len(charts), math.ceil(math.sqrt(len(charts))) if small else 2)
    down = math.ceil(len(charts) / across)
    width, height = SMALL_PANEL_INCHES if small else PANEL_INCHES
    whole = Figure((across * width, down * height), layout="constrained")
    for number, chart in enumerate(charts, 1):
        chart.draw(whole.add_subplot(down, across, number))
    if small:
        whole.supxlabel(plain(x_label), parse_math=False)
        whole.supylabel(plain(y), parse_math=False)
    if legend:
        lines = [Line2D([], [], color=colour, label=plain(name, 28)) for name, colour in legend]
        key = whole.legend(handles=lines, loc="outside lower center", ncols=4, frameon=False)
        for text in key.get_texts():
            text.set_parse_math(False)
    return whole
