"""The one table of constants, which the terminal, the page and the exports all show."""

from dataclasses import dataclass
from typing import Literal

from dolq_engine.model.statements import statements
from dolq_engine.report.numerals import interval, numeral
from dolq_engine.results.answer import Answer, Value

Kind = Literal["constant", "derived", "combination"]


@dataclass(frozen=True)
class Row:
    """A combination's `name` is its formula. Where experiments differ, the value is their mean."""

    name: str
    estimate: Value
    kind: Kind
    fixed: bool = False
    varies: bool = False
    meaning: str = ""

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
    def note(self) -> str:
        kind = "" if self.kind == "constant" else self.kind
        meaning = f'"{self.meaning}"' if self.meaning else ""
        return ", ".join(
            filter(None, (meaning, "mean of the experiments" if self.varies else kind))
        )


def rows(answer: Answer) -> list[Row]:
    """The constants, those that are defined by others, and the combinations that the data fix."""
    defined = {s.name for s in statements(answer.model) if s.kind == "definition"}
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
    return found + [Row(text, x, "combination") for text, x in answer.combinations.items()]
