import pytest

from dolq_engine.data.layout import Layout
from dolq_engine.data.reading import read


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def load(write):
    """Read one source, which may be the content of a file, into one dataset."""

    def load(source, **layout):
        source = write(source) if isinstance(source, str | bytes) else source
        [dataset] = read([source], Layout(**layout))
        return dataset

    return load
