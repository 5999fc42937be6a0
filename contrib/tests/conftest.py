from pathlib import Path

import pytest

from dolq_engine.plugin.registry import Registry


@pytest.fixture(scope="session")
def files():
    return {path.stem: path for path in Path(__file__).parents[1].glob("plugins/*.py")}


@pytest.fixture(scope="session")
def make(files):
    """Create a component as the engine does, from its entry point or its file."""
    registry = Registry(files.values())
    return lambda role, name, **options: registry.create(role, name, options)
