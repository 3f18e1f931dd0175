"""Short trials on a real private Slurm, under random kills, preemptions, freezes and controller restarts.

Exits 1 unless every trial ends completed, exactly once, with a whole and right curve.
"""

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tests.support.project import jobs, processes_of, project_on_slurm

EPOCHS = 5
LONGEST_RUN = 3600


class Chaos:
    """Each fault returns whether it found anything to strike."""

    def __init__(self, project: Any, seed: int) -> None:
        self.project, self.slurm = project, project.slurm
        self.random = random.Random(seed)
        self.struck: Counter[str] = Counter()
        self.repairs: list[tuple[float, Callable[[], object]]] = []
        self.nodes_down: set[str] = set()
        self.faults = {
            self.kill_program: 5,
            self.kill_worker: 5,
            self.preempt: 3,
            self.warn_of_time_limit: 3,
            self.freeze_worker: 3,
            self.freeze_worker_and_lose_node: 1,
            self.restart_controller: 1,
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
    with tempfile.TemporaryDirectory() as root, project_on_slurm(Path(root), kill_wait=3) as project:
        xs = [round(number / trials, 6) for number in range(trials)]
        project.entry(x=xs, epoch=EPOCHS, pace=0.8, resources={"parallel": 6})
        began, chaos = time.monotonic(), Chaos(project, seed)
        project.submit()
        while project.snapshot().sweeps["mine"].state == "active" and time.monotonic() - began < LONGEST_RUN:
            # Faults keep step with the work, so that they last to its end and do not smother it.
            done = project.states().count("completed")
            if chaos.struck.total() < 1.2 * least_faults * (done + 10) / trials:
                chaos.strike()
            chaos.repair()
            time.sleep(chaos.random.uniform(0.3, 1.5))
        chaos.repair(everything=True)
        project.until(lambda: not jobs(project))
        return _verdict(project, trials) | {
            "faults": chaos.struck.total(),
            "by_kind": dict(chaos.struck),
            "seconds": round(time.monotonic() - began),
        }


def _verdict(project: Any, wanted: int) -> dict[str, Any]:
    trials = project.trials()
    histories = [[attempt.outcome for attempt in project.attempts(trial)] for trial in trials]

    def is_whole(trial: Any) -> bool:
        ceiling = 100 * (1 - abs(trial.params["x"] - 0.5))
        right = [(epoch, round(ceiling * epoch / (epoch + 1), 6)) for epoch in range(1, EPOCHS + 1)]
        return [(epoch, round(value, 6)) for epoch, value in trial.curve] == right

    def is_doubled(trial: Any) -> bool:
        """Claimed again after it had completed. A stale worker that wakes and finishes late is not that."""
        folder = project.out / trial.id
        return any(
            attempt.outcome == "completed"
            and (folder / f"attempt-{attempt.number}" / "end.json").stat().st_mtime
            < (folder / f"attempt-{attempt.number + 1}" / "claim.json").stat().st_mtime
            for attempt in project.attempts(trial)[:-1]
        )

    return {
        "trials": wanted,
        "lost": wanted - sum(trial.state == "completed" for trial in trials),
        "doubled": sum(map(is_doubled, trials)),
        "broken_curves": sum(not is_whole(trial) for trial in trials),
        "attempts": sum(map(len, histories)),
        "unfinished": [f"{t.id}: {t.state} {t.cause} {t.detail}" for t in trials if t.state != "completed"][
            :5
        ],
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
    is_harmed = result["lost"] or result["doubled"] or result["broken_curves"]
    sys.exit(1 if is_harmed or result["faults"] < options.faults else 0)


if __name__ == "__main__":
    main()
