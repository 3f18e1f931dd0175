"""The last steps of submit, resume and confirm: freeze a version, and call up workers for it."""

import errno
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from pathlib import Path

from tuner.cluster.allocation import Need
from tuner.cluster.backend import Backends
from tuner.cluster.checks import check_data_given, quick_checks
from tuner.cluster.observing import out_of_reach, take_over_notes
from tuner.cluster.profiles.files import profile_files
from tuner.cluster.scripts import render_script
from tuner.cluster.sizing import sized
from tuner.common.errors import UserError
from tuner.common.files import is_out_of_room
from tuner.common.shipped_files import shipped
from tuner.control.image import fetch
from tuner.control.stages.later_stages import plan_later_stages
from tuner.control.submission.freezing import freeze
from tuner.control.submission.manifests import manifest_for, warnings_about
from tuner.control.submission.upgrading import add_manifest, freeze_tune
from tuner.programs.code import FrozenCode
from tuner.space.spelling import escape
from tuner.space.sweep import Sweep
from tuner.space.text.document import Location
from tuner.store.paths import create_run_folder
from tuner.store.profile import Profile
from tuner.store.reading import read_trials
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.live import LiveSweep
from tuner.store.sweeps.stages import later_folders, promote
from tuner.store.trials.claims import Claimer
from tuner.store.trials.trial import TrialSpec
from tuner.workspace.copying import excerpt_mode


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
    """The path as a job needs it. `digits` and `none` stay words, unless a file has that name."""
    if not path or (path in ("digits", "none") and not Path(path).exists()):
        return path or None
    return os.path.abspath(Path(path).expanduser())  # noqa: PTH100 - links keep their names


def profile_mode(profile: Profile, out: Path) -> int:
    """The permissions for a file in `out` that holds the profile's `env`."""
    mode = 0o666
    for file in chain.from_iterable(profile_files().values()):
        is_ours = file.is_relative_to(shipped("templates"))
        if not is_ours and any(name.encode() in file.read_bytes() for name in profile.env):
            mode &= excerpt_mode(file, out)
    return mode


def script_for(folder: SweepFolder, version: Version, trials: int, choice: int = 0) -> str:
    """The batch script for one of the request's types of GPU."""
    needed = math.ceil(trials / version.sweep.resources.trials_per_gpu)
    workers = min(version.parallel, needed, version.profile.max_array)
    worker = folder.code(version.code).entry("worker")
    command = [version.python, str(worker), str(folder.path), str(version.number)]
    command += [str(choice)] if choice else []
    job_name = f"{escape(version.sweep.name)}@{escape(folder.out.name)}"
    request = version.request.choices[choice]
    return render_script(version.profile, request, command, job_name, max(workers, 1), folder.logs)


def _scripts(folder: SweepFolder, version: Version, trials: int) -> list[str]:
    return [script_for(folder, version, trials, choice) for choice in range(len(version.request.choices))]


def check(folder: SweepFolder, version: Version) -> list[str]:
    """Refuse what would make every job fail; return warnings."""
    check_data_given(version.sweep, version.data)
    code = folder.code(version.code)
    project = code.project if code.project.is_dir() else Path(version.project)
    if not code.folder.exists():
        version.program.check_script(project)
        if trainer := version.program.trainer:
            trainer.check_weights(Path(version.project))

    def code_text() -> str:
        manifest = manifest_for(replace(version, project=str(project)), folder.out)
        return manifest.code_text(project) if manifest else ""

    return version.program.check_project(project, code_text) + quick_checks(version, folder.out)


def record(
    folder: SweepFolder,
    version: Version,
    added: Sequence[TrialSpec],
    trials: int,
    attached: Mapping[str, bytes] | None = None,
) -> list[str]:
    """Write a version, and its code where that is new. Until the last rename, nothing has happened."""
    code = folder.code(version.code)
    manifest = None if code.folder.exists() else manifest_for(version, folder.out)
    if manifest:
        version = replace(version, links=manifest.binds)
    version = replace(version, mode=version.mode & profile_mode(version.profile, folder.out))
    (script, *others), stages = _scripts(folder, version, trials), plan_later_stages(folder, version)
    try:
        create_run_folder(folder.out)
        folder.path.mkdir(parents=True, exist_ok=True)
        if (trainer := version.program.trainer) and (
            call := trainer.fetching(folder.path, Path(version.project))
        ):
            fetch(call, version.image, version.profile, version.profile.env | version.sweep.env)
        if not code.folder.exists():
            freeze(code, version, manifest, attached or folder.code(version.code - 1).attached())
        freeze_tune(code, version.program)  # `retrain` and `promote` bring another sweep's copy
        add_manifest(code, version)
        for stage in stages:
            _record_later_stage(*stage, code)
        was_first = folder.publish(version, script, added, others)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            fix = f". `tune clean {shlex.quote(str(folder.out))}` frees space" * is_out_of_room(error)
            raise UserError(
                f"{folder.out}: cannot write there: {error}; nothing was submitted{fix}"
            ) from None
        was_first = False
    if not was_first:
        raise UserError(f"{folder.out}: another tune command has just changed this sweep; run yours again")
    return manifest.notes() + warnings_about(manifest, version.sweep) if manifest else []


def _record_later_stage(folder: SweepFolder, version: Version, code: FrozenCode) -> None:
    """Write a version of a later stage, with links to the first's frozen code and published weights."""
    folder.path.mkdir(exist_ok=True)
    for name in (code.folder.name, "pretrained"):
        if (code.folder.parent / name).exists() and not (folder.path / name).is_symlink():
            (folder.path / name).symlink_to(Path("..", code.folder.parent.name, name))
    if (trainer := version.program.trainer) and (
        call := trainer.fetching(folder.path, Path(version.project))
    ):
        fetch(call, version.image, version.profile, version.profile.env | version.sweep.env)
    ended = folder.end() if folder.latest_number() else None
    script, *others = _scripts(folder, version, version.parallel)
    if folder.publish(version, script, [], others) and ended:
        folder.mark(version.number, ended)  # until the stage before it has something new for it


def call_up_workers(folder: SweepFolder, added: int = 0, notes: Sequence[str] = ()) -> Submitted:
    """Start what the latest version lacks. Safe to repeat: jobs that are there are counted."""
    backends = Backends()
    claimer = Claimer(LiveSweep(folder, posts=True), backends.dead_among)
    claimer.look(thorough=True)
    version, demand, running = claimer.live.version, claimer.demand(), claimer.running()
    notes = [*notes, *take_over_notes(folder.out, out_of_reach(running, backends))]
    submitted = Submitted(folder.out, version.sweep, version, added, demand, len(running), notes=notes)
    if end := claimer.finish():
        if later := promote(claimer.live):
            submitted = call_up_workers(later, notes=notes)
        folder.mark(version.number, end)
        if end.detail:
            notes.append(f"{end.detail[0].upper()}{end.detail[1:]}.")
        return submitted
    need = Need(demand, {trial.owner.job for trial in running if trial.owner}, claimer.live.attempts)
    backend = backends[version.profile.backend]
    started = backend.start(folder, version, sized(need, claimer.live))
    most = version.sweep.search.then.top if version.sweep.search.then else math.inf
    for earlier, later in pairwise([folder, *later_folders(folder, version.sweep)]):
        backend.queue_behind(later, earlier, int(min(most, later.version().parallel)))
    slots = version.parallel * version.sweep.resources.trials_per_gpu
    if (allowed := claimer.policy.workers_allowed(claimer.history())) < slots:
        notes.append(
            f"The budget is small for {slots} trials at once, so {allowed} will run"
            + (", and more if they turn out to be short." if not claimer.live.attempts else ".")
        )
    return replace(submitted, job_id=started.job_id, workers=started.workers, notes=[*notes, *started.notes])


def check_same_batch(folder: SweepFolder, previous: Version, version: Version) -> None:
    """Refuse a change that would give the built-in trainer's new trials other batches than its old."""
    if not (trainer := version.program.trainer):
        return
    has_other_decoder = version.sweep.fixed.get("decoder") != previous.sweep.fixed.get("decoder")
    with Location(str(folder.out)).blamed():
        if version.gpus != previous.gpus and has_results(folder, previous):
            trainer.check_other_gpu_count(previous.gpus)
        if has_other_decoder and previous.gpus and has_results(folder, previous):
            trainer.check_same_decoder(previous.sweep)


def has_results(folder: SweepFolder, version: Version) -> bool:
    return any(trial.epochs for trial in read_trials(folder.out, folder.specs(), version.sweep))
