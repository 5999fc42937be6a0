"""Find the differential equations behind measured time series."""

from importlib import import_module
from typing import TYPE_CHECKING

from dolq_engine.errors import DolqError, InputError
from dolq_engine.loading import LOADING

if TYPE_CHECKING:
    from dolq_engine.run.interface import discover, fit
    from dolq_engine.run.result import Result

__all__ = ["DolqError", "InputError", "Result", "discover", "fit"]

# Imported on first use, so that `dolq-engine --help` needs no NumPy, SciPy or SymPy.
_HOMES = {"Result": "run.result", "discover": "run.interface", "fit": "run.interface"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with LOADING:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
