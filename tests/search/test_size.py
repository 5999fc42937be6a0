"""Many states, progress while a round lasts, and a problem that memory cannot hold."""

import numpy as np
import pytest

from dolq_engine import discover
from dolq_engine.api import Leading, RoundFinished
from dolq_engine.errors import InputError
from dolq_engine.search import clock, memory


def test_a_ring_of_many_states_has_no_term_to_spare(measure, terms):
    def rates(t, *x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    start = np.random.default_rng(0).normal(2, 3, 20)
    found = terms(discover(measure(rates, start, 5, rows=200, noise=0.01)))

    assert len(found) == 20
    for own in found.values():
        assert sorted(own.values()) == pytest.approx([-1, -1, 1, 8], rel=0.05)


def test_the_best_model_is_told_before_a_round_ends(predation, monkeypatch):
    monkeypatch.setattr(clock, "PULSE", 0)
    events = []

    discover(predation(noise=0.01), observe=events.append)

    first = next(event for event in events if isinstance(event, Leading | RoundFinished))
    assert isinstance(first, Leading)
    assert list(first.equations) == ["x0", "x1"]


def test_a_lack_of_memory_is_told_before_the_search(predation, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10_000)
    events = []

    with pytest.raises(InputError, match="120 rows of 2 states needs over"):
        discover(predation(), observe=events.append)
    assert not events
