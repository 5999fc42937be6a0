"""A benchmark's outcomes, for the terminal and as JSON."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from pydantic_core import to_json
from rich import box
from rich.table import Table
from rich.text import Text

from dolq_engine.bench.outcomes import Outcome
from dolq_engine.bench.summary import figures, grouped, shares


def as_json(outcomes: Sequence[Outcome], settings: Mapping[str, Any]) -> str:
    summary = [
        {"method": method, "suite": suite, "shares": shares(group), "figures": _columns(group)}
        for (method, suite), group in grouped(outcomes, lambda o: (o.method, o.suite)).items()
    ]
    machine = {"platform": platform.platform(), "python": platform.python_version()}
    about = {"format": 1, "version": version("dolq-engine"), "machine": machine}
    whole = about | {"settings": settings, "summary": summary, "outcomes": outcomes}
    return to_json(whole, indent=1).decode() + "\n"


def summaries(outcomes: Sequence[Outcome]) -> Iterator[Table]:
    for (method, suite), group in grouped(outcomes, lambda o: (o.method, o.suite)).items():
        columns = _columns(group)
        table = _table(f"{method} on {suite}", *columns)
        for name in next(iter(columns.values())):
            table.add_row(name, *(_number(column[name]) for column in columns.values()))
        yield table
        if found := shares(group):
            table = _table("Over all conditions", "share", "of")
            for name, (hits, total) in found.items():
                table.add_row(name, f"{hits / total:.1%}", str(total))
            yield table


def listing(outcomes: Sequence[Outcome]) -> Iterator[Table]:
    """A row for each outcome. `gap` is by how many nats the truth scores better than the answer."""
    for (suite, condition), group in grouped(outcomes, lambda o: (o.suite, o.condition)).items():
        names = ("seed", "terms", "new start", "NMSE 2T", "verdict", "fault", "gap")
        table = _table(f"{suite}, {condition}", *names)
        for o in group:
            table.add_row(
                o.system,
                str(o.seed),
                f"{sum(o.judgement.terms)}/{len(o.judgement.terms)}",
                "yes" if o.judgement.generalizes else "no",
                _number(o.judgement.extended.integral),
                Text(o.failure[:200] if o.failure else o.verdict or ""),
                (o.fault or "").partition(" ")[0],
                _number(o.answer_score - o.true_score) if o.answer_score and o.true_score else "",
            )
        yield table


def _columns(outcomes: Sequence[Outcome]) -> dict[str, dict[str, float | None]]:
    groups = grouped(outcomes, lambda o: str(o.condition))
    return {condition: figures(group) for condition, group in groups.items()}


def _table(title: str, *columns: str) -> Table:
    table = Table(title, box=box.SIMPLE_HEAD, collapse_padding=True)
    for name in columns:
        table.add_column(name, justify="right", overflow="fold")
    return table


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
