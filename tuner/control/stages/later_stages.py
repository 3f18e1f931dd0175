"""Plans an entry's later stages when the first is submitted, so that they can start unattended."""

from dataclasses import replace

from tuner.cluster.backend import backend_of
from tuner.common.errors import UserError
from tuner.space.stages import first_name, later_stages, stage_names, with_what_was_handed
from tuner.space.sweep import Sweep
from tuner.store.sweeps.comparable import with_set_apart
from tuner.store.sweeps.folder import SweepFolder, Version


def plan_later_stages(folder: SweepFolder, first: Version) -> list[tuple[SweepFolder, Version]]:
    """The next version of each later stage that needs one."""
    if first.sweep.stage:
        return []
    planned, names = [], stage_names(first.sweep)
    for other in SweepFolder.all_in(folder.out):
        before = other.version()
        if first_name(before.sweep) == first.sweep.name and before.sweep.name not in names:
            # The entry no longer has this stage. Handed nothing, it is hidden, and its results are set apart.
            emptied = replace(
                before, number=before.number + 1, sweep=with_what_was_handed(before.sweep, None)
            )
            planned.append((other, with_set_apart(other, emptied)))
    for sweep in later_stages(first.sweep):
        later = SweepFolder.named(folder.out, sweep.name)
        if version := _next_version(later, sweep, first):
            planned.append((later, version))
    return planned


def _next_version(later: SweepFolder, sweep: Sweep, first: Version) -> Version | None:
    before = later.version() if later.latest_number() else None
    if before and not before.sweep.stage:
        raise UserError(f"{later.out}: a later stage's name, {sweep.name}, is taken; choose another --out")
    if before and not before.sweep.is_awaiting and before.fingerprints <= first.fingerprints:
        if _values_so_far(before.sweep) == _values_so_far(sweep):
            sweep = with_what_was_handed(sweep, before.sweep)
        elif first.sweep.search.then:
            raise UserError(
                f"{later.out}: the second stage has run with other values in search.then.set; "
                "`tune promote` trains the best again in a fresh folder"
            )
    version = replace(
        first,
        number=later.latest_number() + 1,
        sweep=sweep,
        request=backend_of(first.profile).resolve(first.profile, sweep.resources, first.request.account),
        place=str(later.path),
        dropped=[],
        added=before.added if before else [],
        replaced={},
        only_confirms=False,
    )
    version = with_set_apart(later, version)
    is_unchanged = before and replace(version, number=before.number, note=before.note) == before
    return None if is_unchanged else version


def _values_so_far(sweep: Sweep) -> list[dict]:
    """The values that the stage sets, and those that the scales before it set."""
    assert sweep.stage
    return [*(scale.set for scale in sweep.search.scales[: sweep.stage.number]), sweep.stage.set]
