"""The sweeps of an entry's stages. All are written at submission, and each is filled by the one before it."""

from dataclasses import replace

from tuner.common.state import OPEN, SweepState
from tuner.search.stages import handed_on
from tuner.space import grid
from tuner.space.stages import later_names, stage_names
from tuner.space.sweep import Sweep
from tuner.store.reading import read_sweep_trials
from tuner.store.records import TrialRecord
from tuner.store.sweeps.comparable import named_for, with_set_apart
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.history import view_of
from tuner.store.sweeps.live import LiveSweep
from tuner.store.trials.trial import TrialSpec

_HANDED_ON = "promoted"


def later_folders(folder: SweepFolder, sweep: Sweep) -> list[SweepFolder]:
    """Those of the stages that follow the sweep, in order."""
    folders = (SweepFolder.named(folder.out, name) for name in later_names(sweep))
    return [each for each in folders if each.latest_number()]


def later_stage(folder: SweepFolder, sweep: Sweep) -> SweepFolder | None:
    return next(iter(later_folders(folder, sweep)), None)


def hours_of_other_stages(folder: SweepFolder, sweep: Sweep) -> float:
    names = [name for name in stage_names(sweep) if name != sweep.name and sweep.search.gpu_hours]
    others = [other for name in names if (other := SweepFolder.named(folder.out, name)).latest_number()]
    return sum(view_of(trial, gpus).gpu_hours for trials, gpus in map(_trials, others) for trial in trials)


def must_wait_for_later_scale(folder: SweepFolder, sweep: Sweep) -> bool:
    """True while a larger scale has a training to finish, which any further hours are for."""
    later = later_folders(folder, sweep) if sweep.search.scales else []
    return any(trial.attempts and trial.state in OPEN for each in later for trial in _trials(each)[0])


def was_handed_on(version: Version) -> bool:
    """Whether the stage before has written this version, and not the user."""
    return version.note == _HANDED_ON


def _trials(folder: SweepFolder) -> tuple[list[TrialRecord], int]:
    """Those that count, and the GPUs that each holds."""
    version = folder.version()
    return list(filter(version.counts, read_sweep_trials(folder, version.sweep))), version.gpus


def promote(live: LiveSweep) -> SweepFolder | None:
    """Hand what a finished stage found to the next, and return that if it is to go on. Safe to repeat."""
    sweep = live.version.sweep
    later = later_stage(live.folder, sweep)
    if not later:
        return None
    before, end = later.version(), later.end()
    wanted = handed_on(sweep, live.history(), before.sweep)
    # With more hours, what the budget left undone goes on. A scale may always have more to search.
    may_have_more = end and (end.detail or (sweep.search.scales and not was_handed_on(before)))
    if not wanted.is_awaiting and (
        wanted != before.sweep or (end and end.state == SweepState.FINISHED and may_have_more)
    ):
        version = replace(
            before, number=before.number + 1, sweep=wanted, only_confirms=False, note=_HANDED_ON
        )
        version = with_set_apart(later, version)
        known = {spec.id for spec in later.specs()}
        points = grid.points(wanted) if wanted.search.is_exhaustive else ()
        specs = named_for(version, later.out, [TrialSpec.of(version.program, point) for point in points])
        files = (later.script(before.number, choice) for choice in range(len(before.request.choices)))
        script, *others = (file.read_text(errors="surrogateescape") for file in files)
        later.publish(version, script, [spec for spec in specs if spec.id not in known], others)
    return None if later.is_awaiting() or later.ending() else later
