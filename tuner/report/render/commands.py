"""The commands that train a trial again, evaluate it and look at it, ready to paste into a shell."""

import shlex
from pathlib import Path

from tuner.report.load.folders import as_typed, short_path
from tuner.report.load.results import Result


def commands(result: Result) -> list[tuple[str, str]]:
    """The commands for a trial, each with its purpose. DATA stands for a path that was not recorded."""
    trainer = result.program.trainer
    data = result.sweep.data or (trainer and trainer.data_in_entry)
    retrain = command_for("retrain", result)
    found = [("Retrain", f"{retrain} --data DATA" if result.folder.is_standalone and not data else retrain)]
    if weights := checkpoint(result):
        evaluate = ["tune", "eval", "--data", data or "DATA", "--load", short_path(weights)]
        found.append(("Evaluate", shlex.join(evaluate)))
    return found


def command_for(verb: str, result: Result) -> str:
    """A command for the trial. It names the trial by its id, since its rank may change."""
    return f"tune {verb} {result.folder.as_typed} {result.record.short_id}"


def checkpoint(result: Result) -> Path | None:
    """The built-in trainer's weights: of the best epoch if that is what is judged, or else of the last."""
    folder, trainer = result.checkpoints, result.program.trainer
    return trainer.weights_file(folder, last=result.objective.judge != "best") if folder and trainer else None


def confirm_command(result: Result) -> str | None:
    """The command that repeats a winner on fresh seeds; None if it was repeated, or cannot be."""
    if result.repeats or result.folder.is_standalone:
        return None
    return f"tune confirm {as_typed(result.folder.path)}"
