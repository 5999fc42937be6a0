"""The table of constants, with every digit, for a spreadsheet."""

import csv
import io
import re

from dolq_engine.report import constants, wording
from dolq_engine.results.scenario import Scenario
from dolq_engine.results.stored import Stored


def write(result: Stored, scenario: Scenario) -> str:
    """Each experiment's own constants follow the shared ones and the means."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(
        ["name", "value", "low", "high", "status", "kind", "experiment", "unit", "spread"]
    )
    rows = constants.table(result)
    units = {row.name: _inert(row.unit) for row in rows}
    for row in rows:
        low, high = row.estimate.interval or ("", "")
        kind = "mean" if row.varies else row.kind
        cells = [_inert(row.name), row.estimate.value, low, high, row.status, kind, ""]
        table.writerow([*cells, units[row.name], row.estimate.spread])
    for fit in result.answer.experiments:
        for name, value in fit.constants.items():
            cells = [_inert(name), value, "", "", "fitted", "constant", _inert(fit.name)]
            table.writerow([*cells, units.get(name), ""])
    return text.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and some split cells at `;` too."""
    line = wording.visible(text).replace("\n", " ")
    return re.sub(r"(^|;)(?=[ \"]*[-+=@])", r"\1'", line)
