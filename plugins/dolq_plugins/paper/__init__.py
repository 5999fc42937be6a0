"""The `paper` preset: DoLQ as published (Song, Shin and Lee, arXiv 2605.07323)."""

from typing import Any

from dolq_engine.api import Method, hookimpl
from dolq_plugins.paper.method import Rates

PRESET = {
    "method": "rates",
    "iterations": 100,
    "patience": 100,
    "max_tokens": 100_000_000,  # out of reach, so that all the rounds are played
    "proposer": ["llm"],
    "optimizer": "de",
    "options": {"de": {"polish": True}, "llm": {"style": "paper"}, "scientist": {"style": "paper"}},
}


@hookimpl
def dolq_presets() -> dict[str, dict[str, Any]]:
    return {"paper": PRESET}


@hookimpl
def dolq_methods() -> dict[str, type[Method]]:
    return {"rates": Rates}
