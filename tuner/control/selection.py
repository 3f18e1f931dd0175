"""The sweeps of a run folder that a command is meant for."""

from pathlib import Path

from tuner.errors import UserError, did_you_mean
from tuner.store.paths import check_run_folder
from tuner.store.sweeps import SweepFolder


def sweeps_in(out: Path, entry: str | None = None) -> list[SweepFolder]:
    check_run_folder(out)
    by_name = {folder.version().sweep.name: folder for folder in SweepFolder.all_in(out)}
    if not by_name:
        raise UserError(f"{out}: holds no sweep; its submission was interrupted, so run `tune submit` again")
    if entry is None:
        return list(by_name.values())
    if entry not in by_name:
        hint = did_you_mean(entry, by_name) or f"; it has {', '.join(by_name)}"
        raise UserError(f"{out}: has no sweep {entry}{hint}")
    return [by_name[entry]]
