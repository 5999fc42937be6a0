"""A run as the terminal sees it: what was read, the progress, the outcome."""

import secrets
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dolq_engine.cli.files import draw, require_plot
from dolq_engine.cli.output import say, stdout
from dolq_engine.cli.progress import Progress
from dolq_engine.errors import DolqError, InputError
from dolq_engine.report.terminal import show_result, show_summary
from dolq_engine.report.wording import count
from dolq_engine.results.folder import DATA, REPORT, Folder
from dolq_engine.run import resuming, trust
from dolq_engine.run.batch import Batch, slug
from dolq_engine.run.config import DEFAULT_CONFIG, read_config
from dolq_engine.run.engine import CUT_SHORT
from dolq_engine.run.importing import with_imports, with_problem
from dolq_engine.run.launching import for_task, launch, load_plugins, plan, read_data
from dolq_engine.run.result import Result
from dolq_engine.run.settings import configure, merge, normalised

RUNS = Path("dolq-runs")


def start(
    given: dict[str, Any], command: str, fitting: bool, plot: Path | None, force: bool
) -> None:
    require_plot(plot, force)
    values = _with_config(given, fitting)
    as_json = bool(values.pop("json", False))
    progress = Progress()
    settings = configure(values)
    settings, registry = load_plugins(with_problem(settings, settings.data, fitting), progress)
    settings = for_task(settings, fitting, progress)
    if not (settings.data or settings.example):
        if fitting:
            raise InputError("There are no data to fit. Name a file, or give --example NAME.")
        from dolq_engine.examples import DEFAULT_EXAMPLE

        say(f"No data were named, so this is the built-in {DEFAULT_EXAMPLE} example.")
        settings = settings.model_copy(update={"example": DEFAULT_EXAMPLE})
    out = Path(settings.out or new_folder(settings.example or Path(settings.data[0]).stem))
    settings = settings.model_copy(update={"out": str(out)})
    datasets = read_data(settings)
    jobs = plan(datasets, settings, command=command)
    progress.introduce(datasets[0])
    if len(jobs) > 1 and plot:
        raise InputError("--plot draws one problem. Afterwards, give it to show with a folder.")
    if len(jobs) > 1:
        say(f"That is the first of {len(jobs)} problems.")
    with _working(progress, out):
        outcome = launch(jobs, settings, registry, progress)
    _finish(outcome, out, as_json)
    draw(out, plot)


def resume(path: Path, given: dict[str, Any], as_json: bool) -> None:
    folder = Folder(path)
    progress = _reopened(folder)
    with _working(progress, path):
        outcome = resuming.resume(folder, given, progress)
    _finish(outcome, path, as_json)


def replay(path: Path, given: dict[str, Any], as_json: bool) -> None:
    folder = Folder(path)
    progress = _reopened(folder)
    out = Path(given.get("out") or new_folder("replay"))
    with _working(progress, out):
        outcome = resuming.replay(folder, given | {"out": out}, progress)
    _finish(outcome, out, as_json)


def _with_config(given: dict[str, Any], fitting: bool) -> dict[str, Any]:
    """Flags win over the file, and data on the command line replace the file's data."""
    config = given.pop("config", None)
    given, guesses = with_imports(normalised(given))
    names_data = "data" in given or "example" in given
    values = read_config(Path(config)) if config else {}
    if config is None and DEFAULT_CONFIG.is_file():
        if names_data:
            say(f"With data named, {DEFAULT_CONFIG} is read only if you add --config for it.")
        else:
            say(f"Reading {DEFAULT_CONFIG}.")
            values = read_config(DEFAULT_CONFIG)
            _require_harmless(values, given, fitting)
    replaced = {"data": (), "example": None} if names_data else {}
    return merge(guesses, normalised(values), replaced, given)


def _require_harmless(found: dict[str, Any], given: dict[str, Any], fitting: bool) -> None:
    theirs, ours = ({k: v for k, v in values.items() if k != "json"} for values in (found, given))
    if flags := trust.demands(theirs, ours, DEFAULT_CONFIG.parent, fitting):
        listed = "".join(f"\n  {flag}" for flag in flags)
        raise InputError(
            f"{DEFAULT_CONFIG} was found here, not named, so it may not run code, use an LLM or a "
            f"cluster, or reach outside its folder. It asks for:{listed}\n"
            f"If you trust it, add: --config {DEFAULT_CONFIG}"
        )


def new_folder(name: str) -> Path:
    """The random end keeps apart the runs that start in one second."""
    return RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{slug(name)}-{secrets.token_hex(2)}"


def _reopened(folder: Folder) -> Progress:
    progress = Progress()
    if not folder.parts() and folder.has(DATA):
        progress.introduce(folder.data())
    warn_if_torn(folder)
    return progress


@contextmanager
def _working(progress: Progress, path: Path) -> Iterator[None]:
    try:
        with progress.running():
            yield
    except (DolqError, KeyboardInterrupt, MemoryError) as error:
        if not isinstance(error, InputError) and Folder(path).journal.read()[0]:
            say(f"The finished rounds are kept. {how_to('show', path)}")
        raise


def _finish(outcome: Result | Batch, path: Path, as_json: bool) -> None:
    present(outcome, as_json)
    if Folder(path).has(REPORT):
        say(f"\nSaved in {path}. The report is {path / REPORT}")
    else:
        say(f"\nSaved in {path}. For the report: dolq-engine show {shlex.quote(str(path))}")
    if isinstance(outcome, Batch):
        if unfinished := outcome.unfinished:
            share = f"{len(unfinished)} of {len(outcome.names)}"
            raise DolqError(f"{share} problems are unfinished. {how_to('resume', path)}")
    elif failure := outcome.answer.failure:
        raise DolqError(f"{failure}\nThe best result so far is saved. {how_to('resume', path)}")
    elif outcome.answer.stopped in CUT_SHORT:
        say(how_to("resume", path))


def present(outcome: Result | Batch, as_json: bool) -> None:
    if as_json:
        print(outcome.to_json())
    elif isinstance(outcome, Result):
        show_result(outcome, stdout())
    else:
        show_summary(outcome.results, stdout())
    if isinstance(outcome, Batch):
        for at, reason in sorted(outcome.failures.items()):
            say(f"{outcome.names[at]}: {reason}", "yellow")


def warn_if_torn(folder: Folder) -> None:
    if torn := folder.journal.read()[1]:
        say(f"Warning: skipped {count(torn, 'torn line')} of {folder.journal.path}.", "yellow")


def how_to(command: str, path: Path) -> str:
    purpose = {"show": "See the best with", "resume": "Go on with"}[command]
    return f"{purpose}: dolq-engine {command} {shlex.quote(str(path))}"
