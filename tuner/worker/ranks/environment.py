"""What a trial's program is given: its command, its variables and its files."""

import os
import re
import socket
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.cluster.allocation import Allocation
from tuner.cluster.containers.images import describe_image, python_in
from tuner.common.files import write_json
from tuner.metrics.sources.jsonl import WANDB_LOG
from tuner.programs.code import FrozenCode
from tuner.programs.command.shell import after_setup
from tuner.programs.program import Runtime
from tuner.store import format_1
from tuner.worker.attempts.running import RunningAttempt
from tuner.worker.ranks.rank import RankPlan

# A program that finds one of these takes itself for one rank of several, and starts none of its own.
OF_A_RANK = ["RANK", "LOCAL_RANK", "GROUP_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"]
OF_A_RANK += ["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE", "SLURM_PROCID", "SLURM_LOCALID"]


def plan_ranks(runs: Sequence[RunningAttempt], code: FrozenCode, allocation: Allocation) -> RankPlan:
    """What the ranks are to run. Several `runs` are trials that share one process."""
    first, files = runs[0].claim, runs[0].files
    version, isolation = first.version, runs[0].isolation
    params = isolation.redirected(first.spec.params)
    sweep, profile, request, program = version.sweep, version.profile, version.request, version.program
    runtime = Runtime(
        python=python_in(version.image, profile),
        code=code,
        project=Path(version.project),
        data=version.data,
        has_gpus=version.gpus > 0 and not profile.fake_gpus,
        files=files,
        redirected=isolation.redirected,
        seed=None if program.trainer else runs[0].continuing.seed_spelling(),
    )
    for run in runs:
        values = program.values(run.isolation.redirected(run.claim.spec.params), runtime)
        if program.trainer and version.results_format == 1 and values.get("decoder", "auto") == "auto":
            values["decoder"] = format_1.decoder(first.trial.out, run.claim.spec.run) or "auto"
        write_json(run.files.params, values, durable=False)
        run.pauser.begin()
    runtime = replace(runtime, checkpoint=runs[0].pauser.checkpoint)
    program.prepare(params, runtime)
    trials = [run.files.variables() for run in runs]
    cores = max(1, request.cpus_per_task // program.processes)
    env = (
        {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": str(cores)}
        | isolation.variables(profile.env | sweep.env)
        | trials[0]
    )
    env |= {
        "WORLD_SIZE": str(request.nodes * request.tasks_per_node),
        "LOCAL_WORLD_SIZE": str(request.tasks_per_node),
        "MASTER_ADDR": allocation.master_address,
        "MASTER_PORT": str(free_port()),
        "TUNE_CPUS": str(cores),
        "TUNE_GPUS": str(request.gpus),
        "TUNE_NODES": str(request.nodes),
    }
    env |= program.trainer.format_env(version.results_format) if program.trainer else {}
    env |= _for_watching(runs[0]) if program.has_working_folder else {}
    if sweep.resources.launch == "per_node" and request.nodes == 1:
        env.setdefault("PET_MASTER_PORT", env["MASTER_PORT"])  # torchrun's; trials on a node must differ
    if len(runs) > 1:
        env["TUNE_GROUP"] = str(first.attempt.folder / "group.json")
        write_json(first.attempt.folder / "group.json", trials, durable=False)
    if describe_image(version.image, profile) == "none" and "PATH" not in profile.env | sweep.env:
        # `python` is the user's own if they have one, and otherwise the one that runs tune.
        env["PATH"] = os.pathsep.join(
            [env.get("PATH", os.environ.get("PATH", os.defpath)), str(Path(sys.executable).parent)]
        )
    workdir = code.project if code.project.is_dir() else files.output
    has_own_ranks = request.tasks_per_node == 1 and request.gpus > 1
    weights = program.trainer.input_files(params, runtime) if program.trainer else []
    folders = [str(first.trial.out), *version.links, *weights]
    command, setup = isolation.redirected(program.arguments(params, runtime)), isolation.setup()
    is_by_hand = sweep.resources.launch == "per_node" and request.nodes == 1 and not program.trainer
    needed = " ".join([setup, *(sweep.command or ())])
    return RankPlan(
        command=after_setup(setup, command, code.importable) if setup else command,
        env=env,
        profile=profile,
        image=version.image,
        binds=sweep.binds,
        folders=[folder for folder in folders if Path(folder).exists()],
        workdir=str(files.work if program.has_working_folder else workdir),
        gpus=request.gpus > 0,
        data=program.data(params, runtime),
        stage=allocation.has_queue and profile.stage and sweep.resources.stage,
        cache=allocation.cache,
        client=str(code.importable) if program.has_working_folder else None,
        patterns=sweep.program.metrics.printed,
        metric=sweep.search.metric,
        progress_key=sweep.program.progress.key,
        printers=request.gpus if has_own_ranks else 1,
        is_guarded=runs[0].pauser.is_watched,
        unset=[name for name in OF_A_RANK if is_by_hand and not re.search(rf"\$\{{?{name}\b", needed)],
    )


def _for_watching(run: RunningAttempt) -> dict[str, str]:
    """The variables that turn on `tuner/client/_parsers.py` and `_rehearsal.py`."""
    version, env = run.claim.version, {"TUNE_RECEIVED": str(run.files.received)}
    if version.sweep.program.metrics.wandb or version.rehearsal:
        env |= {"TUNE_WANDB": WANDB_LOG.format(output=run.files.output), "WANDB_MODE": "disabled"}
    if version.rehearsal:
        pace = version.rehearsal.pace if run.attempt.number == 1 else 0
        env |= {"TUNE_REHEARSAL": str(pace), "TUNE_REHEARSAL_BEGAN": str(time.time())}
    return env


def free_port() -> int:
    """A port that is free on this node, for rank 0. If it is taken meanwhile, the trial is started again."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
