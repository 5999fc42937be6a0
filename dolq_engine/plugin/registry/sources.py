"""Where plugins come from: installed entry points and single files."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.abc import SourceLoader
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from dolq_engine.errors import InputError
from dolq_engine.hookspecs import PROJECT


@dataclass(frozen=True)
class PluginFile(SourceLoader):
    """A file with its text, so that every worker, on any machine, runs the same code."""

    path: str
    name: str
    source: bytes = field(repr=False)

    @staticmethod
    def read(file: str | Path | PluginFile) -> PluginFile:
        if isinstance(file, PluginFile):
            return file
        path = Path(str(file)).expanduser().resolve()
        try:
            return PluginFile(str(path), path.name, path.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read the plugin file {file}: {error.strerror}.") from None

    def get_filename(self, fullname: str) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        return self.source

    def load(self) -> ModuleType:
        # Named after its text, so that a file called `random.py` shadows nothing.
        name = f"_dolq_plugin_{hashlib.sha256(self.source).hexdigest()[:16]}"
        spec = spec_from_file_location(name, self.path, loader=self)
        assert spec is not None
        module = sys.modules[name] = module_from_spec(spec)
        self.exec_module(module)
        return module


@dataclass(frozen=True)
class Source:
    """A plugin not yet loaded. `provider` is its distribution, or its file's name."""

    name: str
    provider: str
    version: str
    load: Callable[[], object]
    installed: bool

    def __str__(self) -> str:
        return f"plugin {self.name!r} of {self.provider}" if self.installed else self.name


def sources(files: Iterable[str | Path | PluginFile]) -> Iterator[Source]:
    for point in entry_points(group=PROJECT):
        assert point.dist is not None
        about = point.dist.metadata
        yield Source(point.name, about["Name"], about["Version"], point.load, installed=True)
    for file in dict.fromkeys(map(PluginFile.read, files)):
        digest = hashlib.sha256(file.source).hexdigest()[:12]
        yield Source(f"plugin file {file.path}", file.name, digest, file.load, installed=False)
