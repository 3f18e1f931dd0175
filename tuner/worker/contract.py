"""What a trial's program is given: its command, its variables and its files."""

import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tuner.cluster.containers.images import describe_image, python_in
from tuner.cluster.request import Request
from tuner.files import write_json
from tuner.space.command import fill
from tuner.space.sweep import Params
from tuner.store.code import FrozenCode
from tuner.store.profile import Profile
from tuner.store.sweeps import Version
from tuner.train.settings import SETTINGS
from tuner.worker.claims import Claim
from tuner.worker.rank import DATA_MARK


def plan_ranks(claims: Sequence[Claim], code: FrozenCode, *, master: str, cache: str) -> dict[str, Any]:
    """All that `rank.py` needs. Several claims are built-in trials that share one process."""
    first, version = claims[0], claims[0].version
    sweep, profile = version.sweep, Profile.from_json(version.profile)
    request = Request.from_json(version.request)
    trials = [_trial_variables(claim, profile) for claim in claims]
    sharers = sweep.resources.trials_per_gpu if sweep.command else 1
    cores = max(1, request.cpus_per_task // sharers)
    env = {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": str(cores)} | profile.env | sweep.env | trials[0]
    env |= {
        "WORLD_SIZE": str(request.nodes * request.tasks_per_node),
        "LOCAL_WORLD_SIZE": str(request.tasks_per_node),
        "MASTER_ADDR": master,
        "MASTER_PORT": str(free_port()),
        "TUNE_CPUS": str(cores),
        "TUNE_GPUS": str(request.gpus),
        "TUNE_NODES": str(request.nodes),
    }
    if len(claims) > 1:
        env["TUNE_GROUP"] = str(first.attempt.folder / "group.json")
        write_json(first.attempt.folder / "group.json", trials, durable=False)
    if describe_image(version.image, profile) == "none" and "PATH" not in env:
        # `python` is the user's own if they have one, and otherwise the one that runs tune.
        env["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    has_project = code.project.is_dir()
    folders = [str(first.trial.folder.parent.parent), *version.links, *_weights(version, first.spec.params)]
    return {
        "command": _command(version, first.spec.params, code, profile),
        "env": env,
        "profile": version.profile,
        "image": version.image,
        "binds": sweep.binds,
        "folders": [folder for folder in folders if Path(folder).exists()],
        "workdir": str(code.project if has_project else first.trial.output_folder),
        "gpus": request.gpus > 0,
        "data": data_of(version, first.spec.params),
        "stage": profile.backend == "slurm" and profile.stage and sweep.resources.stage,
        "cache": cache,
    }


def free_port() -> int:
    """Rank 0 runs on this node. Should the port be taken before it binds, the trial is started again."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def data_of(version: Version, params: Params) -> str | None:
    """An own program's key named `data` is its own affair."""
    return None if version.sweep.command and "data" in params else version.data


def _trial_variables(claim: Claim, profile: Profile) -> dict[str, str]:
    attempt = claim.attempt
    write_json(attempt.folder / "params.json", _params(claim, profile), durable=False)
    paths = {
        "TUNE_PARAMS": attempt.folder / "params.json",
        "TUNE_METRICS": attempt.metrics_file,
        "TUNE_CHECKPOINT_DIR": attempt.checkpoints,
        "TUNE_STOP_FILE": attempt.stop_file,
        "TUNE_OUTPUT_DIR": claim.trial.output_folder,
        "TUNE_PROGRESS": attempt.progress_file,
    }
    return {name: str(path) for name, path in paths.items()}


def _params(claim: Claim, profile: Profile) -> Params:
    """The trial's own values, with the speed settings of the latest submission."""
    version = claim.version
    if version.sweep.command:
        return claim.spec.params
    speed = {key: value for key, value in version.sweep.fixed.items() if not SETTINGS[key].affects_results}
    device = "cuda" if version.gpus and not profile.fake_gpus else "cpu"
    params = claim.spec.params | speed | {"data": version.data}
    if params.get("weights"):
        params["weights"] = _weights(version, params)[0]
    return params | ({"device": device} if params.get("device", "auto") == "auto" else {})


def _weights(version: Version, params: Params) -> list[str]:
    given = None if version.sweep.command else params.get("weights")
    return [str(Path(version.project, Path(given).expanduser()))] if given else []


def _command(version: Version, params: Params, code: FrozenCode, profile: Profile) -> list[str]:
    if not version.sweep.command:
        return [python_in(version.image, profile), str(code.entry("train"))]
    command = [code.in_copy(argument, Path(version.project)) for argument in version.sweep.command]
    return fill(command, {"data": DATA_MARK} | params)
