"""The equations for a manuscript, rounded as in the report."""

from typing import TYPE_CHECKING

from dolq_engine.llm.text import plain
from dolq_engine.report import wording
from dolq_engine.report.model import Model
from dolq_engine.report.styles import LATEX

if TYPE_CHECKING:
    from dolq_engine.run.result import Result


def write(result: "Result", model: Model) -> str:
    labels = {v.name: wording.label(v) for v in wording.variables(result.data)}
    key = (plain(f"% {name}: {label}") for name, label in labels.items() if label != name)
    equations = " \\\\\n  ".join(result.notation.lines(model.equations, LATEX))
    return "\n".join(
        ["% Needs amsmath.", *key, r"\begin{align}", f"  {equations}", "\\end{align}\n"]
    )
