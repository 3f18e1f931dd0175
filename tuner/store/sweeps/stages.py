"""The two sweeps of `search.then`. The second is written at submission, and filled by the first."""

from dataclasses import replace

from tuner.common.state import SweepState
from tuner.search.stages import promoted
from tuner.space import grid
from tuner.space.stages import SUFFIX, with_promoted
from tuner.space.sweep import Sweep
from tuner.store.reading import read_sweep_trials
from tuner.store.sweeps.comparable import named_for, with_set_apart
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.history import view_of
from tuner.store.sweeps.live import LiveSweep
from tuner.store.trials.trial import TrialSpec


def later_stage(folder: SweepFolder, sweep: Sweep) -> SweepFolder | None:
    """The folder of the sweep's second stage, if its entry has one."""
    if not sweep.search.then:
        return None
    later = SweepFolder.named(folder.out, sweep.name + SUFFIX)
    return later if later.latest_number() else None


def hours_of_other_stage(folder: SweepFolder, sweep: Sweep) -> float:
    is_later = sweep.stage and sweep.stage.shares_budget
    other = (
        SweepFolder.named(folder.out, sweep.stage.after)
        if sweep.stage and is_later
        else later_stage(folder, sweep)
    )
    if other is None or sweep.search.gpu_hours is None:
        return 0.0
    version = other.version()
    trials = filter(version.counts, read_sweep_trials(other, version.sweep))
    return sum(view_of(trial, version.gpus).gpu_hours for trial in trials)


def promote(live: LiveSweep) -> SweepFolder | None:
    """Hand a finished stage's best to the next stage, and return that if it has work. Safe to repeat."""
    sweep = live.version.sweep
    later = later_stage(live.folder, sweep)
    if not (later and sweep.search.then):
        return None
    before = later.version()
    then = sweep.search.then
    wanted = with_promoted(before.sweep, promoted(sweep, live.history(), then.top, then.set))
    # With more hours, what the budget left undone goes on.
    end = later.end()
    is_cut_short = end and end.state == SweepState.FINISHED and end.detail
    if wanted.cases and (wanted != before.sweep or is_cut_short):
        version = replace(
            before, number=before.number + 1, sweep=wanted, only_confirms=False, note="promoted"
        )
        version = with_set_apart(later, version)
        known = {spec.id for spec in later.specs()}
        specs = named_for(version, later.out, [TrialSpec.of(version.program, p) for p in grid.points(wanted)])
        script = later.script(before.number).read_text(errors="surrogateescape")
        later.publish(version, script, [spec for spec in specs if spec.id not in known])
    return None if later.is_awaiting() or later.ending() else later
