"""What orchestration costs, on a real private Slurm: idle slots, and commands on large sweeps."""

import argparse
import json
import logging
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

from tests.support.project import project_on_slurm
from tuner.common.state import Outcome
from tuner.metrics.records import summarise
from tuner.store.records import Ending, Owner, Usage
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.live import LiveSweep
from tuner.store.trials.claims import Claim, Claimer

Row = dict[str, Any]
SLOTS, EPOCHS, TIMED_CLAIMS = 4, 90, 200
DURATIONS = random.Random(0).sample([2 + 10 * step / 23 for step in range(24)], 24)
REAL_SITE = {"submit_spacing": 1, "poll_seconds": 60}
MEASURE = """import os, subprocess, sys, time
began = time.monotonic()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
assert status == 0
print(time.monotonic() - began, usage.ru_maxrss / 1024)
"""


def _busy(tool: str, seconds: float) -> Row:
    return {"measure": "busy", "tool": tool, "seconds": seconds, "busy": sum(DURATIONS) / SLOTS / seconds}


def busy_with_tune(project: Any, *, lengths_known: bool) -> Row:
    """The tuner can start the longest first only when `epoch` tells it which they are."""
    epochs = [round(duration) if lengths_known else 1 for duration in DURATIONS]
    cases = [
        {"epoch": count, "pace": duration / count} for count, duration in zip(epochs, DURATIONS, strict=True)
    ]
    program = {"command": [sys.executable, "train.py"], "env": {"STAGE": str(project.stage)}}
    project.entries(mine=program | {"cases": cases, "resources": {"parallel": SLOTS}})
    project.out = project.root / "runs" / f"known-{lengths_known}"
    began = time.monotonic()
    project.submit("--out", project.out)
    folder = SweepFolder.named(project.out, "mine")
    project.until(lambda: folder.ending(1))
    seconds = time.monotonic() - began
    assert project.states() == ["completed"] * len(DURATIONS)
    return _busy("tune" if lengths_known else "tune, lengths unknown", seconds)


def busy_in_batches(project: Any) -> Row:
    """As Hydra's Optuna sweeper uses submitit: an array per batch, and the next when all of it has ended."""
    import optuna
    import submitit

    logging.getLogger("submitit").setLevel(logging.ERROR)  # it keeps asking for sacct, which is off here
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with mock.patch.dict(os.environ, project.env):
        began, study = time.monotonic(), optuna.create_study()
        executor = submitit.AutoExecutor(project.root / "submitit", cluster="slurm")
        executor.update_parameters(timeout_min=10, slurm_gres="gpu:1")
        for first in range(0, len(DURATIONS), SLOTS):
            asked = [study.ask() for _ in range(SLOTS)]
            for trial, job in zip(
                asked, executor.map_array(time.sleep, DURATIONS[first : first + SLOTS]), strict=True
            ):
                job.result()
                study.tell(trial, 0.0)
    return _busy("submitit and Optuna in batches", time.monotonic() - began)


def at_scale(project: Any, count: int) -> list[Row]:
    """The trials' results are made up, but written through the store as a worker writes them."""
    rates = [round(0.001 * (1 + step), 3) for step in range(count // 10)]
    grid = {
        "lr_value": rates,
        "momentum": [step / 10 for step in range(10)],
        "epoch": EPOCHS,
        "data": "digits",
    }
    project.entries(smallnet_grid=grid | {"resources": {"sbatch": ["--hold"]}})
    out = project.root / "runs" / str(count)
    rows = [_command(project, count, "submit", "smallnet_grid", "--cluster", "test", "--out", str(out))]

    folder, me = SweepFolder.named(out, "smallnet_grid"), Owner("slurm", "1_0", 0, "test", "", "")
    claimer = Claimer(LiveSweep(folder), lambda owners: set(), me)
    with mock.patch("os.fsync"):
        for _ in range(count - TIMED_CLAIMS):
            _complete(_claim(claimer))
    began = time.monotonic()
    claimer = Claimer(LiveSweep(folder), lambda owners: set(), me)
    rows.append({"measure": "worker start", "trials": count, "seconds": time.monotonic() - began})
    times = []
    for _ in range(TIMED_CLAIMS):
        began = time.monotonic()
        claim = _claim(claimer)
        times.append(time.monotonic() - began)
        _complete(claim)
    rows.append({"measure": "claim", "trials": count, "seconds": statistics.median(times)})
    for command in ("status", "best"):
        rows += [_command(project, count, command, str(out), *flag) for flag in ((), ("--json",))]
    return rows


def _claim(claimer: Claimer) -> Claim:
    claimer.look()
    step = claimer.next_step()
    claim = claimer.take(step) if step else None
    assert claim
    return claim


def _complete(claim: Claim) -> None:
    ceiling = random.Random(claim.spec.id).uniform(50, 75)
    rows = [{"epoch": epoch, "val_top1": ceiling * epoch / (epoch + 5)} for epoch in range(1, EPOCHS + 1)]
    claim.attempt.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    claim.attempt.end(Ending(Outcome.COMPLETED), Usage(3600.0, 1.0), summarise(rows, "val_top1", 0))


def _command(project: Any, count: int, *arguments: str) -> Row:
    """Measured from a small process: a child's peak memory starts at its parent's."""
    argv = [sys.executable, "-c", MEASURE, sys.executable, "-m", "tuner", *arguments]
    answer = subprocess.run(
        argv, cwd=project.root, env=os.environ | project.env, stdout=subprocess.PIPE, check=True
    )
    seconds, megabytes = map(float, answer.stdout.split())
    name = arguments[0] + " --json" * ("--json" in arguments)
    return {"measure": name, "trials": count, "seconds": seconds, "megabytes": megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["busy", "scale"])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = []
    with (
        tempfile.TemporaryDirectory() as root,
        project_on_slurm(Path(root), REAL_SITE, as_root=True) as project,
    ):
        if options.only != "scale":
            rows += [busy_with_tune(project, lengths_known=known) for known in (True, False)]
            rows.append(busy_in_batches(project))
        if options.only != "busy":
            rows += at_scale(project, 1_000) + at_scale(project, 10_000)
    if options.json:
        print(json.dumps(rows))
        return
    for row in rows:
        print(
            "  ".join(
                f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
                for key, value in row.items()
            )
        )


if __name__ == "__main__":
    main()
