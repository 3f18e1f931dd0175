"""`tune submit`. `plan` works out what it would do and writes nothing; `submit` does it."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tuner.cluster.backend import backend_of
from tuner.cluster.checks import check_out_folder
from tuner.cluster.profiles.detection import choose_profile
from tuner.cluster.profiles.user_settings import load_settings
from tuner.cluster.sizing import shortest_job
from tuner.common.errors import UserError
from tuner.common.state import BROKEN_OFF, OPEN, State
from tuner.control.stages.later_stages import plan_later_stages
from tuner.control.submission import starting
from tuner.control.submission.earlier_results import about_earlier_results, reread_results, stop_outdated_work
from tuner.control.submission.fingerprints import how_it_runs, with_code_and_results
from tuner.control.submission.manifests import manifest_for, warnings_about
from tuner.control.submission.planning import TrialPlan, check_budget, plan_trials
from tuner.control.submission.starting import Submitted, absolute
from tuner.control.submission.upgrading import upgrade
from tuner.control.submission.warm_start import with_earlier_sweeps
from tuner.programs.kinds import load_sweep, program_of, sweep_of
from tuner.programs.program import Program
from tuner.search.budget import most_trials
from tuner.space import grid
from tuner.space.entries.entry import gather
from tuner.space.entries.overrides import Override
from tuner.space.schema.quantities import format_time
from tuner.space.spelling import escape
from tuner.space.stages import own_resources
from tuner.space.sweep import Sweep
from tuner.space.text.document import Location
from tuner.store.paths import check_run_folder, is_run_folder, resolve_out
from tuner.store.profile import Profile
from tuner.store.pulled import check_not_pulled
from tuner.store.reading import read_trials
from tuner.store.sweeps.continuing import Continuing
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.submissions import Submissions
from tuner.store.trials.attempt import Attempt
from tuner.workspace.copying import excerpt_mode

COUNTING_SECONDS = 10


@dataclass(frozen=True)
class SubmitOptions:
    model: str
    sub_conf: str | None = None
    out: str | None = None
    params: Path = Path("models/parameters.json")
    overrides: Sequence[Override] = ()
    cluster: str | None = None
    data: str | None = None
    image: str | None = None
    account: str | None = None
    new_code: bool = False
    keep_results: bool = False
    body: dict[str, Any] | None = None  # the entry itself, in place of the file's
    attached: Mapping[str, bytes] | None = None  # files to freeze with the code


@dataclass(frozen=True)
class Plan:
    folder: SweepFolder
    version: Version
    previous: Version | None
    trials: TrialPlan
    notes: list[str]

    @property
    def trial_count(self) -> int:
        """The number of trials, as far as it is known in advance. It sizes the job array."""
        version = self.version
        return len(self.trials.added or self.trials.wanted) or most_trials(version.sweep) or version.parallel

    def about_files(self) -> list[str]:
        """What trials would get of the project, and why."""
        version, code = self.version, self.folder.code(self.version.code)
        project = str(code.project) if code.project.is_dir() else version.project
        manifest = manifest_for(replace(version, project=project), self.folder.out)
        return manifest.describe() + warnings_about(manifest, version.sweep) if manifest else []

    def about_time(self) -> list[str]:
        """The range of time, which is given to sbatch beside the script because it changes."""
        version, known = self.version, Continuing(self.folder, self.version).known()
        continues = known.continues if known else None
        least = shortest_job(version.request, version.profile.min_time, continues, [])
        return [f"Its first jobs also get --time-min={format_time(least)}, to start sooner."] * bool(least)

    @property
    def script(self) -> str:
        return starting.script_for(self.folder, self.version, self.trial_count)


@dataclass(frozen=True)
class Setup:
    """What a submission will use. `tune doctor` checks the same."""

    sweep: Sweep
    folder: SweepFolder
    previous: Version | None
    source: Path  # the user's own folder, from which the code is frozen
    keeps_code: bool  # trials go on with the code that is frozen already
    profile: Profile
    data: str | None
    image: str | None
    account: str | None
    replaced: dict[str, dict[str, Any]]
    mode: int  # for the files that hold `env`

    @property
    def program(self) -> Program:
        return program_of(self.sweep)

    @property
    def project(self) -> Path:
        """The copy that trials will run, where that is frozen already."""
        frozen = self.folder.code(self.previous.code).project if self.previous and self.keeps_code else None
        return frozen if frozen and frozen.is_dir() else self.source


def set_up(sweep: Sweep, options: SubmitOptions) -> Setup:
    """What is not given is taken from the sweep's last submission, and then from the settings file."""
    out = resolve_out(escape(sweep.name) if options.out is None else str(options.out))
    if is_run_folder(out):
        check_run_folder(out)
        check_not_pulled(out)
    folder = SweepFolder.named(out, sweep.name)
    previous = folder.version() if folder.latest_number() else None
    saved, cluster = load_settings(), options.cluster
    replaced: dict[str, dict[str, Any]] = {}
    if previous:
        sweep, replaced = _with_resumed_values(_without_new_defaults(sweep, previous.sweep), previous)
        before = {"account": previous.request.account, "data": previous.data, "image": previous.image}
        saved = replace(saved, **{key: value for key, value in before.items() if value})  # type: ignore[arg-type]
        cluster = cluster or previous.profile.name
    profile, account = choose_profile(cluster), options.account or saved.account
    trainer = program_of(sweep).trainer
    data = absolute(options.data or (trainer and trainer.data_in_entry) or saved.data)
    image = absolute(options.image or saved.image)
    mode = starting.profile_mode(profile, out)
    if sweep.env:
        mode &= excerpt_mode(file, out) if (file := _file_of_entry(options)).is_file() else 0o600
    project = _project(previous, options)
    keeps_code = _keeps_code(folder, previous, sweep, options)
    return Setup(sweep, folder, previous, project, keeps_code, profile, data, image, account, replaced, mode)


def _keeps_code(folder: SweepFolder, previous: Version | None, sweep: Sweep, options: SubmitOptions) -> bool:
    """Whether the frozen code stays.

    It does not if the user asks for new code, if the entry runs something else, or if no job ever ran it.
    """
    if not previous or options.new_code or options.keep_results:
        return False
    has_had_jobs = any(submission.job != "" for submission in Submissions(folder).read())
    return has_had_jobs and how_it_runs(program_of(sweep)) == how_it_runs(previous.program)


def _project(previous: Version | None, options: SubmitOptions) -> Path:
    """The current folder, unless a sweep is submitted again with a parameter file that lies elsewhere."""
    is_here = options.new_code or options.body or options.params.resolve().is_relative_to(Path.cwd())
    return Path.cwd() if is_here or not previous else Path(previous.project)


def _file_of_entry(options: SubmitOptions) -> Path:
    """The parameter file, or the script that calls `tuner.submit`."""
    return Path(
        getattr(sys.modules["__main__"], "__file__", "") if options.body else options.params
    ).resolve()


def _entry_file(setup: Setup, options: SubmitOptions) -> str:
    """The name in the project of the file that holds the entry, unless trials run that file too."""
    file = _file_of_entry(options)
    words = [*(setup.sweep.command or ()), setup.sweep.function or ""]
    is_run = options.body and any(file.stem in re.split(r"[/.:\s]", word) for word in words)
    project = setup.source.resolve()
    return str(file.relative_to(project)) if file.is_relative_to(project) and not is_run else ""


def plan(options: SubmitOptions) -> Plan:
    if options.body is None:
        sweep, notes = load_sweep(options.params, options.model, options.sub_conf, options.overrides)
    else:
        entry = gather({options.model: options.body}, Location("tuner.submit"), options.model)
        sweep, notes = sweep_of(entry, options.overrides, [])
    setup = set_up(sweep, options)
    folder, previous, profile = setup.folder, setup.previous, setup.profile
    check_out_folder(profile, folder.out)
    version = Version(
        number=folder.latest_number() + 1,
        sweep=setup.sweep,
        profile=profile,
        request=backend_of(profile).resolve(profile, own_resources(setup.sweep), setup.account),
        python=sys.executable,
        code=previous.code if previous else 0,
        project=previous.project if previous else str(setup.source),
        data=setup.data,
        image=setup.image,
        links=previous.links if previous else [],
        place=str(folder.path),
        replaced=setup.replaced,
        added=previous.added if previous else [],
        note="submitted",
        mode=setup.mode,
        entry_file=_entry_file(setup, options),
    )
    version, about_code = with_code_and_results(
        folder,
        version,
        project=str(setup.source) if setup.source.is_dir() else None,
        new_code=not setup.keeps_code,
        keep_results=options.keep_results,
    )
    version, learned = with_earlier_sweeps(version, folder.out)
    notes += about_code + learned
    plan_later_stages(folder, version)  # for their mistakes
    check_budget(folder, version)
    trials = plan_trials(folder, version)
    if previous:
        notes += _compare(folder, previous, version) + about_earlier_results(folder, version)
        version = replace(version, dropped=_dropped(folder, previous, trials))
    return Plan(folder, version, previous, trials, notes + trials.notes)


def submit(options: SubmitOptions) -> Submitted:
    planned = plan(options)
    notes = starting.check(planned.folder, planned.version) + _data_notes(planned.version)
    upgrade(planned.folder.out)
    if stop_outdated_work(planned.folder, planned.version):
        planned = plan(options)  # trials may have begun or ended meanwhile
    folder, version, previous = planned.folder, planned.version, planned.previous
    notes = planned.notes + notes
    is_unchanged = previous and replace(version, number=previous.number, note=previous.note) == previous
    if previous:
        notes += reread_results(folder, version)
        _retry_failed(folder, previous, version)
    if planned.trials.added or not is_unchanged or folder.ending(version.number - 1) in BROKEN_OFF:
        notes += starting.record(folder, version, planned.trials.added, planned.trial_count, options.attached)
    return starting.call_up_workers(folder, len(planned.trials.added), notes)


def _data_notes(version: Version) -> list[str]:
    trainer = version.program.trainer
    if not (version.data and trainer):
        return []
    lines = trainer.describe_data(version.data, COUNTING_SECONDS, runs_here=is_run_here(version))
    return [f"{'Note' if number else 'Data'}: {line}." for number, line in enumerate(lines)]


def is_run_here(planned: "Version | Setup") -> bool:
    """Whether trials will have just the packages that we have."""
    return planned.image in (None, "none") and not (planned.profile.modules or planned.profile.setup)


def _retry_failed(folder: SweepFolder, previous: Version, version: Version) -> None:
    """Give failed trials another attempt, if the way in which they run has been changed."""
    old, new = previous.sweep.program, version.sweep.program
    is_other = version.fingerprint != previous.fingerprint and previous.fingerprint
    if not (is_other or version.blank or replace(old, metrics=new.metrics, progress=new.progress) != new):
        return
    for trial in filter(version.counts, read_trials(folder.out, folder.specs(), version.sweep)):
        if trial.state == State.FAILED or (trial.state == State.COMPLETED and not trial.keys):
            Attempt(folder.out / trial.id, trial.attempts).release(version.note)


def _compare(folder: SweepFolder, previous: Version, version: Version) -> list[str]:
    """Notes on what has changed since the last submission. Raises UserError for what may not change."""
    name = version.sweep.name
    starting.check_same_batch(folder, previous, version)
    if version.data != previous.data and starting.has_results(folder, previous):
        raise UserError(
            f"{folder.out}: {name} has been training on {previous.data}, not {version.data}; if that is "
            f"the same data, use `tune resume {folder.out} --data PATH`; otherwise choose another --out"
        )
    old, new = asdict(previous.request), asdict(version.request)
    keys = ("gpus", "nodes", "parallel")
    changes = [f"{key} {old[key]} to {new[key]}" for key in keys if old[key] != new[key]]
    notes = [f"Changed since the last submission: {', '.join(changes)}."] if changes else []
    before, search = previous.sweep.search, version.sweep.search
    if (before.metric, before.goal) != (search.metric, search.goal):
        ranking = f"{search.goal} {search.metric}, not {before.goal} {before.metric}"
        notes.append(f"All its trials are now ranked by {ranking}.")
    return notes


def _without_new_defaults(sweep: Sweep, before: Sweep) -> Sweep:
    """The sweep without settings that the trainer has gained since, so that all trials have equal keys."""
    defaults, known = program_of(sweep).keys.defaults, grid.all_keys(before)
    gained = {key for key, value in defaults.items() if key not in known and sweep.fixed.get(key) == value}
    return replace(sweep, fixed={key: value for key, value in sweep.fixed.items() if key not in gained})


def _with_resumed_values(sweep: Sweep, previous: Version) -> tuple[Sweep, dict[str, dict[str, Any]]]:
    """The sweep with what `tune resume` changed, unless the entry itself now says something new."""
    new, old = sweep.to_json(), previous.sweep.to_json()
    replaced = {
        section: {key: value for key, value in values.items() if new[section][key] == value}
        for section, values in previous.replaced.items()
    }
    for section, values in replaced.items():
        new[section] |= {key: old[section][key] for key in values}
    return Sweep.from_json(new), replaced


def _dropped(folder: SweepFolder, previous: Version, trials: TrialPlan) -> list[str]:
    """The trials that a narrowed entry no longer has, which must not come back after a cancel or a halt."""
    dropped = set(previous.dropped)
    if folder.ending(previous.number) in BROKEN_OFF:
        records = read_trials(folder.out, folder.planned(previous.number), previous.sweep)
        dropped |= {trial.id for trial in records if trial.state in OPEN}
    return sorted(dropped - {spec.id for spec in trials.wanted} - set(previous.added))
