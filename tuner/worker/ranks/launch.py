"""The processes of one running program, and whether they still show signs of life."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from tuner.cluster.allocation import Allocation
from tuner.common.files import names_in, read_json, write_json
from tuner.common.state import Cause
from tuner.programs.code import FrozenCode
from tuner.store.records import Owner
from tuner.store.trials.claims import Claim
from tuner.worker.attempts.diagnosis import (
    FROM_SLURM,
    Diagnosis,
    Traceback,
    diagnose,
    ends_in_traceback,
    log_tail,
    words_about_nan,
)
from tuner.worker.attempts.running import RunningAttempt
from tuner.worker.ranks.environment import plan_ranks
from tuner.worker.ranks.rank import EXITED_WELL, FIRST_FAILURE, TERMINATED

PLAN = "launch.json"


class Launch:
    def __init__(self, runs: Sequence[RunningAttempt], code: FrozenCode, allocation: Allocation) -> None:
        claims = [run.claim for run in runs]
        first = claims[0]
        self._folder, self._version = first.attempt.folder, first.version
        self._stdout, self._stderr = _log_files(claims, allocation.me)
        self._log_start = {log: log.stat().st_size for log in (self._stdout, self._stderr)}
        self._allocation = allocation
        plan_file = self._folder / PLAN
        write_json(plan_file, asdict(plan_ranks(runs, code, allocation)), durable=False, mode=0o600)
        commands = allocation.rank_commands(["-S", str(code.entry("rank")), str(plan_file)], first.version)
        self._watched = [self._stdout, self._stderr, self._folder / "staging"]
        for files in (run.files for run in runs):
            self._watched += [files.metrics, files.progress, files.checkpoints]
        self._last_signs: list[tuple[int, int] | None] = []
        self.silence = self.longest_silence = 0.0
        self.terminated = False
        with self._stdout.open("ab") as stdout, self._stderr.open("ab") as stderr:
            self._processes = [
                subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, cwd=self._folder)
                for argv in commands
            ]

    def status(self) -> int | None:
        """The exit status; None while any process runs."""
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
                self._allocation.end_ranks(process)

    def listen(self, seconds: float) -> None:
        """Look for signs of life. Only changes in files count, never their times against our own clock."""
        signs = [_size_and_time(path) for path in self._watched]
        if signs == self._last_signs:
            self.silence += seconds
        else:
            self.longest_silence = max(self.longest_silence, self.silence)
            self.silence, self._last_signs = 0.0, signs

    def was_signalled(self) -> bool:
        """Whether a signal from outside has ended the program."""
        return not self.terminated and TERMINATED in names_in(self._folder)

    def tidy(self) -> None:
        """Remove what the launch left behind. Call it after `diagnosis`."""
        for name in {PLAN, EXITED_WELL, TERMINATED}.intersection(names_in(self._folder)):
            with suppress(OSError):
                (self._folder / name).unlink()

    def diagnosis(self, status: int) -> Diagnosis | None:
        """Why the program failed; None when it ended well, or was ended by us."""
        if self.terminated:
            return None
        names = names_in(self._folder)
        if status == 0:
            # A program that saves and exits 0 on SIGTERM has not completed.
            return None if EXITED_WELL in names else Diagnosis(None, "ended from outside")
        first_failure = read_json(self._folder / FIRST_FAILURE / "status.json")
        lines = self._tail(self._stderr)
        if all(map(FROM_SLURM.search, lines)):
            lines = self._tail(self._stdout) + lines
        started = first_failure is not None or not self._allocation.has_queue
        first_failure = first_failure or {"status": status, "node": None}
        found = diagnose(first_failure["status"], lines, started=started, data=self._version.data)
        if found.cause == Cause.PROGRAM and (
            words := words_about_nan(self._tail(self._stdout), self._tail(self._stderr))
        ):
            found = replace(found, detail=words, diverged=True)
        return replace(found, node=first_failure["node"])

    def last_traceback(self) -> Traceback | None:
        for log in (self._stderr, self._stdout):
            if ends_in_traceback(lines := self._tail(log)):
                return Traceback(diagnose(1, lines, data=self._version.data), log.stat().st_mtime)
        return None

    def printed(self) -> list[str]:
        return self._tail(self._stderr) + self._tail(self._stdout)

    def _tail(self, log: Path) -> list[str]:
        return log_tail(log, self._log_start[log])


def _log_files(claims: Sequence[Claim], me: Owner) -> list[Path]:
    """The first trial's log files. Trials that share its process get links to them."""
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
