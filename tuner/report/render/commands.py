"""The commands that train a trial again, evaluate it and look at it, ready to paste into a shell."""

import shlex
from pathlib import Path

from tuner.report.load.folders import as_typed, short_path
from tuner.report.load.results import Result
from tuner.store.attempt import Attempt


def commands(result: Result, *, last: bool = False) -> list[tuple[str, str]]:
    """Each with its purpose. Where the data's path was not recorded, DATA stands for it."""
    sweep, params = result.sweep, result.record.params
    data = sweep.data or result.program.data_in_entry or "DATA"
    values = Attempt(result.trial.folder, result.record.attempts).files.params
    values_file = short_path(values) if values.is_file() else None
    found = [("Retrain", result.program.retrain_command(params, data, sweep.gpus, values_file))]
    if weights := checkpoint(result, last=last):
        evaluate = ["tune", "eval", "--data", data, "--load", short_path(weights)]
        found.append(("Evaluate", shlex.join(evaluate)))
    return found


def checkpoint(result: Result, *, last: bool = False) -> Path | None:
    folder = result.checkpoints
    return result.program.weights_file(folder, last=last) if folder else None


def confirm_command(result: Result) -> str | None:
    """For a winner that has not been repeated, where it can be."""
    if result.repeats or result.folder.is_standalone:
        return None
    return f"tune confirm {as_typed(result.folder.path)}"
