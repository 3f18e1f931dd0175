"""`tune retrain`: one trial again, as a sweep of its own in a fresh folder, so that it lacks nothing."""

import itertools
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from tuner.cluster.backend import backend_of
from tuner.cluster.checks import check_out_folder
from tuner.cluster.profiles.detection import choose_profile
from tuner.common.errors import UserError
from tuner.control.submission import starting
from tuner.control.submission.freezing import with_todays_project
from tuner.control.submission.planning import plan_trials
from tuner.control.submission.resume import Changes
from tuner.control.submission.starting import Submitted, absolute
from tuner.control.submission.submit import SubmitOptions, set_up
from tuner.programs.code import FrozenCode
from tuner.report.load.results import Result
from tuner.space.stages import later_names
from tuner.space.sweep import Params, Resources, Sweep
from tuner.space.text.document import Location
from tuner.store.paths import output_root, resolve_out
from tuner.store.pulled import check_not_pulled
from tuner.store.sweeps.folder import SweepFolder, Version


def retrain(result: Result, out: str | None, changes: Changes) -> Submitted:
    source = result.folder.path
    check_not_pulled(source)
    beside = output_root().absolute() if result.folder.is_standalone else source.parent
    place = fresh_folder(beside / f"{source.name}-retrained", out)
    try:
        if result.folder.is_standalone:
            version, before = _by_todays_trainer(result, place, changes), None
        else:
            version, before = _as_it_ran(result, changes), _frozen_code(result)
    except BaseException:
        place.rmdir()
        raise
    version = replace(version, note=f"retrains {result.trial.folder}")
    version, notes = with_todays_project(version, source) if changes.new_code else (version, [])
    if later_names(result.sweep.sweep):
        notes.append("This trial is not of the last stage, so it is trained without that stage's values.")
    return as_fresh_sweep(place, version, None if changes.new_code else before, before, notes)


def as_fresh_sweep(
    place: Path, version: Version, code: FrozenCode | None, before: FrozenCode | None, notes: list[str]
) -> Submitted:
    """Submit into `place` with a copy of `code`, or else today's code and the function of `before`."""
    folder = SweepFolder.named(place, version.sweep.name)
    version = replace(version, place=str(folder.path))
    try:
        check_out_folder(version.profile, place)
        if code and not code.folder.is_dir():
            raise UserError(
                f"{code.folder}: the frozen code is gone; add --new-code to train with the code as it is now"
            )
        if code:
            shutil.copytree(code.folder, folder.code(version.code).folder, symlinks=True)
        notes = notes + starting.check(folder, version)
        attached = before.attached() if before and not code and version.sweep.function else None
        trials = plan_trials(folder, version).added
        notes += starting.record(folder, version, trials, len(trials), attached)
    except BaseException:
        shutil.rmtree(place, ignore_errors=True)
        raise
    return starting.call_up_workers(folder, len(trials), notes)


def _frozen_code(result: Result) -> FrozenCode:
    source = SweepFolder.named(result.folder.path, result.record.sweep)
    return source.code(source.version(result.record.version).code)


def fresh_folder(stem: Path, out: str | None) -> Path:
    """Create a new run folder: `out`, or else `stem` with the first free number."""
    numbered = (Path(f"{stem}-{number}") for number in itertools.count(2))
    for place in itertools.chain([stem], numbered) if out is None else [resolve_out(out)]:
        try:
            place.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise UserError(
                f"{place}: cannot make it ({error.strerror}); choose another with --out"
            ) from None
        return place
    raise UserError(f"{place}: exists already, and this needs a fresh folder; choose another --out")


def _one_trial(sweep: Sweep, params: Params, resources: Resources) -> Sweep:
    return replace(sweep.of_one_trial(sweep.fixed | params), resources=replace(resources, trials_per_gpu=1))


def sited(sweep: Sweep, latest: Version, changes: Changes) -> Version:
    """A first version of `sweep`, on the site of `latest` unless that is changed."""
    profile = choose_profile(changes.cluster) if changes.cluster else latest.profile
    return Version(
        number=1,
        sweep=sweep,
        profile=profile,
        request=backend_of(profile).resolve(
            profile, sweep.resources, changes.account or latest.request.account
        ),
        python=sys.executable,
        code=1,
        project=latest.project,
        data=absolute(changes.data) or latest.data,
        image=absolute(changes.image) or latest.image,
        links=latest.links,
        mode=latest.mode,
    )


def _as_it_ran(result: Result, changes: Changes) -> Version:
    """A version with the entry and code that the trial ran with, at the sweep's latest site."""
    source = SweepFolder.named(result.folder.path, result.record.sweep)
    latest, then = source.version(), source.version(result.record.version)
    sweep = _one_trial(then.sweep, result.record.params, replace(then.sweep.resources, **changes.resources))
    version = sited(
        sweep, replace(latest, project=then.project, links=then.links, mode=latest.mode & then.mode), changes
    )
    # With the cores that each of the sweep's workers got.
    version = replace(version, request=replace(version.request, parallel=1))
    if version.gpus != then.gpus and version.program.trainer:
        with Location("--gpus").blamed():
            version.program.trainer.check_other_gpu_count(then.gpus)
    return version


def _by_todays_trainer(result: Result, place: Path, changes: Changes) -> Version:
    """A version for a classic trial, or one of `tune train`, which left its values but no code."""
    defaults = dict(result.program.keys.defaults)
    params = {key: value for key, value in result.record.params.items() if key in defaults}
    sweep = _one_trial(result.sweep.sweep, defaults | params, Resources(**changes.resources))
    site = {key: getattr(changes, key) for key in ("cluster", "image", "account")}
    setup = set_up(
        sweep, SubmitOptions(sweep.name, out=str(place), data=changes.data or result.sweep.data, **site)
    )
    request = backend_of(setup.profile).resolve(setup.profile, sweep.resources, setup.account)
    request = replace(request, parallel=1)
    return Version(
        1, sweep, setup.profile, request, sys.executable, 1, str(Path.cwd()), setup.data, setup.image
    )
