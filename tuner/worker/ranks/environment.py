"""What a trial's program is given: its command, its variables and its files."""

import os
import socket
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.cluster.allocation import Allocation
from tuner.cluster.containers.images import describe_image, python_in
from tuner.common.files import write_json
from tuner.programs.code import FrozenCode
from tuner.programs.program import Runtime
from tuner.worker.attempts.running import RunningAttempt
from tuner.worker.ranks.rank import RankPlan


def plan_ranks(runs: Sequence[RunningAttempt], code: FrozenCode, allocation: Allocation) -> RankPlan:
    """Several are trials that share one process."""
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
    )
    for run in runs:
        values = program.values(run.isolation.redirected(run.claim.spec.params), runtime)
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
    return RankPlan(
        command=isolation.redirected(program.arguments(params, runtime)),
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
        patterns=sweep.program.metrics.regex,
        metric=sweep.search.metric,
        progress_key=sweep.program.progress.key,
        printers=request.gpus if has_own_ranks else 1,
        is_guarded=runs[0].pauser.is_watched,
    )


def free_port() -> int:
    """Rank 0 runs on this node. Should the port be taken before it binds, the trial is started again."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
