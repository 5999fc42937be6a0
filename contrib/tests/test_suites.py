from pathlib import Path

import pytest

from dolq_engine.examples.systems import load_suite

FIELDS = [*load_suite("fields-tune"), *load_suite("fields-report")]


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "suites")


def test_every_system_of_the_fields_suite_is_identifiable():
    from identifiability import MAX_RELATIVE_ERROR, worst_relative_error

    assert [s.name for s in FIELDS if not worst_relative_error(s) < MAX_RELATIVE_ERROR] == []


def test_an_unexcited_term_is_not():
    from identifiability import MAX_RELATIVE_ERROR, worst_relative_error

    faint = {"rhs": ("-x0 - x0**3",), "starts": ((0.05,), (2.0,)), "t_end": 4}
    assert worst_relative_error(FIELDS[0].model_copy(update=faint)) > MAX_RELATIVE_ERROR


def test_the_stored_random_systems_are_what_their_seeds_give():
    from random_systems import IDS, random_system

    stored = {system.id: system for system in FIELDS}
    assert [random_system(number) for number in IDS] == [stored[number] for number in IDS]
