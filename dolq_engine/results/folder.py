"""A run's folder: made once, written by one process at a time, never overwritten."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from dolq_engine.data import storage
from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import InputError
from dolq_engine.results import migration
from dolq_engine.results.files import write_atomically, writing
from dolq_engine.results.journal import Journal

FORMAT = 2

MANIFEST = "run.json"
DATA = "data.json"
TEST = "test.json"
RESULT = "result.json"
REPORT = "report.html"
LOCK = ".dolq.lock"


class Manifest(BaseModel):
    """What was asked for. `parts` are the sub-folders of a batch, one for each problem."""

    format: int = FORMAT
    command: str = ""
    versions: dict[str, str] = {}
    settings: dict[str, Any] = {}
    parts: list[str] = []


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.journal = Journal(self.path / "journal.jsonl")
        self.record = self.path / "llm.jsonl"
        self._made = False

    def create(
        self,
        manifest: Manifest,
        data: Dataset | None = None,
        test: Dataset | None = None,
        replies: bytes = b"",
    ) -> None:
        """Start a run in a folder that is new or empty."""
        with self.drafting() as draft, draft.locked():
            draft.require_empty()  # another process may have come first
            draft.describe(manifest)
            if replies:
                draft.write({draft.record.name: replies})
            # The data come last, so a folder that has them is whole.
            for name, dataset in {TEST: test, DATA: data}.items():
                if dataset:
                    draft.write({name: storage.to_json(dataset)})

    @contextmanager
    def drafting(self) -> Iterator[Folder]:
        """Where to write the first files. A new folder then appears whole, or not at all."""
        self.require_empty()
        self._made = not self.path.exists()
        if not self._made:
            yield self
            return
        draft = self.path.with_name(f".{self.path.name}.{token_hex(4)}.draft")
        with writing(self.path):
            draft.mkdir(parents=True)
            try:
                yield Folder(draft)
                self.require_empty()
                draft.rename(self.path)  # which fails if a run has got there first
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def require_empty(self) -> None:
        leftovers = {LOCK, f".{MANIFEST}.draft"}
        if self.path.is_file() or any(file.name not in leftovers for file in self.path.glob("*")):
            what = "already holds a run" if self.has(MANIFEST) else "is not an empty folder"
            raise InputError(f"{self.path} {what}, and is never overwritten. Name a new folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The lock goes with the process, however that ends."""
        lock = FileLock(self.path / LOCK, timeout=0)
        with writing(self.path):
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another process is writing to {self.path}. Let it end, or stop it."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def discard_if_idle(self) -> None:
        """Undo a run that failed before any work, so that it can be put right under its name."""
        if self.journal.read()[0] or self.record.exists():
            return
        for name in (DATA, TEST, self.journal.path.name, MANIFEST, LOCK):
            (self.path / name).unlink(missing_ok=True)
        if self._made:
            with suppress(OSError):  # someone has put a file of their own there
                self.path.rmdir()

    def describe(self, manifest: Manifest) -> None:
        self.write({MANIFEST: manifest.model_dump_json(indent=1)})

    def write(self, files: Mapping[str, str | bytes]) -> None:
        for name, content in files.items():
            write_atomically(self.path / name, content)

    def store(self, result: str) -> None:
        """Write `result.json`. The report on an earlier result goes first, never to mislead."""
        with writing(self.path / REPORT):
            (self.path / REPORT).unlink(missing_ok=True)
        self.write({RESULT: result})

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def read[T](self, name: str, parse: Callable[[str], T]) -> T:
        """The file `name`, parsed. Raises `InputError` if it is missing or damaged."""
        path = self.path / name
        try:
            return parse(path.read_text(encoding="utf-8"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: {str(error).splitlines()[0]:.200}") from None

    def manifest(self) -> Manifest:
        if not self.has(MANIFEST):
            raise InputError(f"{self.path} is not a run folder: it has no {MANIFEST}.")
        version = self.read(MANIFEST, lambda text: json.loads(text)["format"])
        if version not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.path} is in format {version!r}, and this dolq-engine reads formats "
                f"up to {FORMAT}. Install a newer one."
            )
        return self.read(
            MANIFEST, lambda text: Manifest.model_validate(migration.manifest(json.loads(text)))
        )

    def parts(self) -> list[Folder]:
        names = self.manifest().parts
        if any(Path(name).name != name or name in ("", "..") for name in names):
            raise InputError(f"{self.path / MANIFEST} is damaged: a part lies outside the folder.")
        return [Folder(self.path / name) for name in names]

    def data(self) -> Dataset:
        self.manifest()
        return self.read(DATA, storage.from_json)

    def replies(self) -> bytes:
        return self.record.read_bytes() if self.record.exists() else b""

    def test(self) -> Dataset | None:
        return self.read(TEST, storage.from_json) if self.has(TEST) else None
