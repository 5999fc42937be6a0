"""Showing a stored run, however far it got."""

import json

from dolq_engine.cli.output import say, stdout
from dolq_engine.cli.progress import Progress
from dolq_engine.cli.session import how_to, present, warn_if_torn
from dolq_engine.errors import DolqError
from dolq_engine.plugin.roles.events import RoundFinished
from dolq_engine.report.notation import Notation
from dolq_engine.results.folder import FORMAT, REPORT, RESULT, Folder
from dolq_engine.run import batch
from dolq_engine.run.engine import write_report
from dolq_engine.run.result import Result


def show(folder: Folder, as_json: bool) -> None:
    if folder.parts():
        whole = batch.load(folder)
        present(whole, as_json)
        if whole.solved and folder.has(RESULT) and not folder.has(REPORT):
            batch.write_report(folder, whole, Progress())
        if whole.unfinished:
            say(f"{len(whole.unfinished)} unfinished. {how_to('resume', folder.path)}")
        return
    warn_if_torn(folder)
    rounds = folder.journal.read()[0]
    result = Result.load(folder.path) if folder.has(RESULT) else None
    # A resumed run that was killed may have got further than the result that it left.
    if result and (result.answer.stopped == "finished" or len(rounds) <= len(result.run.rounds)):
        present(result, as_json)
        if not folder.has(REPORT):
            write_report(folder, result, Progress())
        if folder.has(REPORT):
            say(f"\nThe report is {folder.path / REPORT}")
    elif rounds:
        _show_round(rounds[-1], folder, as_json)
        say(f"The run has not finished. {how_to('resume', folder.path)}", "yellow")
    else:
        raise DolqError(f"The run has finished no round. {how_to('resume', folder.path)}")


def _show_round(best: RoundFinished, folder: Folder, as_json: bool) -> None:
    if as_json:
        fields = json.loads(best.model_dump_json())
        print(json.dumps({"format": FORMAT, "finished": False, **fields}, indent=1))
        return
    say(f"Best so far, after round {best.round}", "bold", stdout())
    for line in Notation(folder.data()).lines(best.equations):
        say(f"  {line}", "cyan", stdout())
