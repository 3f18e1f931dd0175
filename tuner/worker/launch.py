"""The processes of one running program, and whether they still show signs of life."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tuner.cluster.containers.images import srun_options
from tuner.cluster.request import Request
from tuner.files import read_json, write_json
from tuner.store.code import FrozenCode
from tuner.store.profile import Profile
from tuner.store.records import Owner
from tuner.worker.claims import Claim
from tuner.worker.contract import plan_ranks
from tuner.worker.diagnosis import Diagnosis, diagnose, log_tail
from tuner.worker.rank import EXITED_WELL, FIRST_FAILURE

LONGEST_TICK = 10.0  # a longer gap means that we were suspended, and the program with us


class Launch:
    def __init__(self, claims: Sequence[Claim], code: FrozenCode, me: Owner, cache: str) -> None:
        first = claims[0]
        self._folder, self._version = first.attempt.folder, first.version
        self._stdout, self._stderr = _log_files(claims, me)
        self._log_start = {log: log.stat().st_size for log in (self._stdout, self._stderr)}
        self._by_srun = me.backend == "slurm"
        plan = plan_ranks(claims, code, master=me.host if self._by_srun else "127.0.0.1", cache=cache)
        write_json(self._folder / "launch.json", plan, durable=False)
        self._watched = [self._stdout, self._stderr, self._folder / "staging"]
        for attempt in (claim.attempt for claim in claims):
            self._watched += [attempt.metrics_file, attempt.progress_file, attempt.checkpoints]
        self._last_signs: list[tuple[int, int] | None] = []
        self.silence = self.longest_silence = 0.0
        self.terminated = False
        with self._stdout.open("ab") as stdout, self._stderr.open("ab") as stderr:
            self._processes = [
                subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, cwd=self._folder)
                for argv in self._commands(code)
            ]

    def _commands(self, code: FrozenCode) -> list[list[str]]:
        request, profile = Request.from_json(self._version.request), Profile.from_json(self._version.profile)
        own_options = srun_options(profile, self._version.image)
        # Where srun itself enters the container, the host's interpreter is out of reach.
        python = profile.python if own_options else sys.executable
        rank = [python, "-S", str(code.entry("rank")), str(self._folder / "launch.json")]
        if not self._by_srun:
            return [[*rank, str(number)] for number in range(request.tasks_per_node)]
        srun = [
            *("srun", "--kill-on-bad-exit=1", "--export=ALL", "--input=none"),
            f"--nodes={request.nodes}",
            f"--ntasks={request.nodes * request.tasks_per_node}",
            f"--ntasks-per-node={request.tasks_per_node}",
            f"--cpus-per-task={request.cpus_per_task}",  # Slurm 22.05 does not hand this on from sbatch
        ]
        if self._version.sweep.resources.trials_per_gpu > 1:
            srun.append("--overlap")
        return [[*srun, *profile.srun_args, *own_options, *rank]]

    def status(self) -> int | None:
        """None while any process runs."""
        statuses = [process.poll() for process in self._processes]
        if any(statuses):
            self._end_processes()  # the other ranks would wait for ever
        if None in statuses:
            return None
        return next((status for status in statuses if status), 0)

    def terminate(self) -> None:
        self.terminated = True
        self._end_processes()

    def _end_processes(self) -> None:
        for process in self._processes:
            if process.stdin and not process.stdin.closed:
                process.stdin.close()
                if self._by_srun:
                    process.terminate()  # srun answers by killing its step

    def listen(self, seconds: float) -> None:
        """Only changes count, never time stamps against our own clock."""
        signs = [_size_and_time(path) for path in self._watched]
        if signs == self._last_signs:
            self.silence += min(seconds, LONGEST_TICK)
        else:
            self.longest_silence = max(self.longest_silence, self.silence)
            self.silence, self._last_signs = 0.0, signs

    def diagnosis(self, status: int) -> Diagnosis | None:
        """None when it ended well, or was ended by us."""
        if self.terminated:
            return None
        if status == 0:
            # A program that saves and exits 0 on SIGTERM has not completed.
            return None if (self._folder / EXITED_WELL).exists() else Diagnosis(None, "ended from outside")
        first_failure = read_json(self._folder / FIRST_FAILURE / "status.json")
        lines = self._tail(self._stderr)
        if all(line.startswith(("srun:", "slurmstepd")) for line in lines):
            lines = self._tail(self._stdout) + lines
        started = first_failure is not None or not self._by_srun
        first_failure = first_failure or {"status": status, "node": None}
        found = diagnose(first_failure["status"], lines, started=started, data=self._version.data)
        return replace(found, node=first_failure["node"])

    def _tail(self, log: Path) -> list[str]:
        return log_tail(log, self._log_start[log])


def _log_files(claims: Sequence[Claim], me: Owner) -> list[Path]:
    """The first trial's. Trials that share its process get links to them."""
    logs = []
    for ending in (".stdout", ".stderror"):
        log, *others = (Path(claim.trial.log_stem(me) + ending) for claim in claims)
        log.touch()
        for other in others:
            with suppress(FileExistsError):
                other.symlink_to(os.path.relpath(log, other.parent))
        logs.append(log)
    return logs


def _size_and_time(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
