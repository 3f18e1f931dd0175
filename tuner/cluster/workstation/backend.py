"""Workers as processes of this machine. `worker/local_scheduler.py` keeps them running."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

from tuner.cluster.allocation import Allocation, Need
from tuner.cluster.backend import Answer, Backend, Finding, Started, Workers, finding, grace_time
from tuner.cluster.devices import visible_gpus
from tuner.cluster.slurm.commands import user_name
from tuner.common.cores import usable_cores
from tuner.common.errors import UserError
from tuner.space.sweep import Resources
from tuner.store.profile import JobRequest, Profile
from tuner.store.records import Owner
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.submissions import Submission, Submissions

NAME = "workstation"
TICKS = os.sysconf("SC_CLK_TCK")  # in a second
UNKNOWN_START = 1  # what the first release recorded on a Mac


class Workstation(Backend):
    has_queue = False

    def resolve(self, profile: Profile, resources: Resources, account: str | None) -> JobRequest:
        """What one worker gets. Only `check` asks whether the GPUs are here, so a dry run works anywhere."""
        if resources.nodes > 1:
            raise UserError(
                f"resources.nodes: a workstation is one node, not {resources.nodes}; the nearest is --nodes 1"
            )
        present, cores = len(visible_gpus()), usable_cores()
        gpus = min(present, 1) if resources.gpus is None else resources.gpus
        ranks = resources.ranks_per_node(gpus)
        if gpus and present and not profile.fake_gpus:
            groups = max(1, present // gpus)
            parallel = min(resources.parallel or groups, groups)
        else:
            parallel = resources.parallel or max(1, min(profile.parallel, cores // (resources.cpus or ranks)))
        time_limit = resources.time or profile.default_time
        return JobRequest(
            gpus=gpus,
            nodes=1,
            tasks_per_node=ranks,
            cpus_per_task=max(1, (resources.cpus or cores // parallel) // ranks),
            memory=resources.memory,
            time=time_limit,
            grace_time=grace_time(resources, time_limit),
            parallel=parallel,
        )

    def check(self, profile: Profile, request: JobRequest) -> None:
        if request.gpus and not profile.fake_gpus and request.gpus > (present := len(visible_gpus())):
            cpu = "" if present else ", which trains on the CPU"
            raise UserError(
                f"resources.gpus: this machine has {present} GPUs, not {request.gpus}; "
                f"the nearest is --gpus {present}{cpu}"
            )

    def examine(
        self, profile: Profile, resources: Resources, account: str | None, out: Path
    ) -> list[Finding]:
        def fits() -> Answer:
            request = self.resolve(profile, resources, account)
            self.check(profile, request)
            return "ok", f"{request.parallel} at a time, each with {request.describe()}"

        return [
            Finding("slurm", "skipped", f"the profile {profile.name} needs no Slurm"),
            finding("request", fits),
            Finding("fair share", "skipped", "there is no queue"),
        ]

    def start(self, folder: SweepFolder, version: Version, need: Need) -> Started:
        submissions = Submissions(folder)
        earlier = submissions.read()
        schedulers = [
            each.by for each in earlier if each.by and each.version == version.number and not each.after
        ]
        if any(map(is_alive, schedulers)):
            return Started()
        workers = max(0, min(version.parallel - len(need.busy), need.demand))
        intent = Submission(len(earlier) + 1, version.number, workers)
        if not submissions.intend(intent):
            return Started()
        script = folder.code(version.code).entry("local_scheduler")
        argv = [sys.executable, str(script), str(folder.path), str(version.number)]
        scheduler = start_detached(argv, folder.logs / "scheduler.log")
        submissions.settle(intent, str(pid_of(scheduler)), scheduler)
        return Started(str(pid_of(scheduler)), workers)

    def queue_behind(self, folder: SweepFolder, earlier: SweepFolder, workers: int) -> None:
        submissions, version = Submissions(folder), folder.version()
        intent = Submission(len(submissions.read()) + 1, version.number, workers, [earlier.path.name])
        if submissions.intend(intent):
            script = folder.code(version.code).entry("local_scheduler")
            words = [script, folder.path, version.number, earlier.path, earlier.latest_number()]
            scheduler = start_detached([sys.executable, *map(str, words)], folder.logs / "scheduler.log")
            submissions.settle(intent, str(pid_of(scheduler)), scheduler)

    def workers(self, folder: SweepFolder) -> Workers | None:
        """The sweep's workers. Between two trials, the local scheduler counts as one that runs."""
        schedulers = [each.by for each in Submissions(folder).read() if each.by and each.by.backend == NAME]
        if schedulers and not is_here(schedulers[-1]):
            return None
        has_jobs = any(map(is_alive, schedulers))
        return Workers(int(has_jobs), 0, has_jobs)

    def kill(self, folder: SweepFolder, busy: Collection[Owner]) -> bool:
        for owner in filter(is_alive, busy):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid_of(owner), signal.SIGKILL)
        return True

    def can_ask_about(self, owner: Owner) -> bool:
        return is_here(owner)

    def dead_among(self, owners: Collection[Owner]) -> set[Owner]:
        return {owner for owner in owners if is_here(owner) and not is_alive(owner)}

    def allocation(self, folder: SweepFolder, version: Version, choice: int = 0) -> Allocation:
        return Allocation(folder, version, owner_of(os.getpid()))


def owner_of(pid: int) -> Owner:
    host = socket.gethostname()
    return Owner(NAME, f"{pid}_0", _start_time(pid) or 0, host, user_name(), host)


def pid_of(owner: Owner) -> int:
    return int(owner.job.partition("_")[0])


def is_here(owner: Owner) -> bool:
    return owner.backend == NAME and owner.site == socket.gethostname()


def is_alive(owner: Owner) -> bool:
    """Whether a process of this machine still runs. psutil's boot time can waver by a second."""
    started = _start_time(pid_of(owner)) if is_here(owner) else None
    return started is not None and (abs(started - owner.life) <= TICKS or owner.life == UNKNOWN_START)


def _start_time(pid: int) -> int | None:
    """When a process started, in ticks since boot, which tells it from a later one. None if it ended."""
    try:
        process, booted = psutil.Process(pid), psutil.boot_time()
        if process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
            return None
        return round((process.create_time() - booted) * TICKS)
    except psutil.Error:
        return None


def start_detached(argv: list[str], log: Path) -> Owner:
    """Start a command in a session of its own, so that logging out and Ctrl-C leave it running."""
    with log.open("ab") as file:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file, cwd=log.parent, start_new_session=True
        )
    return owner_of(process.pid)


BACKEND = Workstation
