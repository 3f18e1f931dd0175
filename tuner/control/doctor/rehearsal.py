"""`tune doctor --job`: the entry's first point, as a real sweep of one trial that is stopped early."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tuner.cluster.backend import Finding, backend_of
from tuner.common.errors import UserError
from tuner.common.state import Outcome, Reason
from tuner.common.wording import duration, hours, spell_bytes
from tuner.control.cancel import cancel
from tuner.control.doctor.files import first_point
from tuner.control.submission.planning import plan_trials
from tuner.control.submission.starting import call_up_workers, record
from tuner.control.submission.submit import Setup
from tuner.search.budget import most_cost, most_trainings
from tuner.space.sweep import SearchSpec
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.trials.attempt import read_facts
from tuner.store.trials.causes import REMEDIES
from tuner.store.trials.trial import Trial

JOB_SECONDS = 30 * 60  # room for staging and indexing ImageNet
TICK = 0.25
ENDING_PATIENCE = 60
NO_EPOCH = "the program reported no epoch; append a line to $TUNE_METRICS for each"


@dataclass
class Observed:
    positions: list[tuple[float, float]] = field(default_factory=list)  # (time, epochs done)
    progress: dict[str, Any] = field(default_factory=dict)
    host_memory_mb: int | None = None

    def span(self) -> float:
        return self.positions[-1][0] - self.positions[0][0] if self.positions else 0.0


def rehearse(setup: Setup, seconds: float, say: Callable[[str], None]) -> list[Finding]:
    """Trains for `seconds` after the first step. The folder stays only if it holds a failure's logs."""
    version = _version(setup, first_point(setup.sweep))
    out = setup.folder.out.parent / f"doctor-{os.urandom(3).hex()}"
    folder = SweepFolder.named(out, version.sweep.name)
    specs = plan_trials(folder, version).added
    trial, keeps_logs = Trial(out / specs[0].id), False
    try:
        record(folder, version, specs, 1)
        job = str(call_up_workers(folder, 1).job_id)
        say(f"Job {job} will train for {seconds:g} s. Ctrl-C cancels it.")
        try:
            seen = _watch(setup, folder, trial, seconds, say)
        except UserError:
            keeps_logs = True
            raise
        trainer = version.program.trainer
        cancel([folder], now=not trainer, on_wait=lambda: None)
        compared = trainer and trainer.comparison(trial.output_folder)
        fast_path = [fast_path_finding(compared, trainer.remarks)] if trainer and compared else []
        return [_measured(trial, seen), *fast_path, _forecast(setup, version, trial, seen)]
    finally:
        if folder.latest_number():
            _end(folder)
        if not keeps_logs:
            shutil.rmtree(out, ignore_errors=True)


def _version(setup: Setup, point: dict[str, Any]) -> Version:
    sweep, profile, resolve = setup.sweep, setup.profile, backend_of(setup.profile).resolve
    limit = min(resolve(profile, sweep.resources, None).time, max(JOB_SECONDS, profile.min_time))
    resources = replace(
        sweep.resources, parallel=None, time=limit, min_time=0, chain=1, grace_time=None, mail=None
    )
    search = SearchSpec(metric=sweep.search.metric, goal=sweep.search.goal)
    one = replace(sweep, fixed=point, choices={}, ranges={}, cases=[], search=search, resources=resources)
    if trainer := setup.program.trainer:
        one = replace(one, env=one.env | trainer.rehearsal_env)
    # With the cores that each of the real sweep's workers would get.
    request = resolve(profile, replace(resources, parallel=sweep.resources.parallel), setup.account)
    return Version(
        number=1,
        sweep=one,
        profile=replace(profile, can_requeue=False, can_submit=False),
        request=replace(request, parallel=1, may_grow=False),
        python=sys.executable,
        code=1,
        project=str(setup.project),
        data=setup.data,
        image=setup.image,
        mode=setup.mode,
    )


def _watch(
    setup: Setup, folder: SweepFolder, trial: Trial, seconds: float, say: Callable[[str], None]
) -> Observed:
    seen, next_question, last_said = Observed(), time.monotonic() + 2, ""
    is_gone = False
    while seen.span() < seconds:
        if attempts := trial.attempts():
            ended = attempts[0]
            _look(trial, seen)
            ran_out_of_time = seen.positions and ended.reason == Reason.TIME_LIMIT
            if ended.outcome in (Outcome.COMPLETED, Outcome.DIVERGED) or ran_out_of_time:
                return seen
            if ended.outcome != Outcome.RUNNING:
                fix = REMEDIES[ended.cause].advice if ended.cause else "Try again"
                logs = ", ".join(map(str, trial.log_files()[-1:]))
                cause = f" ({ended.cause})" if ended.cause else ""
                raise UserError(f"the trial was ended{cause}: {ended.detail}\n{fix}. Its log is\n{logs}")
        if is_gone:
            no_log = "; there is none, so jobs cannot write there: choose another --out"
            hint = "" if any(folder.logs.iterdir()) else no_log
            raise UserError(f"the job ended before it had trained; see its log in {folder.logs}{hint}")
        if time.monotonic() >= next_question:
            next_question = time.monotonic() + max(2, setup.profile.poll_seconds)
            workers = backend_of(setup.profile).workers(folder)
            is_gone = workers is not None and not workers.has_jobs  # one more look at its files first
            if workers and workers.why_waiting not in ("", last_said):
                last_said = workers.why_waiting
                say(f"It waits: {last_said}.")
        time.sleep(TICK)
    seen.host_memory_mb = read_facts(trial.all_attempts()[0].folder).peak_memory or None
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


def _measured(trial: Trial, seen: Observed) -> Finding:
    attempt, progress = trial.attempts()[0], seen.progress
    if not seen.positions:
        return Finding("job", "failed", NO_EPOCH)
    parts = [f"trained {seen.positions[-1][1]:.3g} epochs on {attempt.owner.host}"]
    if "device" in progress:
        parts[0] += f" ({progress['device']})"
    if isinstance(speed := progress.get("images_per_second"), int | float):
        parts.append(f"{speed:,.0f} images/s")
    memories = {"GPU memory": progress.get("gpu_memory_mb"), "host memory": seen.host_memory_mb}
    parts += [
        f"{spell_bytes(mb * 2**20)} of {name}" for name, mb in memories.items() if isinstance(mb, int | float)
    ]
    detail = ", ".join(parts)
    if attempt.outcome == Outcome.DIVERGED:
        return Finding("job", "warning", f"{detail}; this point diverged, so check its learning rate")
    return Finding("job", "ok", detail)


def fast_path_finding(found: dict[str, Any], remarks: Mapping[str, str]) -> Finding:
    fast, plain = found["fast"], found["plain"]
    lines = [
        f"{fast['images_per_second']:,.0f} images/s ({', '.join(fast['used'])}) against "
        f"{plain['images_per_second']:,.0f} on the plain path, in batches of {found['batch']}"
    ]
    if "loss_gap" in found:
        lines.append(
            f"over {found['steps']} steps their losses differ by {found['loss_gap']:.1%}, and it moves the "
            f"weights {found['update_ratio']:.2f} times as far"
        )
    lines += [remarks[key].partition(";")[0] for key in fast["fallbacks"]]
    if found["agrees"] is None:
        lines.append("the plain path diverged, so the two cannot be compared; lower lr_value")
    if found["agrees"] is False:
        lines.append(
            "it does not train as the plain path does; set compile and cuda_graph to never, decoder to cpu "
            "and precision to fp32, one at a time, until this check passes"
        )
        return Finding("fast path", "failed", "\n".join(lines))
    return Finding(
        "fast path", "ok" if found["agrees"] and not fast["fallbacks"] else "warning", "\n".join(lines)
    )


def _forecast(setup: Setup, version: Version, trial: Trial, seen: Observed) -> Finding:
    epochs = version.program.length(version.sweep.fixed)
    if not (seen.positions and epochs):
        return Finding("forecast", "skipped", "it needs an `epoch` in the entry, and progress to time")
    (first_time, first), (last_time, last) = seen.positions[0], seen.positions[-1]
    as_a_whole = trial.attempts()[0].seconds / last  # for a trial that was over in a moment
    per_epoch = (last_time - first_time) / (last - first) if last > first else as_a_whole
    seconds, gpus = per_epoch * epochs, max(version.gpus, 1)
    detail = f"a full training of this point takes about {duration(seconds)}"
    if (cost := most_cost(setup.sweep, seconds / 3600 * gpus)) is not None:
        trainings = most_trainings(setup.sweep)
        request = backend_of(setup.profile).resolve(setup.profile, setup.sweep.resources, None)
        parallel = min(request.parallel, trainings or 10**9)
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
        workers = backend_of(folder.version().profile).workers(folder)
        if workers is None or not workers.has_jobs:
            return
        time.sleep(pause := min(2 * pause, 10))
