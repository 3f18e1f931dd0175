"""The last steps of submit, resume and confirm: freeze a version, and call up workers for it."""

import errno
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tuner.cluster.checks import check_data_given, check_script, quick_checks
from tuner.cluster.evidence import Evidence
from tuner.cluster.observing import out_of_reach
from tuner.cluster.request import Request
from tuner.cluster.scripts import render_script
from tuner.cluster.slurm.commands import NEVER_FITS, QUOTA_FULL
from tuner.cluster.slurm.pool import Crew, Need, Pool
from tuner.cluster.workstation import processes as workstation
from tuner.control.freezing import ProjectPlan, freeze, plan_project
from tuner.errors import UserError
from tuner.space.names import escape
from tuner.space.sweep import Sweep
from tuner.store.ledger import Ledger
from tuner.store.paths import create_run_folder, output_root
from tuner.store.profile import Profile
from tuner.store.reading import read_trials
from tuner.store.submissions import Submission, Submissions
from tuner.store.sweeps import SweepFolder, Version
from tuner.store.trial import TrialSpec
from tuner.train.models.catalogue import is_users_own
from tuner.worker.claims import Claimer


@dataclass(frozen=True)
class Submitted:
    folder: Path
    sweep: Sweep
    version: Version
    added: int = 0  # trials that the sweep did not have before
    waiting: int = 0  # trials that can start now
    running: int = 0
    job_id: str | None = None  # None when no new worker was needed
    workers: int = 0  # called up just now
    notes: list[str] = field(default_factory=list)


def absolute(path: str | None) -> str | None:
    """Jobs start elsewhere. `digits` and `none` are words, unless a file has that name."""
    if not path or (path in ("digits", "none") and not Path(path).exists()):
        return path or None
    return os.path.abspath(Path(path).expanduser())  # noqa: PTH100 - links keep their names


def script_for(folder: SweepFolder, version: Version, trials: int) -> str:
    profile = Profile.from_json(version.profile)
    workers = min(
        version.parallel, math.ceil(trials / version.sweep.resources.trials_per_gpu), profile.max_array
    )
    worker = folder.code(version.code).entry("worker")
    return render_script(
        profile,
        Request.from_json(version.request),
        job_name=f"{escape(version.sweep.name)}@{escape(folder.out.name)}",
        workers=max(workers, 1),
        log_folder=folder.logs,
        command=[version.python, str(worker), str(folder.path), str(version.number)],
        env={},
    )


def check(folder: SweepFolder, version: Version) -> list[str]:
    """Refuse what would make every job fail; return warnings."""
    sweep = version.sweep
    check_data_given(sweep, version.data)
    if not folder.code(version.code).folder.exists():
        check_script(sweep, Path(version.project))
    return quick_checks(
        Profile.from_json(version.profile),
        Request.from_json(version.request),
        image=version.image,
        data=version.data,
        out=folder.out,
        binds=sweep.binds,
        builtin=sweep.command is None,
    )


def record(folder: SweepFolder, version: Version, added: Sequence[TrialSpec], trials: int) -> list[str]:
    """Write a version, and its code where that is new. Until the last rename, nothing has happened."""
    code = folder.code(version.code)
    project = None if code.folder.exists() else _project_to_freeze(folder, version)
    if project:
        version = replace(version, links=project.binds)
    script = script_for(folder, version, trials)
    try:
        create_run_folder(folder.out)
        folder.path.mkdir(parents=True, exist_ok=True)
        if not code.folder.exists():
            freeze(code, project)
        was_first = folder.publish(version, script, added)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise UserError(f"{folder.out}: cannot write there: {error}; nothing was submitted") from None
        was_first = False
    if not was_first:
        raise UserError(f"{folder.out}: another tune command has just changed this sweep; run yours again")
    return project.notes() if project else []


def _project_to_freeze(folder: SweepFolder, version: Version) -> ProjectPlan | None:
    sweep = version.sweep
    models = [
        sweep.fixed.get("model"),
        *sweep.choices.get("model", ()),
        *(c.get("model") for c in sweep.cases),
    ]
    if not sweep.command and not any(model and is_users_own(model) for model in models):
        return None
    places = [folder.out, output_root(), *(Path(path) for path in (version.data, version.image) if path)]
    root = Path(version.project)
    if not root.is_dir():
        raise UserError(
            f"{root}: the project is no longer there; submit again from where it is, with --new-code"
        )
    if folder.out.resolve() == root.resolve():
        raise UserError(f"{folder.out}: the output cannot be the project's own folder; choose another --out")
    return plan_project(root, places)


def call_up_workers(folder: SweepFolder, added: int = 0, notes: Sequence[str] = ()) -> Submitted:
    """Start what the latest version lacks. Safe to repeat: jobs that are there are counted."""
    evidence = Evidence(poll_seconds=math.inf)
    claimer = Claimer(Ledger(folder), workstation.owner_of(os.getpid()), evidence.dead_among)
    claimer.look()
    version, demand, running = claimer.ledger.version, claimer.demand(), claimer.running()
    notes = [*notes, *out_of_reach(folder.out, running, evidence)]
    result = Submitted(folder.out, version.sweep, version, added, demand, len(running), notes=notes)
    if not demand and not running:
        why = claimer.shortfall()
        folder.mark(version.number, "finished", why)
        return replace(result, notes=[*notes, f"{why[0].upper()}{why[1:]}."]) if why else result
    if version.profile["backend"] == "workstation":
        return _on_workstation(folder, result)
    busy = {trial.owner.job for trial in running if trial.owner}
    return _in_slurm(Pool(folder, evidence), Need(demand, busy, claimer.ledger.attempts), result)


def _on_workstation(folder: SweepFolder, result: Submitted) -> Submitted:
    version, submissions = result.version, Submissions(folder)
    earlier = submissions.read()
    keepers = [each.by for each in earlier if each.by and each.version == version.number]
    if any(workstation.is_here(keeper) and not workstation.is_dead(keeper) for keeper in keepers):
        return result
    workers = max(0, min(version.parallel - result.running, result.waiting))
    intent = Submission(len(earlier) + 1, version.number, workers)
    if not submissions.intend(intent):
        return result
    argv = [
        sys.executable,
        str(folder.code(version.code).entry("keeper")),
        str(folder.path),
        str(version.number),
    ]
    keeper = workstation.start_detached(argv, folder.logs / "keeper.log")
    job_id = str(workstation.pid_of(keeper))
    submissions.settle(intent, job_id, keeper)
    return replace(result, job_id=job_id, workers=workers)


def _in_slurm(pool: Pool, need: Need, result: Submitted) -> Submitted:
    folder, version = pool.folder, result.version
    if outdated := [n for n in range(1, version.number) if not version.fits_jobs_of(folder.version(n))]:
        pool.dismiss(outdated)
    pool.tend(version, need)
    crew = pool.crew(fresh=True)
    problem: object = None
    if crew.workers and all(job.waits_because(NEVER_FITS) for job in crew.workers):
        problem = f"Slurm: {crew.stuck()}"  # some sites accept such a job, and keep it waiting for ever
        pool.dismiss(range(version.number + 1))
    elif not pool.submitted and not crew.versions and (need.demand or pool.evidence.refusal):
        problem = pool.refusal or pool.evidence.refusal
    if problem:
        raise UserError(f"{problem}\nThe sweep is saved in {folder.out}; submit or resume it again.")
    arrays = [each for each in pool.submitted if not each.after]
    notes = [*result.notes, *filter(None, [_about_the_pool(pool, crew, version, need)])]
    job_id = arrays[0].job if arrays else None
    return replace(result, job_id=job_id, workers=sum(each.workers for each in arrays), notes=notes)


def _about_the_pool(pool: Pool, crew: Crew, version: Version, need: Need) -> str | None:
    is_short = len(crew.workers) < min(version.parallel, need.demand)
    if is_short and pool.refusal and pool.refusal.says(QUOTA_FULL):
        return f"The site's job limit leaves room for {len(crew.workers)} workers; all trials still run."
    if crew.workers and not crew.standby and not version.profile["can_submit"]:
        return "No further job could be queued; if this one runs out of time, use `tune resume`."
    return crew.stuck()


def check_same_batch(folder: SweepFolder, previous: Version, version: Version) -> None:
    if (
        version.gpus != previous.gpus
        and version.sweep.fixed.get("batch_per_gpu")
        and has_results(folder, previous)
    ):
        raise UserError(
            f"{folder.out}: {version.sweep.name} has been training on {previous.gpus} GPUs, and with "
            "batch_per_gpu their number decides the results; keep it, or submit to another --out"
        )


def has_results(folder: SweepFolder, version: Version) -> bool:
    return any(trial.epochs for trial in read_trials(folder.out, folder.specs(), version.sweep))
