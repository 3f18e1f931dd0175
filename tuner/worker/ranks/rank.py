"""One rank, on its node: sets its variables, enters the container, and notes how it ended.

srun's own exit status cannot tell the rank that failed from those it killed in consequence, and
after a node failure it can even be 0 (seen with Slurm 22.05).
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.cluster.containers.binds import data_binds
from tuner.cluster.containers.images import node_local_folder, wrap
from tuner.common.errors import UserError
from tuner.common.files import publish_folder, read_json
from tuner.metrics.sources.printed import Printed
from tuner.store.profile import Profile
from tuner.worker.ranks import descendants
from tuner.worker.ranks.relay import Reporter, relay
from tuner.worker.ranks.staging import staged
from tuner.workspace.trial_files import DATA_MARK

FIRST_FAILURE = "first-failure"
EXITED_WELL = "exited-0"  # rank 0 did, and of its own accord
TERMINATED = "terminated"  # a rank got SIGTERM; under GraceTime, the worker itself gets none

PASSED_ON = ("NCCL_", "GLOO_", "SLURM_", "TORCH_")

_terminated = threading.Event()


@dataclass(frozen=True)
class RankPlan:
    """All that the worker tells its ranks."""

    command: list[str]
    env: dict[str, str]
    profile: Profile
    image: str | None
    binds: list[str]  # as the user wrote them
    folders: list[str]  # further ones to bind
    workdir: str
    gpus: bool
    data: str | None
    stage: bool
    cache: str
    client: str | None  # the folder from which it can import tuner.client
    patterns: list[str]  # of the metrics in what it prints
    metric: str
    progress_key: str
    printers: int  # ranks that it starts by itself
    is_guarded: bool  # the worker ends it between saves, so SIGTERM is kept from it
    unset: list[str]  # variables that it must not have, though tune or srun sets them


def cache_folder(profile: Profile, name: str) -> Path:
    # The node's name too: test clusters, and some real ones, share this folder between nodes.
    return node_local_folder(profile) / name / os.environ.get("SLURMD_NODENAME", socket.gethostname())


def main() -> None:
    plan_file = Path(sys.argv[1])
    stored = read_json(plan_file)
    plan = RankPlan(**stored | {"profile": Profile(**stored["profile"])})
    by_srun = len(sys.argv) < 3
    rank = int(os.environ["SLURM_PROCID"] if by_srun else sys.argv[2])
    local_rank = int(os.environ["SLURM_LOCALID"]) if by_srun else rank
    try:
        argv, environment = _prepare(plan, plan_file.parent, rank, local_rank)
        status = _run(argv, environment, plan, rank, by_srun=by_srun)
    except UserError as error:
        print(f"Image error: {error}", file=sys.stderr)
        status = 255
    except OSError as error:
        print(f"tune: cannot start {plan.command[0]}: {error}", file=sys.stderr)
        status = 127
    with suppress(OSError):  # a full disk: the exit status will have to do
        if status:
            failure = {"status": status, "node": os.environ.get("SLURMD_NODENAME")}
            publish_folder(plan_file.parent / FIRST_FAILURE, {"status.json": json.dumps(failure)})
        elif rank == 0 and not _terminated.is_set():
            (plan_file.parent / EXITED_WELL).touch()
    sys.exit(status if status >= 0 else 128 - status)


def _prepare(plan: RankPlan, attempt: Path, rank: int, local_rank: int) -> tuple[list[str], dict[str, str]]:
    cache = cache_folder(plan.profile, plan.cache)
    cache.parent.mkdir(mode=0o700, exist_ok=True)
    cache.mkdir(exist_ok=True)
    node = rank // int(plan.env["LOCAL_WORLD_SIZE"])
    ranks = {"RANK": rank, "LOCAL_RANK": local_rank, "NODE_RANK": node, "GROUP_RANK": node}
    env = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}
    env |= plan.env | {name: str(number) for name, number in ranks.items()}
    env["TUNE_CACHE_DIR"] = str(cache)
    data = plan.data
    binds: list[str | Path] = [*plan.binds, *map(Path, plan.folders)]
    if data:
        if plan.stage:
            data = staged(data, cache, copies=local_rank == 0, alive=(attempt / "staging").touch)
        env["TUNE_DATA"] = data
        if Path(data).is_absolute() and Path(data).exists():  # the program has better words for missing data
            binds += data_binds(Path(data)) if plan.image else []
    command = [argument.replace(DATA_MARK, data or "") for argument in plan.command]
    env = {name: value for name, value in env.items() if name not in plan.unset}
    argv, environment = wrap(
        command, plan.profile, plan.image, env, binds, plan.workdir, gpus=plan.gpus, python_path=plan.client
    )
    return argv, {name: value for name, value in environment.items() if name not in plan.unset}


def _run(argv: list[str], environment: dict[str, str], plan: RankPlan, rank: int, *, by_srun: bool) -> int:
    descendants.adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: _terminated.set())  # we stay, to see how the program takes it
    signal.signal(signal.SIGUSR1, lambda *_: None)
    output = subprocess.PIPE if plan.patterns else None
    program = subprocess.Popen(
        argv,
        env=environment,
        cwd=plan.workdir,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=not by_srun,
    )
    reader = _start_reading(program, plan, rank)

    def send(number: int) -> None:
        # Under Slurm, never to the group: that would unmount an unprivileged Apptainer's image.
        with suppress(ProcessLookupError, PermissionError):
            (os.kill if by_srun else os.killpg)(program.pid, number)

    def on_sigterm(*_: object) -> None:
        """Handle SIGTERM, which with cgroups Slurm sends only to this launcher."""
        _terminated.set()
        with suppress(OSError):
            (Path(plan.env["TUNE_PARAMS"]).parent / TERMINATED).touch()
        if not plan.is_guarded:
            send(signal.SIGTERM)

    def on_sigusr2(*_: object) -> None:
        _terminated.set()
        descendants.kill_all()

    def follow_the_worker() -> None:
        """End the program when standard input closes: the worker wants it gone, or is gone itself."""
        os.read(sys.stdin.fileno(), 1)
        _terminated.set()
        send(signal.SIGTERM)
        time.sleep(2)
        send(signal.SIGKILL)

    signal.signal(signal.SIGTERM, on_sigterm)
    signal.signal(signal.SIGUSR2, on_sigusr2)  # how the worker ends us through srun
    if not by_srun:
        threading.Thread(target=follow_the_worker, daemon=True).start()
    program.returncode = descendants.wait_for(program.pid)
    if not by_srun:
        send(signal.SIGKILL)
    descendants.kill_all()  # loader processes that outlived it would keep the GPU
    if reader:
        reader.join(timeout=30)
    return program.returncode


def _start_reading(program: "subprocess.Popen[bytes]", plan: RankPlan, rank: int) -> threading.Thread | None:
    if not (program.stdout and program.stderr):
        return None
    streams = {
        pipe.fileno(): (ours.fileno(), Printed(plan.patterns, plan.progress_key, plan.printers))
        for pipe, ours in [(program.stdout, sys.stdout), (program.stderr, sys.stderr)]
    }
    reporter = Reporter(Path(plan.env["TUNE_METRICS"]), plan.metric, rank, int(plan.env["WORLD_SIZE"]))
    reader = threading.Thread(target=relay, args=(streams, reporter, plan.progress_key), daemon=True)
    reader.start()
    return reader
