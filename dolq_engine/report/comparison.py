"""Rival runs side by side: one table, and one figure of the data with every model's line."""

import io
import math
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from dolq_engine.llm.text import plain
from dolq_engine.report import constants, wording
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness
from dolq_engine.report.traces import spread, traces
from dolq_engine.results.comparison import Standing, columns
from dolq_engine.results.stored import Stored

MOST_PANELS = 12
PANELS_A_ROW = 3
_DASHES = ("-", "--", "-.", ":")


def record(standing: Standing) -> dict[str, Any]:
    """A run's row of the table, as JSON values."""
    answer = standing.result.answer
    rows = constants.rows(answer)
    return {
        "run": standing.name,
        "model": answer.model,
        "constants": sum(row.kind == "constant" and not row.fixed for row in rows),
        "log_likelihood": answer.log_likelihood,
        "score": answer.score,
        "behind": standing.behind,
        "weight": standing.weight,
        "r2": answer.r2,
        "verdict": answer.verdict,
    }


def show(standings: list[Standing], console: Console) -> None:
    """`console` must not read markup."""
    figures = ("constants", "log-likelihood", "score", "behind", "weight", "lowest R²")
    table = Table(
        "run",
        *(Column(heading, justify="right") for heading in figures),
        "verdict",
        box=None,
        header_style="dim",
        pad_edge=False,
    )
    for row in map(record, standings):
        table.add_row(
            plain(row["run"], wording.LONGEST_TEXT),
            str(row["constants"]),
            *(f"{row[key]:,.2f}" for key in ("log_likelihood", "score", "behind")),
            f"{row['weight']:.0%}",
            goodness(min((x for x in row["r2"].values() if x is not None), default=None)),
            row["verdict"],
        )
    console.width = wording.LONGEST_TEXT  # a narrow terminal must not break the names
    console.print(table)
    for standing in standings:
        result = standing.result
        found = Notation(result.data, result.answer).lines(result.answer.equations)
        console.print("\n" + plain(standing.name, wording.LONGEST_TEXT), style="bold")
        for line in result.answer.model if result.is_given else found:
            console.print("  " + plain(line, wording.LONGEST_TEXT), style="cyan", soft_wrap=True)


def draw(standings: list[Standing], format: str) -> bytes:
    """A panel for each column of each experiment, or of as many as can be read."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    best = standings[0].result
    fitted, labels = columns(best), wording.labels(best.data)
    chosen = spread(len(best.data.experiments), max(MOST_PANELS // len(fitted), 1)).tolist()
    shown = traces(best, chosen)
    panels = [
        (trace, column)
        for trace in shown
        for column, name in fitted.items()
        if not all(map(math.isnan, trace.measured[name]))
    ][:MOST_PANELS]
    across = min(len(panels), PANELS_A_ROW)
    down = math.ceil(len(panels) / across)
    with rc_context({"text.parse_math": False, "axes.spines.top": 0, "axes.spines.right": 0}):
        figure = Figure((max(4.2 * across, 6.4), 3.2 * down + 0.8), layout="constrained")
        axes = [figure.add_subplot(down, across, k + 1) for k in range(len(panels))]
        for axis, (trace, column) in zip(axes, panels, strict=True):
            times = trace.times + _clock(best, trace.fit.name)
            axis.plot(times, trace.measured[fitted[column]], "o", color="0.45", markersize=3)
            axis.set(xlabel=plain(labels["t"]), ylabel=plain(labels[fitted[column]]))
            axis.set_title(plain(trace.fit.name) if len(best.data.experiments) > 1 else "")
        lines = {}
        for rank, standing in enumerate(standings):
            result = standing.result
            own = {fit.name: k for k, fit in enumerate(result.answer.experiments)}
            single = len(own) == len(best.data.experiments) == 1
            own = {shown[0].fit.name: 0} if single else own
            names = [trace.fit.name for trace in shown if trace.fit.name in own]
            drawn = dict(zip(names, traces(result, [own[x] for x in names]), strict=False))
            for axis, (trace, column) in zip(axes, panels, strict=True):
                if theirs := drawn.get(trace.fit.name):
                    label = f"{plain(standing.name)} (+{standing.behind:,.1f} nats)"
                    [lines[label]] = axis.plot(
                        theirs.simulated["t"] + _clock(result, theirs.fit.name),
                        theirs.simulated[columns(result)[column]],
                        color=f"C{rank}",
                        linestyle=_DASHES[rank % len(_DASHES)],
                    )
        figure.legend(lines.values(), lines, loc="outside upper left", frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format=format)
    return file.getvalue()


def _clock(result: Stored, experiment: str) -> float:
    """The data's time at which the model's is zero."""
    first = result.data.experiments[result.number(experiment)].times[0]
    return float(first) if result.answer.timing.own_clocks else 0.0
