"""Runs the entry's `notify` command, once, when a sweep has finished or halted."""

import json
import os
import subprocess
from contextlib import suppress

from tuner.common.errors import UserError
from tuner.common.files import move
from tuner.common.state import SweepState
from tuner.store.records import SweepEnd
from tuner.store.sweeps.folder import TO_NOTIFY, SweepFolder, Version
from tuner.store.sweeps.stages import later_folders

PATIENCE = 60  # seconds


def notify(folder: SweepFolder) -> None:
    """Run the entry's `notify` command once. Any worker may call this, and a failure is only logged."""
    try:
        version = folder.version()
        end = folder.end(version.number) if version.sweep.notify else None
        if end is None or end.state == SweepState.CANCELLED or not _is_our_turn(folder, version, end):
            return
        place = version.project if os.path.isdir(version.project) else folder.out  # noqa: PTH112
        environment = dict(os.environ) | version.sweep.env | _variables(folder, version, end)
        subprocess.run(
            version.sweep.notify,
            env=environment,
            cwd=place,
            stdin=subprocess.DEVNULL,
            timeout=PATIENCE,
            check=True,
        )
    except (OSError, ValueError, UserError, subprocess.SubprocessError) as error:
        print(f"notify failed: {error}", flush=True)


def _is_our_turn(folder: SweepFolder, version: Version, end: SweepEnd) -> bool:
    is_going_on = any(
        not (each.is_awaiting() or each.ending()) for each in later_folders(folder, version.sweep)
    )
    if end.state == SweepState.FINISHED and is_going_on:
        return False
    token = folder.version_folder(version.number) / TO_NOTIFY
    with suppress(FileNotFoundError):
        move(token, token.with_name(f"notified-{os.urandom(4).hex()}"))  # this needs no room on the disk
        return True
    return False


def _variables(folder: SweepFolder, version: Version, end: SweepEnd) -> dict[str, str]:
    from tuner.common.wording import value_format
    from tuner.report.analysis.verdicts import about_requirements
    from tuner.report.load.folders import open_folders
    from tuner.report.load.results import describe
    from tuner.report.render.certainty import why_unconfirmed
    from tuner.report.standings.standings import Standings

    name, metric = version.sweep.name, version.sweep.search.metric
    message = f"{name} {end.state}" + (f": {end.detail}." if end.detail else ".")
    winner = dict.fromkeys(["TUNE_WINNER", "TUNE_WINNER_ID", "TUNE_WINNER_VALUE", "TUNE_WINNER_PARAMS"], "")
    group = Standings(open_folders([folder.out])).sweep(name)
    if group and group.ranked:
        best, record = group.ranked[0], group.ranked[0].result.record
        told = [record.config, record.short_id, repr(best.score), json.dumps(record.params)]
        winner = dict(zip(winner, told, strict=True))
        values = describe(best.result, group.keys)
        message += (
            f" Best {metric}: {value_format([best.score])(best.score)}{f', with {values}' * bool(values)}."
        )
        if doubt := why_unconfirmed(group, best):
            message += f" It is not confirmed: {doubt}."
    if group and (unmet := about_requirements(group)):
        message += f" {unmet}"
    outcome = {"TUNE_OUTCOME": str(end.state), "TUNE_DETAIL": end.detail, "TUNE_MESSAGE": message}
    return {"TUNE_OUT": str(folder.out), "TUNE_SWEEP": name, "TUNE_METRIC": metric} | outcome | winner
