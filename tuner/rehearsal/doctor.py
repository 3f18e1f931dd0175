"""`tune doctor --job`: the rehearsal of `tune try` for a user's program, and a timing of the trainer."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from tuner.cluster.backend import Finding
from tuner.common.errors import UserError
from tuner.common.state import Outcome
from tuner.common.wording import duration, spell_bytes
from tuner.control.doctor.files import first_point
from tuner.control.submission.submit import Setup
from tuner.rehearsal.checks.check import Check, RunFailed
from tuner.rehearsal.checks.cost import full_seconds, sweep_cost
from tuner.rehearsal.entry import rehearse_entry
from tuner.rehearsal.job import Job
from tuner.rehearsal.run import Run
from tuner.search.budget import most_trainings

TRAINER_SECONDS = 25 * 60  # room for staging and indexing ImageNet
OWN_SECONDS = 10 * 60
_NAMES = {"metric": "job", "cost": "forecast"}  # as `tune doctor --json` has them


def job_findings(setup: Setup, seconds: float, say: Callable[[str], None]) -> Iterator[Finding]:
    """Trains for at least `seconds`. The run folder stays only if it holds a failure's logs."""
    is_trainer = setup.program.trainer is not None
    try:
        with Job(
            setup, setup.project, seconds + (TRAINER_SECONDS if is_trainer else OWN_SECONDS), say
        ) as job:
            try:
                yield from (
                    _of_trainer(job, seconds) if is_trainer else map(_finding, rehearse_entry(job, seconds))
                )
            except RunFailed as error:
                job.keeps_logs = True
                logs = "".join(f"\nIts log is\n{path}" for path in error.run.trial.log_files()[-1:])
                raise UserError(f"{error}{logs}") from None
    except UserError as error:
        yield Finding("job", "failed", str(error))


def _finding(check: Check) -> Finding:
    name = _NAMES.get(check.check, check.check)
    if check.ok is None:
        return Finding(name, "skipped", check.detail)
    return Finding(name, "failed" if check.blocks else "ok" if check.ok else "warning", check.detail)


def _of_trainer(job: Job, seconds: float) -> Iterator[Finding]:
    sweep, trainer, progress = job.setup.sweep, job.setup.program.trainer, {}
    assert trainer

    def is_enough(run: Run) -> bool:
        said = run.trial.all_attempts()[0].progress()
        progress.update({key: value for key, value in said.items() if value})
        run.note_progress(progress.get("position", run.record.epochs))
        return bool(run.timeline) and run.timeline[-1][0] - run.timeline[0][0] >= seconds

    run = job.run(replace(sweep, env=sweep.env | trainer.rehearsal_env), first_point(sweep), is_enough)
    if run.has_failed or not run.timeline:
        raise RunFailed(run, "The trial failed" if run.has_failed else "The trial made no step in its time")
    yield _measured(run, progress)
    if compared := trainer.comparison(run.trial.output_folder):
        yield fast_path_finding(compared, trainer.remarks)
    whole = full_seconds(run, run.version.program.length(run.params)) or run.seconds
    detail = f"a full training takes about {duration(whole)}{sweep_cost(job.setup, sweep, whole)}"
    saved, trainings = run.trial.checkpoint_folder(), most_trainings(sweep)
    if saved and trainings and (size := sum(path.stat().st_size for path in saved.rglob("*"))):
        detail += f", and {spell_bytes(size * trainings)} for checkpoints"
    yield Finding("forecast", "ok", detail)


def _measured(run: Run, progress: dict[str, Any]) -> Finding:
    parts = [f"trained {run.timeline[-1][1]:.3g} epochs on {run.trial.attempts()[0].owner.host}"]
    if "device" in progress:
        parts[0] += f" ({progress['device']})"
    if speed := progress.get("images_per_second"):
        parts.append(f"{speed:,.0f} images/s")
    memories = {"GPU memory": progress.get("gpu_memory_mb"), "host memory": run.record.peak_memory}
    detail = ", ".join(
        parts + [f"{spell_bytes(mb * 2**20)} of {name}" for name, mb in memories.items() if mb]
    )
    if run.record.outcome == Outcome.DIVERGED:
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
