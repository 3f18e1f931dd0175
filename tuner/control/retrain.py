"""`tune retrain`: one trial again, as a sweep of its own in a fresh folder, so that it lacks nothing."""

import itertools
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from tuner.cluster.backend import backend_of
from tuner.cluster.checks import check_out_folder
from tuner.cluster.profiles.detection import choose_profile
from tuner.control import starting
from tuner.control.planning import plan_trials
from tuner.control.resume import Changes
from tuner.control.starting import Submitted, absolute
from tuner.control.submit import SubmitOptions, set_up
from tuner.errors import UserError
from tuner.programs.code import FrozenCode
from tuner.report.load.results import Result
from tuner.space.document import Location
from tuner.space.sweep import Params, Resources, SearchSpec, Sweep
from tuner.store.paths import output_root, resolve_out
from tuner.store.sweeps import SweepFolder, Version


def retrain(result: Result, out: str | None, changes: Changes) -> Submitted:
    place = _fresh_folder(result, out)
    folder = SweepFolder.named(place, result.record.sweep)
    try:
        if result.folder.is_standalone:
            version, code = _by_todays_trainer(result, place, changes), None
        else:
            version, code = _as_it_ran(result, changes)
        version = replace(version, place=str(folder.path), note=f"retrains {result.trial.folder}")
        check_out_folder(version.profile, place)
        if code:
            shutil.copytree(code.folder, folder.code(version.code).folder, symlinks=True)
        notes = starting.check(folder, version)
        attached = _frozen_code(result).attached() if changes.new_code and version.sweep.function else None
        notes += starting.record(folder, version, plan_trials(folder, version).added, 1, attached)
    except BaseException:
        shutil.rmtree(place, ignore_errors=True)
        raise
    return starting.call_up_workers(folder, 1, notes)


def _frozen_code(result: Result) -> FrozenCode:
    source = SweepFolder.named(result.folder.path, result.record.sweep)
    return source.code(source.version(result.record.version).code)


def _fresh_folder(result: Result, out: str | None) -> Path:
    """Made here and now, so that two commands never share one."""
    source = result.folder.path
    stem = (
        output_root().absolute() if result.folder.is_standalone else source.parent
    ) / f"{source.name}-retrained"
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
    raise UserError(f"{place}: exists already, and retraining needs a fresh folder; choose another --out")


def _one_trial(sweep: Sweep, params: Params, resources: Resources) -> Sweep:
    search = SearchSpec(metric=sweep.search.metric, goal=sweep.search.goal)
    resources = replace(resources, trials_per_gpu=1)
    return replace(
        sweep, fixed=sweep.fixed | params, choices={}, ranges={}, cases=[], search=search, resources=resources
    )


def _as_it_ran(result: Result, changes: Changes) -> tuple[Version, FrozenCode | None]:
    """The entry and the code are those that the trial ran with; the site is the sweep's latest."""
    source = SweepFolder.named(result.folder.path, result.record.sweep)
    latest, then = source.version(), source.version(result.record.version)
    code = None if changes.new_code else _frozen_code(result)
    if code and not code.folder.is_dir():
        raise UserError(
            f"{code.folder}: the frozen code is gone; add --new-code to train with the code as it is now"
        )
    resources = replace(then.sweep.resources, **changes.resources)
    profile = choose_profile(changes.cluster) if changes.cluster else latest.profile
    # With the cores that each of the sweep's workers got.
    request = backend_of(profile).resolve(profile, resources, changes.account or latest.request.account)
    version = Version(
        number=1,
        sweep=_one_trial(then.sweep, result.record.params, resources),
        profile=profile,
        request=replace(request, parallel=1),
        python=sys.executable,
        code=1,
        project=then.project,
        data=absolute(changes.data) or latest.data,
        image=absolute(changes.image) or latest.image,
        links=then.links,
    )
    if version.gpus != then.gpus:
        with Location("--gpus").blamed():
            version.program.check_other_gpu_count(then.gpus)
    return version, code


def _by_todays_trainer(result: Result, place: Path, changes: Changes) -> Version:
    """A classic trial, or one of `tune train`, left its values and nothing else."""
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
