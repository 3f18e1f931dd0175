"""The second stage of `search.then`."""

from tuner.control.stages.later_stages import plan_later_stages
from tuner.store.sweeps.folder import SweepFolder, Version


def plan_second_stage(folder: SweepFolder, first: Version) -> tuple[SweepFolder, Version] | None:
    return next(iter(plan_later_stages(folder, first)), None)
