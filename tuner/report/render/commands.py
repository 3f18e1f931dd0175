"""The commands that train a trial again, evaluate it and look at it, ready to paste into a shell."""

import shlex
from pathlib import Path
from typing import Any

from tuner.classic.fields import FIELDS
from tuner.report.load.folders import LooseFolder
from tuner.report.load.opening import as_typed, short_path
from tuner.report.load.results import Result
from tuner.space.command import fill
from tuner.space.names import spell
from tuner.store.attempt import Attempt
from tuner.train.settings import SETTINGS


def commands(result: Result, *, last: bool = False) -> list[tuple[str, str]]:
    """Each with its purpose. Where the data's path was not recorded, DATA stands for it."""
    sweep, params = result.sweep, result.record.params
    data = sweep.data or sweep.sweep.fixed.get("data") or "DATA"
    if sweep.sweep.command is not None:
        command = shlex.join(fill(sweep.sweep.command, {"data": data} | params))
        return [("Retrain", f"mkdir -p retrained && {_variables(result)} {command}")]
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


def is_worth_showing(key: str, value: Any) -> bool:
    """Whether a fixed setting of the built-in trainer tells a reader something."""
    setting = SETTINGS.get(key)
    if setting is None or setting.label_only:
        return False
    return key in FIELDS or key == "model" or value != setting.default


def _variables(result: Result) -> str:
    """What a user's program expects of a worker."""
    attempt = Attempt(result.folder.trial_path(result.record), result.record.attempts)
    values = attempt.folder / "params.json"
    variables = result.sweep.sweep.env | {
        "TUNE_METRICS": "retrained/metrics.jsonl",
        "TUNE_CHECKPOINT_DIR": "retrained",
        "TUNE_OUTPUT_DIR": "retrained",
        "TUNE_STOP_FILE": "retrained/stop",
    }
    if values.is_file():
        variables["TUNE_PARAMS"] = short_path(values)
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())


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
