"""Systems with known equations, and data made from them. The DoLQ paper's are the examples."""

from dataclasses import replace

from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import unknown
from dolq_engine.examples.observing import as_dataset, observe
from dolq_engine.examples.systems import load_suite

_SYSTEMS = {system.name: system for system in load_suite("paper")}

EXAMPLES = tuple(_SYSTEMS)
DEFAULT_EXAMPLE = "glider"


def load(name: str = DEFAULT_EXAMPLE) -> Dataset:
    """One trajectory without noise, with named variables and a description of the setting."""
    if name not in _SYSTEMS:
        raise unknown("example", name, EXAMPLES)
    system = _SYSTEMS[name]
    return replace(as_dataset(system, *observe(system), described=True), name=name)
