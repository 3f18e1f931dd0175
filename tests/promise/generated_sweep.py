"""One generated script as a sweep under faults, compared with the same script run by hand."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from tests.promise.habits import EPOCHS, draw_habits, program_section, script_with

RATES = [0.9, 0.3, 0.6]
FAULTS = {"node dies": signal.SIGKILL, "preempted": signal.SIGTERM, "time limit": signal.SIGUSR1}
LONGEST = 400  # seconds


class GeneratedSweep:
    def __init__(self, project, seed, *, faults=None, stopping=None, **habits):
        draw = random.Random(seed)
        self.project, self.habits = project, draw_habits(draw, **habits)
        drawn = {step: draw.choice(["node dies", *FAULTS]) for step in sorted(draw.sample(range(2, 24), 3))}
        self.faults = drawn if faults is None else faults
        self.stopping = stopping or draw.choice(["none", "asha", "asha"])
        (project.root / "train.py").write_text(script_with(self.habits))
        self.by_hand = {rate: self._by_hand(rate, project.root.parent / f"hand-{rate}/in") for rate in RATES}
        if self.habits["has_old_results"]:
            self._by_hand(0.05, project.root)
        project.entry(
            command=[sys.executable, "train.py", "--epochs", "{epoch}"],
            epoch=EPOCHS,
            lr=RATES,
            program=program_section(self.habits),
            search={"metric": "val_loss", "goal": "min", "stopping": self.stopping},
            env={"STAGE": str(project.stage), "PACE": "0.25"},
            resources={"gpus": 0, "parallel": 1, "grace_time": 3},
        )
        (project.stage / "faults").write_text(" ".join(map(str, self.faults)))
        self.users_files = self._users_files()
        project.freeze()

    def __str__(self):
        return f"{self.habits}\nfaults {self.faults}, stopping {self.stopping}\n{self.project.logs()}"

    def _by_hand(self, rate, folder):
        stage = self.project.root.parent / f"stage-{rate}"
        stage.mkdir()
        folder.mkdir(parents=True, exist_ok=True)
        (stage / "faults").touch()
        env = {"STAGE": str(stage), "PACE": "0", "TUNE_METRICS": str(stage / "metrics")}
        command = [sys.executable, "-S", self.project.root / "train.py", f"--lr={rate}", f"--epochs={EPOCHS}"]
        subprocess.run(command, cwd=folder, env=os.environ | env, check=True, capture_output=True)
        return [(place, value) for _, place, value in _lines(stage / "reported")]

    def _users_files(self):
        root = self.project.root
        paths = [*root.rglob("*"), *root.parent.glob("results/**/*")]
        own = (path for path in paths if path.is_file() and not path.is_relative_to(root / "runs"))
        return {path: path.read_bytes() for path in own}

    def run(self):
        """Start one worker after another until the sweep has ended, and deal each fault at its step."""
        project, deadline = self.project, time.monotonic() + LONGEST
        while project.snapshot().sweeps["mine"].state == "active":
            with (project.out / "sweeps/mine/logs/worker.log").open("a") as log:
                worker = project.start_worker(log)
            while worker.poll() is None:
                assert time.monotonic() < deadline, f"it never ended\n{self}"
                if (project.stage / "waiting").exists():
                    self._deal(FAULTS[self.faults[len(_lines(project.stage / "steps"))]], worker)
                time.sleep(0.02)

    def _deal(self, number, worker):
        """Slurm warns the worker alone. A preemption and a dying node reach every process."""
        first = psutil.Process(worker.pid)
        processes = [first, *([] if number == signal.SIGUSR1 else first.children(recursive=True))]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        (self.project.stage / "waiting").unlink()

    @property
    def has_halted(self):
        return self.project.snapshot().sweeps["mine"].state == "halted"

    def check(self):
        assert self._users_files() == self.users_files, f"the user's files changed\n{self}"
        assert not list(self.project.out.glob("sweeps/mine/version-*/crash-*")), f"a worker crashed\n{self}"
        if self.has_halted:
            return
        # A script that saves first, and is killed before it reports, never reports that value.
        reported = {tuple(line) for line in _lines(self.project.stage / "reported")}
        trials = {trial.params["lr"]: trial for trial in self.project.trials()}
        for rate, trial in trials.items():
            wanted = [point for point in self.by_hand[rate] if (rate, *point) in reported]
            if trial.state != "completed":
                assert trial.state == "stopped" and self.stopping != "none", (
                    f"{rate} is {trial.state}\n{self}"
                )
                wanted = wanted[: len(trial.curve)]
            assert list(map(tuple, trial.curve)) == wanted, (
                f"a curve differs: {trial.curve} for {wanted}\n{self}"
            )
        assert trials[min(RATES)].state == "completed", f"the best did not complete\n{self}"


def _lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
