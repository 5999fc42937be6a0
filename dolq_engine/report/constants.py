"""The one table of constants, which the terminal, the page and the exports all show."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from dolq_engine.model.statements import statements
from dolq_engine.report.numerals import interval, numeral
from dolq_engine.report.units import constant_units
from dolq_engine.results.answer import Answer, Slope, Value
from dolq_engine.results.stored import Stored, variables

Kind = Literal["constant", "derived", "combination"]
HEADINGS = {
    "value": "Value",
    "interval": "95% interval",
    "unit": "Unit",
    "spread": "Spread",
    "note": "",
}


@dataclass(frozen=True)
class Row:
    """A combination's `name` is its formula. Where experiments differ, this is their centre."""

    name: str
    estimate: Value
    kind: Kind
    fixed: bool = False
    varies: bool = False
    meaning: str = ""
    unit: str = ""

    @property
    def status(self) -> str:
        return "fixed" if self.fixed else "fitted" if self.estimate.interval else "open"

    @property
    def value(self) -> str:
        return numeral(self.estimate.value)

    @property
    def interval(self) -> str:
        """Or the word for why there is none."""
        return interval(*self.estimate.interval) if self.estimate.interval else self.status

    @property
    def spread(self) -> str:
        return "" if self.estimate.spread is None else numeral(self.estimate.spread, 2)

    @property
    def covariates(self) -> str:
        return ", ".join(_slope(name, x) for name, x in self.estimate.covariates.items())

    @property
    def note(self) -> str:
        kind: str = "" if self.kind == "constant" else self.kind
        meaning = f'"{self.meaning}"' if self.meaning else ""
        if self.varies:
            kind = "population's centre" if self.spread else "mean of the experiments"
        return ", ".join(filter(None, (meaning, kind, self.covariates)))


def table(result: Stored) -> list[Row]:
    """The `rows` with their units."""
    known = {variable.name: variable.unit for variable in variables(result.data)}
    units = constant_units(result.scenario().model, known)
    return [replace(row, unit=units.get(row.name, "")) for row in rows(result.answer)]


def columns(rows: list[Row]) -> dict[str, str]:
    """The fields that say something, with their headings."""
    return {key: text for key, text in HEADINGS.items() if any(getattr(row, key) for row in rows)}


def legend(rows: list[Row]) -> str:
    """What the spreads and slopes are, if there are any."""
    if not any(row.spread for row in rows):
        return ""
    slopes = any(not x.power for row in rows for x in row.estimate.covariates.values())
    return (
        "The spread is the SD between experiments. For a constant that keeps its sign it is that "
        "of the logarithm, so 0.2 is about 20%." + " A slope is on the same scale." * slopes
    )


def _slope(trait: str, slope: Slope) -> str:
    size = f"{numeral(slope.value, 2)} ({interval(*slope.interval, 2)})"
    return f"as {trait} to the power {size}" if slope.power else f"slope {size} on {trait}"


def rows(answer: Answer) -> list[Row]:
    """The constants, those that are defined by others, and the combinations that the data fix."""
    defined = {s.name for s in statements(answer.model) if s.kind == "definition"}
    words = re.findall(r"\w+", " ".join(answer.model))
    places = {name: place for place, name in enumerate(dict.fromkeys(words))}
    own = {name for fit in answer.experiments for name in fit.constants}
    found = [
        Row(
            name,
            x,
            "derived" if name in defined else "constant",
            name in answer.fixed,
            name in own,
            answer.meanings[name].text if name in answer.meanings else "",
        )
        for name, x in answer.constants.items()
    ]
    found.sort(key=lambda row: (row.kind == "derived", places.get(row.name, len(places))))
    return found + [Row(text, x, "combination") for text, x in answer.combinations.items()]
