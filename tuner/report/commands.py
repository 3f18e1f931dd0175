"""The commands that train a trial again, evaluate it and look at it, ready to paste into a shell."""

import shlex
from pathlib import Path

from tuner.report.folders import LooseFolder
from tuner.report.opening import as_typed, short_path
from tuner.report.results import Result
from tuner.space.command import fill
from tuner.space.names import spell
from tuner.train.settings import SETTINGS


def commands(result: Result, *, last: bool = False) -> list[tuple[str, str]]:
    """Each with its purpose. Where the data's path was not recorded, DATA stands for it."""
    sweep, params = result.sweep, result.record.params
    data = sweep.data or sweep.sweep.fixed.get("data") or "DATA"
    if sweep.sweep.command is not None:
        return [("Retrain", shlex.join(fill(sweep.sweep.command, {"data": data} | params)))]
    train = ["tune", "train", "--data", data, "--out", "retrained"]
    if sweep.gpus > 1:  # batch statistics, and a batch given per GPU, depend on their number
        train += ["--gpus", str(sweep.gpus)]
    for name, setting in SETTINGS.items():
        is_set = name == "model" or params.get(name, setting.default) != setting.default
        if is_set and setting.affects_results and not setting.label_only:
            train += [setting.flag, spell(params[name])]
    found = [("Retrain", shlex.join(train))]
    if weights := checkpoint(result, last=last):
        found.append(
            ("Evaluate", shlex.join(["tune", "eval", "--data", data, "--load", short_path(weights)]))
        )
    return found


def checkpoint(result: Result, *, last: bool = False) -> Path | None:
    """The built-in trainer's checkpoint of the best epoch, or of the last."""
    folder = result.folder.checkpoints(result.record)
    file = folder and folder / ("last.pt" if last else "best.pt")
    return file if file and file.is_file() else None


def show_command(result: Result, out: str) -> str:
    return f"tune show {out} {shlex.quote(result.record.id)}"


def confirm_command(result: Result) -> str | None:
    """For a winner that has not been repeated, where it can be."""
    if result.repeats or isinstance(result.folder, LooseFolder):
        return None
    return f"tune confirm {as_typed(result.folder.path)}"
