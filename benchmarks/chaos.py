"""Short trials on a private Slurm, under random kills, preemptions, freezes, a full disk and a colleague.

A grid runs beside an adaptive search of two-node trials. Exits 1 unless all of the grid ends completed,
none is doubled, every curve is whole and right, and the search has a confirmed winner within its budget.
A sweep may stand still only where it says that it has halted.
It needs root, for Slurm's daemons and to mount a small disk.
"""

import argparse
import itertools
import json
import os
import pwd
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tests.support.project import jobs, processes_of, project_on_slurm

EPOCHS = 5
LONGEST_RUN = 3600
LONGEST_WITHOUT_JOB = 30
SEARCH_HOURS = 0.002  # of the search, for each trial of the grid


class Chaos:
    """Each fault returns whether it found anything to strike."""

    def __init__(self, project: Any, seed: int) -> None:
        self.project, self.slurm = project, project.slurm
        self.random = random.Random(seed)
        self.struck: Counter[str] = Counter()
        self.repairs: list[tuple[float, Callable[[], object]]] = []
        self.nodes_down: set[str] = set()
        self.last_job = time.monotonic()
        self.faults = {
            self.kill_program: 5,
            self.kill_worker: 5,
            self.preempt: 3,
            self.warn_of_time_limit: 3,
            self.freeze_worker: 3,
            self.freeze_worker_and_lose_node: 1,
            self.restart_controller: 1,
            self.fill_disk: 1,
            self.look_and_resume: 2,
        }

    def strike(self) -> None:
        [fault] = self.random.choices(list(self.faults), list(self.faults.values()))
        self.struck[fault.__name__] += fault()

    def repair(self, *, everything: bool = False) -> None:
        for due, action in list(self.repairs):
            if everything or due <= time.monotonic():
                self.repairs.remove((due, action))
                action()

    def _signal(self, script: str, number: int) -> tuple[int, dict[str, str]] | None:
        found = list(processes_of(self.project, script))
        victim = self.random.choice(found) if found else None
        return victim if victim and _send(victim[0], number) else None

    def kill_program(self) -> bool:
        return bool(self._signal("train.py", signal.SIGKILL))

    def kill_worker(self) -> bool:
        return bool(self._signal("tune_worker.py", signal.SIGKILL))

    def warn_of_time_limit(self) -> bool:
        return bool(self._signal("tune_worker.py", signal.SIGUSR1))

    def preempt(self) -> bool:
        busy = set(self.slurm.run("squeue", "-ht", "running", "-p", "gpu", "-o", "%N", check=False).split())
        if nodes := sorted(busy - self.nodes_down):
            urgent = ["-p", "urgent", "-w", self.random.choice(nodes), "--exclusive", "-o", os.devnull]
            return bool(self.slurm.run("sbatch", *urgent, "--wrap", "true", check=False))
        return False

    def freeze_worker(self) -> bool:
        return self._freeze(self.random.uniform(1, 8)) is not None

    def freeze_worker_and_lose_node(self) -> bool:
        """Long enough for Slurm to give the node up, so that the worker wakes as a stale one."""
        node = None if self.nodes_down else self._freeze(45)
        if node:
            self.nodes_down.add(node)
            self.slurm.kill_node(node)
            self.repairs.append((time.monotonic() + 50, lambda: self._bring_back(node)))
        return node is not None

    def _freeze(self, seconds: float) -> str | None:
        victim = self._signal("tune_worker.py", signal.SIGSTOP)
        if victim is None:
            return None
        self.repairs.append((time.monotonic() + seconds, lambda: _send(victim[0], signal.SIGCONT)))
        return victim[1]["SLURMD_NODENAME"]

    def _bring_back(self, node: str) -> None:
        self.slurm.start_node(node)
        self.nodes_down.discard(node)

    def fill_disk(self) -> bool:
        filler = self.project.out.parent / "filler"
        if filler.exists():
            return False
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while file.write(bytes(2**20)):
                pass
        self.repairs.append((time.monotonic() + self.random.uniform(2, 6), filler.unlink))
        return True

    def look_and_resume(self) -> bool:
        """As a colleague of the same group. After a full disk, that is what lets the sweeps go on."""
        colleague = {"user": pwd.getpwnam("daemon").pw_uid}
        self.project.tune("status", "mine", **colleague)
        return self.project.tune("resume", "mine", "--failed", code=None, **colleague).returncode == 0

    def stands_still(self) -> bool:
        """Whether the sweeps have had no job for a while, although neither has halted."""
        if self.slurm.run("squeue", "-h", "-p", "gpu", check=False):
            self.last_job = time.monotonic()
        return time.monotonic() - self.last_job > LONGEST_WITHOUT_JOB

    def restart_controller(self) -> bool:
        self.slurm.stop_controller()
        time.sleep(self.random.uniform(0, 4))
        self.slurm.start_controller()
        return True


def _send(pid: int, number: int) -> bool:
    with suppress(ProcessLookupError):
        os.kill(pid, number)
        return True
    return False


def run(trials: int, least_faults: int, seed: int) -> dict[str, Any]:
    with (
        tempfile.TemporaryDirectory() as root,
        project_on_slurm(Path(root), kill_wait=3, grace_time=4) as project,
        _small_disk(project.out.parent),
    ):
        xs = [round(number / trials, 6) for number in range(trials)]
        project.entry(x=xs, epoch=EPOCHS, pace=0.8, resources={"parallel": 5})
        began, chaos = time.monotonic(), Chaos(project, seed)
        project.submit()
        search = {"gpu_hours": SEARCH_HOURS * trials, "confirm": {"top": 1, "seeds": 2}}
        resources = {"nodes": 2, "gpus": 1, "parallel": 1}
        project.entry(
            x={"low": 0, "high": 1}, y=1, epoch=EPOCHS, pace=0.8, search=search, resources=resources
        )
        file = project.root / "models" / "parameters.json"
        project.entries(
            adaptive=json.loads(file.read_text())["mine"] | {"env": {"STAGE": str(project.stage), "B": 1}}
        )
        project.submit("--out", "mine", entry="adaptive")
        stalls = 0
        while time.monotonic() - began < LONGEST_RUN:
            snapshot = project.snapshot()
            states = {record.state for record in snapshot.sweeps.values()}
            if states == {"finished"} and all(trial.state != "failed" for trial in snapshot.trials):
                break
            if "halted" in states or "active" not in states:
                chaos.look_and_resume()
            elif chaos.stands_still():
                stalls += chaos.look_and_resume()
            # Faults keep step with the work, so that they last to its end and do not smother it.
            done = sum(trial.state == "completed" and trial.sweep == "mine" for trial in snapshot.trials)
            if chaos.struck.total() < 1.2 * least_faults * (done + 10) / trials:
                chaos.strike()
            chaos.repair()
            time.sleep(chaos.random.uniform(0.3, 1.5))
        chaos.repair(everything=True)
        chaos.struck["preempt"] -= len(
            jobs(project, "%i", "-p", "urgent", "-t", "pending")
        )  # they hit nothing
        project.slurm.run("scancel", "-p", "urgent")
        project.until(lambda: not jobs(project))
        return _verdict(project, trials) | {
            "faults": chaos.struck.total(),
            "stalls": stalls,
            "by_kind": dict(chaos.struck),
            "seconds": round(time.monotonic() - began),
        }


@contextmanager
def _small_disk(folder: Path) -> Iterator[None]:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=777", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def _verdict(project: Any, wanted: int) -> dict[str, Any]:
    trials = project.trials()
    grid, searched = ([each for each in trials if each.sweep == name] for name in ("mine", "adaptive"))
    histories = [[attempt.outcome for attempt in project.attempts(trial)] for trial in trials]

    def is_whole(trial: Any) -> bool:
        ceiling = 100 * (1 - abs(trial.params["x"] - 0.5))
        luck, last = (
            trial.params.get("seed", 0) % 3 / 100,
            EPOCHS if trial.state == "completed" else trial.epochs,
        )
        right = [(epoch, round(ceiling * epoch / (epoch + 1) + luck, 6)) for epoch in range(1, last + 1)]
        return [(epoch, round(value, 6)) for epoch, value in trial.curve] == right

    def is_doubled(trial: Any) -> bool:
        """Claimed again after it had completed. A stale worker that wakes and finishes late is not that."""
        return any(
            attempt.outcome == "completed"
            and (project.out / trial.id / f"attempt-{attempt.number}" / "end.json").stat().st_mtime
            < later.started
            for attempt, later in itertools.pairwise(project.attempts(trial))
        )

    return {
        "trials": wanted,
        "lost": wanted - sum(trial.state == "completed" for trial in grid),
        "doubled": sum(map(is_doubled, trials)),
        "broken_curves": sum(not is_whole(trial) for trial in trials),
        "attempts": sum(map(len, histories)),
        "searched": len(searched),
        "confirmations": sum(bool(trial.confirms) and trial.state == "completed" for trial in searched),
        "budget_used": round(sum(trial.gpu_hours for trial in searched) / (SEARCH_HOURS * wanted), 3),
        "unfinished": [f"{t.id}: {t.state} {t.cause} {t.detail}" for t in grid if t.state != "completed"][:5],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--faults", type=int, default=100, help="the least number to inflict")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    result = run(options.trials, options.faults, options.seed)
    print(
        json.dumps([result])
        if options.json
        else "\n".join(f"{key:14} {value}" for key, value in result.items())
    )
    is_harmed = result["lost"] or result["doubled"] or result["broken_curves"] or result["stalls"]
    is_harmed = is_harmed or result["budget_used"] > 1 or result["confirmations"] < 2
    sys.exit(1 if is_harmed or result["faults"] < options.faults else 0)


if __name__ == "__main__":
    main()
