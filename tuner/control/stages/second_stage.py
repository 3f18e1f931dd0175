"""Writes the second stage of `search.then` when the first is submitted, so that it can start unattended."""

from dataclasses import replace

from tuner.cluster.backend import backend_of
from tuner.common.errors import UserError
from tuner.space.stages import SUFFIX, next_resources, next_stage, with_promoted
from tuner.space.sweep import Stage
from tuner.store.sweeps.comparable import with_set_apart
from tuner.store.sweeps.folder import SweepFolder, Version


def plan_second_stage(folder: SweepFolder, first: Version) -> tuple[SweepFolder, Version] | None:
    """The next version of the second stage. None when there is no such stage, or it needs no change."""
    sweep, then = first.sweep, first.sweep.search.then
    later = SweepFolder.named(folder.out, sweep.name + SUFFIX)
    before = later.version() if later.latest_number() else None
    if then is None:
        if not (before and before.sweep.stage and before.sweep.cases):
            return None
        # With nothing promoted it is hidden again, and its results are set apart.
        emptied = replace(before, number=before.number + 1, sweep=with_promoted(before.sweep, []))
        return later, with_set_apart(later, emptied)
    stage = Stage(sweep.name, then.set, shares_budget=True)
    if before and not before.sweep.stage:
        raise UserError(
            f"{folder.out}: the second stage's name, {before.sweep.name}, is taken; choose another --out"
        )
    if before and before.sweep.stage and before.sweep.cases and before.fingerprints <= first.fingerprints:
        if before.sweep.stage.set != then.set:
            raise UserError(
                f"{folder.out}: the second stage has run with other values in search.then.set; "
                "`tune promote` trains the best again in a fresh folder"
            )
        stage = before.sweep.stage
    resources = next_resources(sweep)
    version = replace(
        first,
        number=later.latest_number() + 1,
        sweep=next_stage(sweep, stage, resources),
        request=backend_of(first.profile).resolve(first.profile, resources, first.request.account),
        place=str(later.path),
        dropped=[],
        added=before.added if before else [],
        replaced={},
        only_confirms=False,
    )
    version = with_set_apart(later, version)
    if before and replace(version, number=before.number, note=before.note) == before:
        return None
    return later, version
