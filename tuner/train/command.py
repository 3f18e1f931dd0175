"""`tune train` and `python -m tuner.train`: from flags or a worker's variables to a running trainer.

argparse reads the flags, because an image has nothing else.
"""

import argparse
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from tuner.common.errors import UserError, did_you_mean
from tuner.train import TEST_VARIABLE
from tuner.train.distributed.ranks import find_rank, start_ranks
from tuner.train.libraries import import_torch
from tuner.train.loop.interrupts import Signals
from tuner.train.models import catalogue
from tuner.train.outputs.files import Outputs
from tuner.train.setting import Setting
from tuner.train.settings import SETTINGS, Settings

METAVARS = {bool: "BOOL", int: "N", float: "X", str: "TEXT"}


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, usage: str, description: str) -> None:
        super().__init__(command, f"{command} {usage}", description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{self.prog}: {message}; see `{self.prog} --help`")

    def add_option(self, usage: str, kind: type, help: str) -> None:
        flag, metavar = usage.split()
        self.add_argument(flag, metavar=metavar, type=kind, help=help)

    def add_settings(self, names: Iterable[str], *, show_defaults: bool = True) -> None:
        groups: dict[str, Any] = {}
        for setting in (SETTINGS[name] for name in names):
            if setting.group not in groups:
                groups[setting.group] = self.add_argument_group(setting.group)
            options: dict[str, Any] = {"dest": setting.name, "default": argparse.SUPPRESS}
            shape: dict[str, Any] = {"nargs": "+"} if setting.is_list else {}
            if setting.if_true:
                shape = {"nargs": "?", "const": setting.if_true}
            if setting.kind is bool:
                shape = {"nargs": "?", "const": True}
                negation = setting.flag.replace("--", "--no-")
                self.add_argument(negation, action="store_false", help=argparse.SUPPRESS, **options)
            text = _help(setting) if show_defaults else setting.help
            metavar = "NAME" if setting.choices else METAVARS[setting.kind]
            groups[setting.group].add_argument(setting.flag, metavar=metavar, help=text, **shape, **options)

    def read(self, arguments: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The options, and the settings that were given. `--lr_value` is as good as `--lr-value`."""
        options, unknown = self.parse_known_args([_dashed(argument) for argument in arguments])
        if unknown:
            word = unknown[0].partition("=")[0]
            flag, known = "--" + word.lstrip("-"), self._option_string_actions
            longer = [name for name in known if name.startswith(flag + "-")]
            hint = f"; did you mean {longer[0]}?" if longer else did_you_mean(flag, known)
            raise UserError(f"{self.prog}: there is no option {word}{hint or f'; see `{self.prog} --help`'}")
        values = {}
        for name, value in vars(options).items():
            if name in SETTINGS:
                try:
                    values[name] = SETTINGS[name].parse(" ".join(value) if isinstance(value, list) else value)
                except UserError as error:
                    raise UserError(f"{SETTINGS[name].flag}: {error}") from None
        return options, values


def _dashed(argument: str) -> str:
    flag, equals, value = argument.partition("=")
    return flag.replace("_", "-") + equals + value if flag.startswith("--") else argument


def _help(setting: Setting) -> str:
    choices = f" One of {', '.join(setting.choices)}." if setting.choices else ""
    shown = setting.default if isinstance(setting.default, str) else json.dumps(setting.default)
    return setting.help + choices + ("" if setting.default in (None, []) else f" Default: {shown}.")


def parser() -> Parser:
    flags = Parser(
        "tune train",
        "--data PATH [--model NAME] [--out DIR] [--SETTING VALUE ...]",
        "Train one model here and now, also under torchrun, srun or mpirun. "
        "Ctrl-C saves, and the same command continues. Try: tune train --data digits --epoch 5",
    )
    flags.add_option("--out DIR", str, "For metrics and checkpoints. Default: runs/DATASET_MODEL.")
    flags.add_option("--gpus N", int, "Start a rank on each of N GPUs (CPU ranks with --device cpu).")
    flags.add_option("--params FILE", str, "A JSON object of settings, such as a run's params.json.")
    flags.add_settings(SETTINGS)
    return flags


def main(arguments: Sequence[str]) -> int:
    signals = Signals()
    options, given = parser().read(arguments)
    rank_info = find_rank()
    if options.gpus is not None:
        if options.gpus < 0:
            raise UserError(f"--gpus: must be 0 or more, got {options.gpus}")
        if given.get("device") != "cpu":
            given["device"] = "cuda" if options.gpus else "cpu"
    runs = [_read_run(env, given, options.params, options.out) for env in _trial_environments()]
    if (options.gpus or 0) > 1 and "TUNE_LAUNCHER_PID" not in os.environ:
        if (count := rank_info.world_size) > 1:
            raise UserError(f"--gpus starts its own ranks, but a launcher has started {count}; leave it out")
        return start_ranks(options.gpus, arguments)
    if len(runs) > 1 and rank_info.world_size > 1:
        raise UserError("several trials can share a GPU only when each has one rank; set trials_per_gpu to 1")
    import_torch()
    from tuner.train.distributed.group import ProcessGroup
    from tuner.train.loop.run import train

    settings, outputs = runs[0]
    group = ProcessGroup(rank_info, settings.device, outputs.folder)
    if os.environ.get(TEST_VARIABLE):
        from tuner.train.evaluate.evaluator import score_on_test

        status = score_on_test(settings, outputs, group)
    else:
        status = train(runs, group, signals)
    group.close()
    return status


def _trial_environments() -> list[Mapping[str, str]]:
    """The variables of each trial that this process trains."""
    if not os.environ.get("TUNE_GROUP"):
        return [os.environ]
    shared = {name: value for name, value in os.environ.items() if name == "TUNE_DATA"}
    return [shared | member for member in _read_json(os.environ["TUNE_GROUP"])]


def _read_run(
    env: Mapping[str, str], given: dict[str, Any], params: str | None, out: str | None
) -> tuple[Settings, Outputs]:
    under_worker = out is None and bool(env.get("TUNE_METRICS"))
    params = params or (env.get("TUNE_PARAMS") if under_worker else None)
    values = _read_json(params) if params else {}
    if not isinstance(values, dict):
        raise UserError(f'{params} must hold one object of settings, such as {{"lr_value": 0.1}}')
    if under_worker and given:  # someone's own `command`, whose values need not all be our settings
        values = {name: value for name, value in values.items() if name in SETTINGS}
    settings = Settings.from_values(values | given)
    if settings.data is not None and (path := Path(settings.data).expanduser()).exists():
        settings = replace(settings, data=str(path.absolute()))  # so that `tune eval` finds it from anywhere
    if under_worker:
        return settings, Outputs.from_contract(env)
    name = f"{settings.dataset or catalogue.dataset_of(settings.model)}_{settings.model}".replace("/", "-")
    name = name.replace(catalogue.TIMM, "timm-")
    folder = Path(out or Path(env.get("TUNE_RUNS") or "runs") / name).expanduser()
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--out: {folder} is a file; give a folder")
    return settings, Outputs.in_folder(folder)


def _read_json(path: str) -> Any:
    try:
        return json.loads(Path(path).read_bytes())  # from bytes, it finds a BOM and UTF-16 by itself
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; give a JSON file of settings") from None
    except ValueError as error:
        raise UserError(f"{path} is not JSON: {error}; give a file like a run's params.json") from None
