"""Charts in SVG, which takes a fraction of the time that importing Matplotlib would."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from markupsafe import Markup

from dolq_engine.arrays import Array
from dolq_engine.errors import InputError
from dolq_engine.report.axes import Axis
from dolq_engine.report.templating import fill
from dolq_engine.results.files import write_atomically

# Okabe and Ito's colours, which colour-blind readers tell apart, without their faint yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
LETTER_WIDTH = 7


@dataclass(frozen=True, eq=False)
class Mark:
    """A band's `y` has two columns. A mark that is `loose` may leave the chart.

    Crosses that would leave it are drawn at its edge.
    """

    kind: Literal["line", "dots", "crosses", "band"]
    x: Array
    y: Array
    colour: str = COLOURS[0]
    loose: bool = False


@dataclass(frozen=True, eq=False)
class Chart:
    """`title` names what the vertical axis shows; `note` stands opposite it."""

    title: str
    x_label: str
    marks: Sequence[Mark]
    note: str = ""
    width: int = 440
    height: int = 250
    logarithmic: bool = False

    def unlabelled(self) -> "Chart":
        """For where the label below would be repeated."""
        return replace(self, x_label="", height=self.height - 18)

    def svg(self) -> Markup:
        across = _axis(self.marks, [mark.x for mark in self.marks])
        up = _axis(self.marks, [mark.y for mark in self.marks], self.logarithmic)
        top, bottom = 26, self.height - (40 if self.x_label else 22)
        y_ticks = up.ticks(max(3, (bottom - top) // 30), bottom, top)
        left = 10 + LETTER_WIDTH * max(self.width // 70, *(len(text) for _, text in y_ticks))
        right = self.width - 12
        longest = max(4, *(len(text) for _, text in across.ticks(8, left, right)))
        x_ticks = across.ticks(max(2, (right - left) // (LETTER_WIDTH * longest + 22)), left, right)
        width, height = right - left, bottom - top
        paths = [
            (mark, _path(mark, across.place(mark.x, 0, width), up.place(mark.y, height, 0), height))
            for mark in self.marks
        ]
        dots = sum(np.isfinite(mark.y).sum() for mark in self.marks if mark.kind == "dots")
        frame = {"left": left, "right": right, "top": top, "bottom": bottom}
        return Markup(
            fill(
                "chart.svg",
                chart=self,
                paths=paths,
                x_ticks=x_ticks,
                y_ticks=y_ticks,
                letters=(self.width - 10) // LETTER_WIDTH,
                dot=round(float(np.clip(2.2 * np.sqrt(width / max(dots, 1)), 3.6, 6)), 1),
                opacity=0.7 if dots < width / 2 else 0.35,
                **frame,
            )
        )


@dataclass(frozen=True, eq=False, repr=False)
class Figure:
    """Charts side by side. It shows itself in a notebook."""

    charts: Sequence[Chart]
    legend: Sequence[tuple[str, str]] = ()

    def save(self, path: str | Path) -> None:
        """Write it as an SVG file."""
        if Path(path).suffix.lower() != ".svg":
            raise InputError(f"Cannot save a plot as {path}: its name must end in .svg.")
        write_atomically(Path(path), self._repr_svg_())

    def _repr_svg_(self) -> str:
        return fill("figure.svg", figure=self, columns=min(2, len(self.charts)))


def _axis(marks: Sequence[Mark], values: Sequence[Array], logarithmic: bool = False) -> Axis:
    """A loose mark widens the range by at most half, so that a blow-up does not hide the data."""
    if logarithmic:
        values = [np.where(v > 0, v, np.nan) for v in values]
    firm = [v[np.isfinite(v)] for mark, v in zip(marks, values, strict=True) if not mark.loose]
    known = np.concatenate([*firm, np.empty(0)])
    if known.size and np.ptp(known):
        low, high = known.min(), known.max()
        slack, factor = (high - low) / 2, np.sqrt(high / low) if logarithmic else 0
        ends = (low / factor, high * factor) if logarithmic else (low - slack, high + slack)
        values = [v.clip(*ends) if mark.loose else v for mark, v in zip(marks, values, strict=True)]
    return Axis.around(values, logarithmic)


def _path(mark: Mark, x: Array, y: Array, height: int) -> str:
    if mark.kind == "crosses":  # a logarithmic axis has no place for zero
        y = np.nan_to_num(y, nan=height).clip(4, height - 4)
    known = np.isfinite(np.column_stack([x, y])).all(axis=1)
    x, y = x[known], y[known]
    if mark.kind == "band":
        x, y = np.r_[x, x[::-1]], np.r_[y[:, 0], y[::-1, 1]]
    points = [f"{a:.1f} {b:.1f}" for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    if mark.kind == "dots":
        return "".join(f"M{point}h0" for point in points)
    if mark.kind == "crosses":
        return "".join(f"M{point}m-3.5 -3.5l7 7m-7 0l7 -7" for point in points)
    return "M" + " ".join(points) if points else ""
