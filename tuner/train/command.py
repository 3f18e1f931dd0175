"""`tune train` and `python -m tuner.train`: from flags or a worker's variables to a running trainer."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.errors import UserError
from tuner.train.distributed.launch import start_ranks
from tuner.train.distributed.ranks import find_rank
from tuner.train.failures import exit_status
from tuner.train.flags import Parser
from tuner.train.libraries import import_torch
from tuner.train.loop.interrupts import Signals
from tuner.train.models import catalogue
from tuner.train.outputs.files import Outputs
from tuner.train.settings import SETTINGS, Settings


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
    return exit_status(lambda: _run(arguments))


def _run(arguments: Sequence[str]) -> int:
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
