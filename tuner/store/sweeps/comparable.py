"""Which of a sweep's trials count for a new version, and what the trials that replace the others are named.

`Version.counts` is the one rule. A trial that does not count keeps its folder, so its values are trained
again under the same config string with `+again-2`, `+again-3` and so on.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from tuner.common.state import State
from tuner.search.domain import has_values
from tuner.space.names import config_string
from tuner.space.stages import stage_values
from tuner.store.reading import read_sweep_trials, read_trials
from tuner.store.records import TrialRecord
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.trials.attempt import OUTPUT
from tuner.store.trials.trial import TrialSpec, read_trial
from tuner.workspace.working_folder import WORK


def with_set_apart(folder: SweepFolder, version: Version) -> Version:
    """The version with the exceptions to its fingerprints: `blank` trials count, and `set_apart` do not."""
    version = replace(version, set_apart=[], blank=[])
    if not folder.latest_number():
        return version
    parents = {spec.id: spec.parent for spec in folder.planned(folder.latest_number()) if spec.parent}

    def may_count(trial: TrialRecord) -> bool:
        if not trial.attempts and trial.id in parents:  # it would start from that trial's checkpoint
            config, run = parents[trial.id].split("/")
            return version.counts(read_trial(folder.out, TrialSpec(run, config, {}), version.sweep))
        return True

    trials = read_sweep_trials(folder, version.sweep)
    blank = [trial.id for trial in trials if not version.counts(trial) and _left_nothing(folder.out, trial)]
    version = replace(version, blank=blank)
    alike = [trial for trial in trials if version.counts(trial)]
    wanted = [trial for trial in alike if may_count(trial) and _is_of_stage(trial, version)]
    kept = _furthest([trial for trial in wanted if not trial.confirms])
    lost = {trial.id for trial in trials if not trial.confirms} - kept  # their repeats go with them
    kept |= _furthest([trial for trial in wanted if trial.confirms and trial.confirms not in lost])
    return replace(version, set_apart=sorted(trial.id for trial in alike if trial.id not in kept))


def _left_nothing(out: Path, trial: TrialRecord) -> bool:
    """True if new code can start in the trial's folder, as after a crash on the first import."""
    if trial.keys or trial.state not in (State.FAILED, State.PENDING):
        return False
    files = (
        path
        for place in (WORK, OUTPUT, "*/checkpoints")
        for path in Path(out, trial.id).glob(f"{place}/**/*")
    )
    return all(path.is_dir() or path.is_symlink() or path.suffix == ".pyc" for path in files)


def _is_of_stage(trial: TrialRecord, version: Version) -> bool:
    """False for a trial of a stage that the entry no longer has, or has with other values."""
    values = version.program.identity(stage_values(version.sweep))
    changed = {key: value for key, value in values.items() if not (trial.confirms and key == "seed")}
    is_exempt = trial.id in version.added and not version.sweep.search.scales  # `tune add` may give any value
    return not version.sweep.is_awaiting and (has_values(trial.params, changed) or is_exempt)


def _furthest(trials: Sequence[TrialRecord]) -> set[str]:
    """One id for each set of values. Two trials have the same if results were kept after a retraining."""
    in_order = sorted(trials, key=lambda t: (t.state == State.COMPLETED, t.epochs, t.first_started))
    return set({(trial.run, config_string(trial.params, ())): trial.id for trial in in_order}.values())


def named_for(
    version: Version, out: Path, specs: Sequence[TrialSpec], taken: Collection[str] = ()
) -> list[TrialSpec]:
    """Each spec under its first name that is free, or holds a trial that counts.

    `taken`: ids that a sweep with another fingerprint is going to train.
    """
    named: dict[int, TrialSpec] = {}
    for number in itertools.count(1):
        left = {place: spec.again(number) for place, spec in enumerate(specs) if place not in named}
        if not left:
            break
        for place, trial in zip(left, read_trials(out, list(left.values()), version.sweep), strict=True):
            if version.counts(trial) and (trial.attempts or trial.id not in taken):
                named[place] = left[place]
    return [named[place] for place in range(len(specs))]
