"""Going on with a sweep as it was frozen, or with a few things changed: `tune resume` and `tune confirm`."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tuner.cluster.backend import backend_of
from tuner.cluster.profiles.detection import choose_profile
from tuner.common.state import BROKEN_OFF, State
from tuner.control.submission.earlier_results import (
    about_earlier_results,
    check_nothing_finished_is_lost,
    reread_results,
    stop_outdated_work,
)
from tuner.control.submission.fingerprints import with_code_and_results
from tuner.control.submission.freezing import with_todays_project
from tuner.control.submission.planning import check_budget, plan_trials
from tuner.control.submission.starting import (
    Submitted,
    absolute,
    call_up_workers,
    check,
    check_same_batch,
    record,
)
from tuner.control.submission.upgrading import upgrade
from tuner.search.over import Over
from tuner.space.stages import first_name, number_of, own_resources
from tuner.store.reading import read_sweep_trials
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.trials.attempt import Attempt

FLAGS = {
    "new_code": "new code",
    "keep_results": "keeping results",
    "failed": "retrying failed trials",
    "take_over": "taking over",
}


@dataclass(frozen=True)
class Changes:
    resources: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)
    cluster: str | None = None
    data: str | None = None
    image: str | None = None
    account: str | None = None
    new_code: bool = False
    keep_results: bool = False
    failed: bool = False  # try failed trials again
    take_over: bool = False  # the user's word that trials running elsewhere are dead

    def describe(self) -> str:
        places = {key: getattr(self, key) for key in ("cluster", "data", "image", "account")}
        words = [f"{key}={value}" for key, value in (self.resources | self.search | places).items() if value]
        words += [meaning for flag, meaning in FLAGS.items() if getattr(self, flag)]
        return ", ".join(["resumed", *words])


def resume_all(folders: Sequence[SweepFolder], changes: Changes) -> Iterator[Submitted]:
    """Resume each sweep. Of an entry's stages, `trials` goes to the first and `confirm` to the last."""
    sweeps = {folder: folder.version().sweep for folder in folders}
    wanted = {}
    for folder, sweep in sorted(sweeps.items(), key=lambda pair: number_of(pair[1])):
        has_later = any(other.stage and other.stage.after == sweep.name for other in sweeps.values())
        is_later = first_name(sweep) != sweep.name and folders[1:]
        # With more to spend, the stages before it go on first, and then open it again.
        is_reopened = "trials" in changes.search or (sweep.search.scales and "gpu_hours" in changes.search)
        is_reopened = is_reopened and not (sweep.search.scales and folder.ending() in BROKEN_OFF)
        if not ((is_later and is_reopened) or (has_later and "confirm" in changes.search)):
            wanted[folder] = replace(changes, new_code=changes.new_code and not is_later)
    for folder, its_changes in wanted.items():
        if its_changes.new_code:
            check_nothing_finished_is_lost(folder, _planned(folder, its_changes)[0])
    for folder, its_changes in wanted.items():
        if not folder.is_awaiting():  # resuming the first stage may have emptied the others
            yield _resume(folder, its_changes)


def _planned(folder: SweepFolder, changes: Changes) -> tuple[Version, list[str]]:
    previous = folder.version()
    version = _changed(folder, previous, changes)
    check_same_batch(folder, previous, version)
    today, notes = with_todays_project(version, folder.out) if changes.new_code else (None, [])
    version, about_code = with_code_and_results(
        folder,
        version,
        project=today.project if today else None,
        new_code=changes.new_code,
        keep_results=changes.keep_results,
    )
    check_budget(folder, version)
    return version, notes + about_code + about_earlier_results(folder, version)


def _resume(folder: SweepFolder, changes: Changes) -> Submitted:
    version, notes = _planned(folder, changes)
    warnings = check(folder, version)
    upgrade(folder.out, take_over=changes.take_over)
    if stop_outdated_work(folder, version):
        version, notes = _planned(folder, changes)
    notes += warnings + reread_results(folder, version)
    if "confirm" in changes.search and not version.program.uses_seed:
        notes.append(
            "The command has no {seed}, so the repeats differ only if it reads seed from TUNE_PARAMS."
        )
    trials = list(filter(version.counts, read_sweep_trials(folder, version.sweep)))
    is_wanted = {State.FAILED: changes.failed, State.RUNNING: changes.take_over}
    released = [trial for trial in trials if is_wanted.get(trial.state)]
    # Before the version, which is what makes live workers look at ended trials again.
    for trial in released:
        Attempt(folder.out / trial.id, trial.attempts).release(version.note)
    again = plan_trials(folder, version).added if changes.new_code or changes.keep_results else []
    size = max(len(trials) + len(again), changes.search.get("trials", 0)) or version.parallel
    notes += record(folder, version, again, size)
    searched = [trial for trial in trials if not trial.confirms and trial.id not in version.added]
    begun = sum(map(Over(version.sweep).is_first, (trial.params for trial in searched if trial.attempts)))
    if begun >= changes.search.get("trials", math.inf):
        notes.append(
            f"--trials is the total, and the search has tried {begun}; give a larger number for more."
        )
    if (failed := sum(trial.state == State.FAILED for trial in trials)) and not changes.failed:
        notes.append(f"Failed trials ({failed}) stay failed; --failed tries them again.")
    return call_up_workers(folder, len(again), notes)


def _changed(folder: SweepFolder, previous: Version, changes: Changes) -> Version:
    sweep, before = previous.sweep, previous.sweep.to_json()
    replaced = {
        section: {key: before[section][key] for key in values} | previous.replaced.get(section, {})
        for section, values in (("resources", changes.resources), ("search", changes.search))
    }
    sweep = replace(
        sweep,
        resources=replace(sweep.resources, **changes.resources),
        search=replace(sweep.search, **changes.search),
    )
    profile = choose_profile(changes.cluster) if changes.cluster else previous.profile
    is_closed = previous.only_confirms or folder.ending(previous.number) is not None
    account = changes.account or previous.request.account
    return replace(
        previous,
        number=previous.number + 1,
        sweep=sweep,
        profile=profile,
        request=backend_of(profile).resolve(profile, own_resources(sweep), account),
        python=sys.executable,
        data=absolute(changes.data) or previous.data,
        image=absolute(changes.image) or previous.image,
        place=str(folder.path),
        replaced=replaced,
        only_confirms="confirm" in changes.search and is_closed,
        note=changes.describe(),
    )
