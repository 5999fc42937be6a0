"""Going on with a stored run, or repeating it, by playing it again with its recorded replies.

A folder may come from anyone. So no code is run and no address is used on its word alone.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dolq_engine.errors import InputError
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.results.folder import DATA, REPORT, RESULT, Folder
from dolq_engine.run import batch, engine, trust
from dolq_engine.run.batch import Batch
from dolq_engine.run.engine import CUT_SHORT, Job, Observer
from dolq_engine.run.launching import launch, load_plugins
from dolq_engine.run.result import Result
from dolq_engine.run.settings import Settings, configure, normalised

# What may change in mid-run: how long it goes on, where it runs and which LLM answers.
BUDGETS = {"iterations", "patience", "time_limit", "max_tokens"}
PLACES = {"plugin", "jobs", "scheduler", "out"}


def resume(folder: Folder, given: Mapping[str, Any], observe: Observer) -> Result | Batch:
    """Finish what is unfinished. A run that ended on a budget goes on if `given` has a new one."""
    parts = folder.parts() or [folder]
    finished = {at: result for at, part in enumerate(parts) if (result := _finished(part, given))}
    if len(finished) == len(parts) and folder.has(RESULT) and not _is_stale(folder):
        observe(Notice(text="This run has finished already."))
        if folder.parts():
            whole = batch.load(folder)
            if not folder.has(REPORT):
                batch.write_report(folder, whole, observe)
            return whole
        if not folder.has(REPORT):
            engine.write_report(folder, finished[0], observe)
        return finished[0]
    settings, registry = _restore(folder, given, observe, offline=False)
    jobs = [_job(part, settings) for part in parts]
    with folder.locked():
        _update(folder, settings)
    if not folder.parts():
        result = engine.play_in(folder, jobs[0], registry, observe)
        engine.write_report(folder, result, observe)
        return result
    for part in parts:
        with part.locked():
            _update(part, settings)
    with batch.pool_for(jobs, observe) as pool:
        whole = Batch([job.data.name for job in jobs], finished)
        return batch.play(pool, folder, jobs, whole, observe)


def replay(folder: Folder, given: Mapping[str, Any], observe: Observer) -> Result | Batch:
    """Repeat the run into the folder `given["out"]`, with no LLM server."""
    settings, registry = _restore(folder, given, observe, offline=True)
    jobs = [replace(_job(part, settings), offline=True) for part in folder.parts() or [folder]]
    return launch(jobs, settings, registry, observe)


def _finished(folder: Folder, given: Mapping[str, Any]) -> Result | None:
    if not folder.has(RESULT):
        return None
    result = Result.load(folder.path)
    stopped = result.answer.stopped
    goes_on = stopped in CUT_SHORT or (stopped != "finished" and BUDGETS & given.keys())
    return None if goes_on else result


def _is_stale(folder: Folder) -> bool:
    """Whether a batch's own result was written while some of its problems were unfinished."""
    return folder.read(RESULT, lambda text: bool(json.loads(text).get("unfinished")))


def _job(part: Folder, settings: Settings) -> Job:
    if not part.has(DATA):
        raise InputError(f"{part.path} was stopped before its data were saved. Start it anew.")
    manifest = part.manifest()
    own = {"seed": manifest.settings.get("seed", 0), "repeats": 1, "each": False}
    settings = settings.model_copy(update=own)
    return Job(part.data(), settings, part.test(), manifest.command, part.replies())


def _update(folder: Folder, settings: Settings) -> None:
    """Store the new budgets, so that the next resume or replay has them too."""
    manifest = folder.manifest()
    budgets = settings.model_dump(include=BUDGETS)
    folder.describe(manifest.model_copy(update={"settings": manifest.settings | budgets}))


def _restore(
    folder: Folder, given: Mapping[str, Any], observe: Observer, offline: bool
) -> tuple[Settings, Registry]:
    manifest = folder.manifest()
    if not manifest.settings:
        raise InputError(f"{folder.path} holds a result, but no settings to run it with.")
    asked = configure(given)
    for name in asked.model_fields_set - BUDGETS - PLACES - set(trust.COMPONENTS):
        raise InputError(f"A stored run keeps its {name}. To change that, start a new run.")
    files = trust.plugin_files(manifest.settings.get("plugin", ()))
    if len(asked.plugin) < len(files):
        raise InputError(
            f"The run used plugin files, which are never run on a folder's word. "
            f"If you trust them, add: {' '.join(files)}"
        )
    stored = {key: v for key, v in normalised(manifest.settings).items() if key not in PLACES}
    settings, registry = load_plugins(configure(stored, asked.given()), observe)
    if flags := trust.addresses(stored, asked.given(), registry, offline):
        raise InputError(
            "The run had settings that say where requests and keys go, which are never taken on "
            f"a folder's word. If you trust them, add: {' '.join(flags)}"
        )
    now = engine.versions(registry)
    if changed := [name for name, then in manifest.versions.items() if now.get(name) != then]:
        text = f"Changed since the run began, so its course may differ: {', '.join(changed)}."
        observe(Notice(text=text, level="warning"))
    return settings, registry
