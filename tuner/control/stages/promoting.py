"""`tune promote`: a later stage that is made by hand."""

from collections.abc import Sequence
from dataclasses import replace

from tuner.common.errors import UserError
from tuner.common.wording import count
from tuner.control.steering import only_sweep
from tuner.control.submission.freezing import with_todays_project
from tuner.control.submission.resume import Changes
from tuner.control.submission.retrain import as_fresh_sweep, fresh_folder, sited
from tuner.control.submission.starting import Submitted
from tuner.report.load.folders import open_folders
from tuner.search.stages import barred, promoted
from tuner.space import grid
from tuner.space.entries.overrides import COMMAND_LINE
from tuner.space.entries.values import Reader, one_of_each
from tuner.space.stages import check_stage, later_names, own_resources, promoted_stage
from tuner.space.sweep import Params, Stage
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.history import history
from tuner.store.sweeps.stages import later_folders


def stage_to_promote(folders: Sequence[SweepFolder]) -> SweepFolder:
    """The last stage that has begun, since the winner is its."""
    first = only_sweep(folders)
    begun = [each for each in later_folders(first, first.version().sweep) if not each.is_awaiting()]
    return next((each for each in reversed(begun) if each in folders), first)


def promote(source: SweepFolder, top: int, written: Params, out: str | None, changes: Changes) -> Submitted:
    """Train the best again in a fresh folder, with the frozen code and the site of `source`."""
    before, notes = source.version(), list[str]()
    sweep = before.sweep
    if not written:
        raise UserError("say what the new stage changes, as in --set epoch=90")
    changed = one_of_each(written, COMMAND_LINE, Reader(before.program.keys, notes))
    check_stage(sweep, changed, COMMAND_LINE)
    snapshot = open_folders([source.out])[0].snapshot
    trials = history(snapshot, sweep.name)
    best = promoted(sweep, trials, top, changed)
    if left_out := barred(sweep, trials, changed):
        notes.append(f"With those values, search.where rules out {count(len(left_out), 'completed trial')}.")
    resources = replace(own_resources(sweep), **changes.resources)
    later = promoted_stage(sweep, Stage(sweep.name, changed, promoted=best), resources)
    if not later.cases:
        why = "with those values, all break search.where" if left_out else "see `tune best`"
        raise UserError(f"{source.out}: no completed trial can be promoted; {why}")
    if trainer := before.program.trainer:
        for point in grid.points(later):
            trainer.check_values(point)
    if later_names(sweep):
        notes.append(f"These are the best of {sweep.name}, which is not the last stage.")
    if not source.ending():
        notes.append(f"{sweep.name} is still going, so these are its best so far.")
    version = replace(sited(later, before, changes), note=f"promotes from {source.out}")
    if changes.new_code:
        version, about_code = with_todays_project(version, source.out)
        notes += about_code
    code = None if changes.new_code else source.code(before.code)
    place = fresh_folder(source.out.with_name(f"{source.out.name}-promoted"), out)
    return as_fresh_sweep(place, version, code, source.code(before.code), notes)
