"""Workers as processes of this machine. A keeper, `worker/keeper.py`, stands in for the scheduler."""

import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tuner.cluster.allocation import Allocation, Need
from tuner.cluster.backend import Backend, Started, Workers, grace_time, ranks_per_node
from tuner.cluster.devices import visible_gpus
from tuner.cluster.findings import Answer, Finding, describe_request, finding
from tuner.cluster.workstation import processes
from tuner.cores import usable_cores
from tuner.errors import UserError
from tuner.space.sweep import Resources
from tuner.store.profile import JobRequest, Profile
from tuner.store.records import Owner
from tuner.store.submissions import Submission, Submissions
from tuner.store.sweeps import SweepFolder, Version


class Workstation(Backend):
    has_queue = False

    def resolve(self, profile: Profile, resources: Resources, account: str | None) -> JobRequest:
        """Whether the GPUs are really here is for `check`, so that a dry run works anywhere."""
        if resources.nodes > 1:
            raise UserError(
                f"resources.nodes: a workstation is one node, not {resources.nodes}; the nearest is --nodes 1"
            )
        present, cores = len(visible_gpus()), usable_cores()
        gpus = min(present, 1) if resources.gpus is None else resources.gpus
        ranks = ranks_per_node(resources, gpus)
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
            return "ok", f"{request.parallel} at a time, each with {describe_request(request)}"

        return [
            Finding("slurm", "skipped", f"the profile {profile.name} needs no Slurm"),
            finding("request", fits),
            Finding("fair share", "skipped", "there is no queue"),
        ]

    def start(self, folder: SweepFolder, version: Version, need: Need) -> Started:
        submissions = Submissions(folder)
        earlier = submissions.read()
        if any(
            each.by and each.version == version.number and processes.is_alive(each.by) for each in earlier
        ):
            return Started()
        workers = max(0, min(version.parallel - len(need.busy), need.demand))
        intent = Submission(len(earlier) + 1, version.number, workers)
        if not submissions.intend(intent):
            return Started()
        script = folder.code(version.code).entry("keeper")
        argv = [sys.executable, str(script), str(folder.path), str(version.number)]
        keeper = processes.start_detached(argv, folder.logs / "keeper.log")
        job_id = str(processes.pid_of(keeper))
        submissions.settle(intent, job_id, keeper)
        return Started(job_id, workers)

    def workers(self, folder: SweepFolder) -> Workers | None:
        """The keeper is the job. Its workers are counted by the trials that they hold."""
        keepers = [
            each.by for each in Submissions(folder).read() if each.by and each.by.backend == processes.NAME
        ]
        if keepers and not processes.is_here(keepers[-1]):
            return None
        return Workers(0, 0, has_jobs=any(map(processes.is_alive, keepers)))

    def kill(self, folder: SweepFolder, busy: Collection[Owner]) -> bool:
        for owner in filter(processes.is_alive, busy):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(processes.pid_of(owner), signal.SIGKILL)
        return True

    def can_ask_about(self, owner: Owner) -> bool:
        return processes.is_here(owner)

    def dead_among(self, owners: Collection[Owner]) -> set[Owner]:
        return {owner for owner in owners if processes.is_here(owner) and not processes.is_alive(owner)}

    def allocation(self, folder: SweepFolder, version: Version) -> Allocation:
        return Allocation(version, processes.owner_of(os.getpid()))


BACKEND = Workstation
