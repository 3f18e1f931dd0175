"""`tune doctor --job`: the entry's first point, as a real sweep of one trial that is stopped early."""

import math
import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tuner.cluster.evidence import Evidence
from tuner.cluster.observing import count_workers
from tuner.cluster.request import resolve
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm.queue import my_jobs, spell_start
from tuner.cluster.storage.quotas import spell_bytes
from tuner.control.cancel import cancel
from tuner.control.doctor.findings import Finding, Setup
from tuner.control.planning import plan_trials
from tuner.control.starting import call_up_workers, record
from tuner.errors import UserError
from tuner.search.budget import most_cost, most_trainings
from tuner.search.lengths import declared_length
from tuner.space.quantities import parse_memory
from tuner.space.sweep import SearchSpec
from tuner.store.causes import REMEDIES
from tuner.store.sweeps import SweepFolder, Version
from tuner.store.trial import Trial
from tuner.wording import duration, hours

JOB_SECONDS = 30 * 60  # room for staging and indexing ImageNet
TICK = 0.25
ENDING_PATIENCE = 60


@dataclass
class Observed:
    positions: list[tuple[float, float]] = field(default_factory=list)  # (time, epochs done)
    progress: dict[str, Any] = field(default_factory=dict)
    host_memory_mb: int | None = None

    def span(self) -> float:
        return self.positions[-1][0] - self.positions[0][0] if self.positions else 0.0


def rehearse(setup: Setup, seconds: float, say: Callable[[str], None]) -> list[Finding]:
    """Trains for `seconds` after the first step. The folder stays only if it holds a failure's logs."""
    point = setup.first_point()
    version = _version(setup, point)
    out = setup.out.parent / f"doctor-{os.urandom(3).hex()}"
    folder = SweepFolder.named(out, version.sweep.name)
    specs = plan_trials(version.sweep, folder, setup.data).added
    trial, keeps_logs = Trial(out / specs[0].id), False
    try:
        record(folder, version, specs, 1)
        job = str(call_up_workers(folder, 1).job_id)
        say(f"Job {job} will train for {seconds:g} s. Ctrl-C cancels it.")
        try:
            seen = _watch(setup, folder, trial, job, seconds, say)
        except UserError:
            keeps_logs = True
            raise
        cancel([folder], now=not setup.builtin, on_wait=lambda: None)
        return [_measured(setup, trial, seen), _forecast(setup, version, trial, seen)]
    finally:
        if folder.latest_number():
            _end(folder)
        if not keeps_logs:
            shutil.rmtree(out, ignore_errors=True)


def _version(setup: Setup, point: dict[str, Any]) -> Version:
    sweep, profile = setup.sweep, setup.profile
    limit = min(resolve(profile, sweep.resources, None).time, max(JOB_SECONDS, profile.min_time))
    resources = replace(sweep.resources, parallel=None, time=limit, chain=1, grace_time=None, mail=None)
    search = SearchSpec(metric=sweep.search.metric, goal=sweep.search.goal)
    one = replace(sweep, fixed=point, choices={}, ranges={}, cases=[], search=search, resources=resources)
    # With the cores that each of the real sweep's workers would get.
    request = resolve(profile, replace(resources, parallel=sweep.resources.parallel), setup.account)
    return Version(
        number=1,
        sweep=one,
        profile=replace(profile, can_requeue=False, can_submit=False).to_json(),
        request=replace(request, parallel=1).to_json(),
        python=sys.executable,
        code=1,
        project=str(Path.cwd()),
        data=setup.data,
        image=setup.image,
    )


def _watch(
    setup: Setup, folder: SweepFolder, trial: Trial, job: str, seconds: float, say: Callable[[str], None]
) -> Observed:
    seen, next_question, last_said = Observed(), time.monotonic() + 2, ""
    on_slurm, is_gone = setup.profile.backend == "slurm", False
    while seen.span() < seconds:
        attempts = trial.all_attempts()
        if attempts:
            ended = trial.attempts()[0]
            _look(trial, seen)
            ran_out_of_time = seen.positions and ended.detail.startswith("time limit")
            if ended.outcome in ("completed", "diverged") or ran_out_of_time:
                return seen
            if ended.outcome != "running":
                remedy = REMEDIES.get(ended.cause or "", "")
                fix = re.split(r"(, then)?: tune resume| with tune doctor", remedy)[0] or "Try again"
                logs = ", ".join(map(str, trial.log_files()[-1:]))
                cause = f" ({ended.cause})" if ended.cause else ""
                raise UserError(f"the trial was ended{cause}: {ended.detail}\n{fix}. Its log is\n{logs}")
        if is_gone:
            hint = (
                ""
                if any(folder.logs.iterdir())
                else "; there is none, so jobs cannot write there: choose another --out"
            )
            raise UserError(f"the job ended before it had trained; see its log in {folder.logs}{hint}")
        if time.monotonic() >= next_question:
            next_question = time.monotonic() + max(2, setup.profile.poll_seconds)
            workers = count_workers(folder, Evidence(poll_seconds=math.inf))
            is_gone = workers is not None and not workers[2]  # one more look at its files first
            if on_slurm and workers and workers[1] and (why := _why_waiting(job)) != last_said:
                say(last_said := why)
        time.sleep(TICK)
    seen.host_memory_mb = _host_memory(job) if on_slurm else None
    return seen


def _look(trial: Trial, seen: Observed) -> None:
    """The built-in trainer says how far it is; of another program, there may be only its epochs."""
    attempt = trial.all_attempts()[0]
    progress = attempt.progress()
    position, source = progress.get("position"), attempt.progress_file
    if not isinstance(position, int | float):
        position, source = max((row["epoch"] for row in trial.rows()), default=0), attempt.metrics_file
    if position > (seen.positions[-1][1] if seen.positions else 0):
        seen.positions.append((source.stat().st_mtime, position))
        seen.progress |= {key: value for key, value in progress.items() if value}


def _why_waiting(job: str) -> str:
    try:
        ours = [each for each in my_jobs() if each["id"].partition("_")[0] == job and each["why"]]
    except slurm.SlurmError:
        ours = []
    return f"It waits: {ours[0]['why']}; {spell_start(ours[0]['start'])}." if ours else "It is starting."


def _host_memory(job: str) -> int | None:
    """Of the largest rank, where the site measures it."""
    try:
        text = slurm.run(["sstat", "--allsteps", "--noheader", "-P", "-o", "MaxRSS", "-j", job])
    except slurm.SlurmError:
        return None
    return max((parse_memory(word) for word in re.findall(r"[1-9][\d.]*[KMGT]", text)), default=None)


def _measured(setup: Setup, trial: Trial, seen: Observed) -> Finding:
    attempt, progress = trial.attempts()[0], seen.progress
    if not seen.positions:
        return Finding(
            "job", "failed", "the program reported no epoch; append a line to $TUNE_METRICS for each"
        )
    parts = [f"trained {seen.positions[-1][1]:.3g} epochs on {attempt.owner.host}"]
    if "device" in progress:
        parts[0] += f" ({progress['device']})"
    if isinstance(speed := progress.get("images_per_second"), int | float):
        parts.append(f"{speed:,.0f} images/s")
    memories = {"GPU memory": progress.get("gpu_memory_mb"), "memory per rank": seen.host_memory_mb}
    parts += [
        f"{spell_bytes(mb * 2**20)} of {name}" for name, mb in memories.items() if isinstance(mb, int | float)
    ]
    if attempt.outcome == "diverged":
        return Finding(
            "job", "warning", ", ".join(parts) + "; this point diverged, so check its learning rate"
        )
    return Finding("job", "ok", ", ".join(parts))


def _forecast(setup: Setup, version: Version, trial: Trial, seen: Observed) -> Finding:
    epochs = declared_length(version.sweep.fixed)
    if not (seen.positions and epochs):
        return Finding("forecast", "skipped", "it needs an `epoch` in the entry, and progress to time")
    (first_time, first), (last_time, last) = seen.positions[0], seen.positions[-1]
    # A trial that was over in a moment is timed as a whole.
    per_epoch = (
        (last_time - first_time) / (last - first) if last > first else trial.attempts()[0].seconds / last
    )
    seconds, gpus = per_epoch * epochs, max(version.gpus, 1)
    detail = f"a full training of this point takes about {duration(seconds)}"
    if (cost := most_cost(setup.sweep, seconds / 3600 * gpus)) is not None:
        trainings = most_trainings(setup.sweep)
        parallel = min(resolve(setup.profile, setup.sweep.resources, None).parallel, trainings or 10**9)
        unit = "GPU-hours" if version.gpus else "hours"
        detail += (
            f"; at that pace the sweep takes at most {hours(cost)} {unit}, or "
            f"{duration(3600 * cost / gpus / parallel)} with {parallel} at a time, waiting apart"
        )
        saved = trial.checkpoint_folder()
        if saved and trainings and (size := sum(path.stat().st_size for path in saved.rglob("*"))):
            detail += f", and {spell_bytes(size * trainings)} for checkpoints"
    return Finding("forecast", "ok", detail)


def _end(folder: SweepFolder) -> None:
    """Wait for the job to go, so that nothing is written into a folder being removed."""
    cancel([folder], now=True, on_wait=lambda: None)
    deadline, pause = time.monotonic() + ENDING_PATIENCE, 0.25
    while time.monotonic() < deadline:
        workers = count_workers(folder, Evidence(poll_seconds=math.inf))
        if workers is None or not workers[2]:
            return
        time.sleep(pause := min(2 * pause, 10))
