"""Time to the answer on a busy Slurm: tune with a range of time, tune with fixed-length jobs, and submitit.

Each gets a real private Slurm of its own, and all run at once under the same load. The load is made up:
another user's seeded jobs of two to four whole nodes, and a maintenance reservation. The trials only sleep.
It runs in real time, so every length is about a tenth of a real one. It needs root.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import submitit

from tests.support.project import Project, assert_whole, jobs, project_on_slurm
from tests.support.slurm import SCHEDULER, Node

NODES, TRIALS = 4, 4
EPOCHS, EPOCH_SECONDS = 90, 2
JOB_MINUTES = 5  # a trial's three, with a margin
MIN_TIME = "1m"  # the ten minutes with which tune begins, at this scale
BACKLOG, SECONDS_BETWEEN_ARRIVALS = 4, 180
MAINTENANCE_MINUTES = 2
LONGEST_RUN = 3600
WAYS = ("tune", "tune, fixed-length jobs", "submitit")

Row = dict[str, Any]


@dataclass(frozen=True)
class OtherJob:
    arrives: float  # seconds after the sweep was submitted; 0 for one that was queued before it
    nodes: int
    minutes: int  # that it asks for
    seconds: int  # that it runs


def made_up_load(seed: int) -> tuple[list[OtherJob], int]:
    """The other user's jobs, and the minute at which maintenance begins."""
    draw, arrives = random.Random(seed), 0.0
    others: list[OtherJob] = []
    while arrives < LONGEST_RUN:
        if len(others) >= BACKLOG:
            arrives += draw.expovariate(1 / SECONDS_BETWEEN_ARRIVALS)
        minutes = draw.randint(2, 4)
        others.append(
            OtherJob(arrives, draw.randint(2, NODES), minutes, int(60 * minutes * draw.uniform(0.7, 0.95)))
        )
    return others, draw.randint(4, 9)


def _submit_other(project: Project, job: OtherJob) -> None:
    argv = ["sbatch", "--exclusive", f"--nodes={job.nodes}", f"--time={job.minutes}", "--output=/dev/null"]
    argv += [f"--wrap=sleep {job.seconds}"]
    subprocess.run(
        argv, env=os.environ | project.env, user="nobody", cwd="/", check=True, capture_output=True
    )


def _start_tune(project: Project, min_time: str | bool) -> Callable[[], bool]:
    resources = {"parallel": TRIALS, "time": f"{JOB_MINUTES}m", "min_time": min_time}
    project.entry(x=list(range(TRIALS)), epoch=EPOCHS, pace=EPOCH_SECONDS, resources=resources)
    project.submit()

    def is_done() -> bool:
        if not any(project.out.glob("sweeps/mine/version-1/finished.json")):
            return False
        assert_whole(project.trials(), EPOCHS)
        return True

    return is_done


def _start_submitit(project: Project) -> Callable[[], bool]:
    os.environ.update(project.env)
    executor = submitit.SlurmExecutor(project.root / "submitit")
    executor.update_parameters(time=JOB_MINUTES, gres="gpu:1", cpus_per_task=1, mem="1G", signal_delay_s=10)
    folders = [project.root / f"trial-{x}" for x in range(TRIALS)]
    with executor.batch():
        for x, folder in enumerate(folders):
            folder.mkdir()
            (folder / "params").write_text(json.dumps({"x": x, "epoch": EPOCHS, "pace": EPOCH_SECONDS}))
            files = {
                f"TUNE_{name.upper()}": str(folder / name) for name in ("params", "metrics", "stop_file")
            }
            env = files | {"TUNE_CHECKPOINT_DIR": str(folder), "STAGE": str(project.stage), "RANK": "0"}
            executor.submit(
                submitit.helpers.CommandFunction([sys.executable, "train.py"], cwd=project.root, env=env)
            )
    states = [folder / "state" for folder in folders]
    return lambda: all(state.exists() and state.read_text() == str(EPOCHS) for state in states)


def _held_seconds(completions: Path) -> list[float]:
    """How long each of the sweep's jobs held its GPU, by Slurm's own record."""
    found = re.findall(r"UserId=root.* StartTime=(\S+) EndTime=(\S+) NodeList=127", completions.read_text())
    return [
        (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds() for start, end in found
    ]


def measure(seed: int, way: str) -> Row:
    others, maintenance = made_up_load(seed)
    with tempfile.TemporaryDirectory(prefix="queue-", ignore_cleanup_errors=True) as name:
        root = Path(name)
        settings = f"SchedulerParameters={SCHEDULER},bf_resolution=6,bf_interval=3\n"
        settings += f"JobCompType=jobcomp/filetxt\nJobCompLoc={root}/completions"
        shape = {"nodes": [Node()] * NODES, "extra_conf": settings, "slurmd_timeout": 120}
        with project_on_slurm(root, {"poll_seconds": 6}, as_root=True, **shape) as project:
            when = [f"StartTime=now+{maintenance}minutes", f"Duration={MAINTENANCE_MINUTES}"]
            project.slurm.run(
                "scontrol", "create", "reservation", "Users=daemon", "Nodes=ALL", "Flags=maint", *when
            )
            while others[0].arrives == 0:
                _submit_other(project, others.pop(0))
            began = time.monotonic()
            is_done = (
                _start_submitit(project)
                if way == "submitit"
                else _start_tune(project, way == "tune" and MIN_TIME)
            )
            while not is_done():
                assert time.monotonic() - began < LONGEST_RUN, project.logs()
                while others[0].arrives <= time.monotonic() - began:
                    _submit_other(project, others.pop(0))
                time.sleep(1)
            seconds = time.monotonic() - began
            project.until(lambda: not jobs(project, "%i", "-u", "root"))
            held = _held_seconds(root / "completions")
    useful = TRIALS * EPOCHS * EPOCH_SECONDS
    row = {"seed": seed, "way": way, "minutes": round(seconds / 60, 1), "jobs": len(held)}
    row |= {"allocated_minutes": round(sum(held) / 60, 1), "wasted": round(1 - useful / sum(held), 3)}
    print(row, file=sys.stderr, flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many loads")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    runs = [(seed, way) for seed in range(options.seeds) for way in WAYS]
    with ProcessPoolExecutor(len(runs)) as pool:
        rows = list(pool.map(measure, *zip(*runs, strict=True)))
    if options.json:
        print(json.dumps(rows))
        return
    print(f"A made-up load, {options.seeds} seeds. Minutes to the answer: the mean, and each seed's.")
    for way in WAYS:
        minutes, wasted = ([row[key] for row in rows if row["way"] == way] for key in ("minutes", "wasted"))
        print(f"{way:24} {statistics.mean(minutes):5.1f} {minutes}, {statistics.mean(wasted):.1%} wasted")


if __name__ == "__main__":
    main()
