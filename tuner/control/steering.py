"""`tune add` and `tune stop`. Both are safe while workers run, and safe to repeat."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tuner.common.errors import UserError, did_you_mean
from tuner.common.state import BROKEN_OFF, OPEN
from tuner.common.wording import listing
from tuner.control.submission import starting
from tuner.control.submission.starting import Submitted
from tuner.control.submission.upgrading import upgrade
from tuner.report.load.folders import open_folders
from tuner.report.standings.lookup import find_trial
from tuner.report.standings.standings import Standings
from tuner.search.domain import Domain, has_values
from tuner.search.over import Over
from tuner.space import grid
from tuner.space.entries.overrides import COMMAND_LINE
from tuner.space.entries.values import Reader, one_of_each
from tuner.space.entries.where import first_broken
from tuner.space.formulas import worked_out
from tuner.space.spelling import spell
from tuner.space.stages import stage_values
from tuner.space.sweep import Params
from tuner.store.reading import spec_of
from tuner.store.records import TrialRecord
from tuner.store.sweeps.comparable import named_for
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.index import Index
from tuner.store.trials.trial import Trial, TrialSpec, read_trial

BY_USER = "Stopped with `tune stop`"


def only_sweep(folders: Sequence[SweepFolder]) -> SweepFolder:
    """The folder's one sweep. Of an entry's stages, that is the first."""
    sweeps = {folder: folder.version().sweep for folder in folders}
    firsts = [folder for folder, sweep in sweeps.items() if not sweep.stage] or list(folders)
    if firsts[1:]:
        names = listing(sweeps[folder].name for folder in firsts)
        raise UserError(f"{folders[0].out}: holds {names}; choose one with --entry")
    return firsts[0]


def add(folder: SweepFolder, written: Params) -> tuple[TrialRecord, Submitted]:
    previous, notes = folder.version(), list[str]()
    if (ending := folder.ending()) in BROKEN_OFF:
        raise UserError(f"{folder.out}: the sweep is {ending}; `tune resume` it first. Nothing was added.")
    given = _read(written, previous, notes)
    specs = {spec.id: spec for spec in folder.specs()}
    # What it leaves out may have changed since, so a repeat is known by what it gave.
    added = (specs[each] for each in previous.added)
    spec = next((each for each in added if _is_repeat(given, each, specs.values(), previous)), None)
    params = previous.sweep.fixed | spec.params if spec else _completed(given, folder, previous, notes)
    [spec] = named_for(previous, folder.out, [TrialSpec.of(previous.program, params)])
    upgrade(folder.out)
    record = read_trial(folder.out, spec, previous.sweep)
    if record.state not in OPEN and spec.id in specs:
        notes.append(f"It is {record.state} already.")
    elif spec.id not in previous.added:
        version = replace(
            previous,
            number=previous.number + 1,
            python=sys.executable,
            added=[*previous.added, spec.id],
            dropped=[each for each in previous.dropped if each != spec.id],
            note=f"added {spec.id}",
        )
        notes += starting.record(folder, version, [] if spec.id in specs else [spec], len(specs) + 1)
    return record, starting.call_up_workers(folder, int(spec.id not in specs), notes)


def _is_repeat(given: Params, earlier: TrialSpec, specs: Iterable[TrialSpec], version: Version) -> bool:
    """Whether these values made that trial, with the rest from another trial or from the ranges' middles."""
    others = (spec.params for spec in specs if spec.id != earlier.id)
    rests = [Domain(version.sweep).complete(given), *(version.sweep.fixed | params for params in others)]
    points = (worked_out(version.sweep.formulas, rest | given) for rest in rests)
    return has_values(earlier.params, given) and any(has_values(point, earlier.params) for point in points)


def _read(written: Params, version: Version, notes: list[str]) -> Params:
    if not written:
        raise UserError("give the values to try, as in: lr=0.1 batch_size=64")
    keys = grid.all_keys(version.sweep)
    for key in written:
        if key in version.sweep.formulas or (
            version.sweep.search.scales and key in stage_values(version.sweep)
        ):
            raise COMMAND_LINE[key].error("follows from a formula or from the scale, so it cannot be given")
        if key not in keys:
            raise COMMAND_LINE[key].error(f"is not a key of {version.sweep.name}{did_you_mean(key, keys)}")
    given = one_of_each(written, COMMAND_LINE, Reader(version.program.keys, notes))
    for key in given.keys() - version.program.identity(given).keys():
        raise COMMAND_LINE[key].error("changes only the speed, so it makes no other trial")
    return given


def _completed(given: Params, folder: SweepFolder, version: Version, notes: list[str]) -> Params:
    """The given values with those left out filled in: from the case's best trial, or else mid-range."""
    sweep, domain = version.sweep, Domain(version.sweep)
    params = domain.complete(given)
    group = Standings(open_folders([folder.out])).sweep(sweep.name)
    in_cases = {key: value for key, value in given.items() if any(key in case for case in sweep.cases)}
    ranked = group.ranked if group else []
    in_ranges = given.keys() & {key for ranges in sweep.case_ranges for key in ranges}
    tried = (each.result.record.params for each in ranked)
    alike = (each for each in tried if has_values(each, in_cases) and in_ranges <= each.keys())
    if best := next(alike, None):
        params = worked_out(sweep.formulas, sweep.fixed | Over(sweep).shared(best) | given)
    if left_out := [
        f"{key}={spell(params[key])}" for key in grid.varying(sweep) if key in params.keys() - given
    ]:
        notes.append(f"With {' '.join(left_out)}{', as in the best trial so far' if best else ''}.")
    for key in [key for key in sweep.formulas if key not in params]:
        raise UserError(f"with these values, the formula of {key} gives no number; nothing was added")
    if broken := first_broken(sweep.search.where, params):
        raise UserError(f"these values break `{broken}` of search.where; nothing was added")
    if trainer := version.program.trainer:
        trainer.check_values(params)
    return params


def stop(folders: Sequence[SweepFolder], names: Sequence[str]) -> list[TrialRecord]:
    """Stop these trials for good, and return them as they stood.

    A running one saves first, as at a cancel.
    """
    standings = Standings(open_folders([folders[0].out]))
    records = list({(record := find_trial(standings, name).record).id: record for name in names}.values())
    versions = {version.sweep.name: (folder, version) for folder in folders for version in [folder.version()]}
    upgrade(folders[0].out)
    for record in records:
        folder, version = versions[record.sweep]
        is_over = read_trial(folder.out, spec_of(record), version.sweep).state not in OPEN
        if not (is_over or record.mark):
            Trial(folder.out / record.id).mark_stopped(spec_of(record), BY_USER)
            Index(folder.path, version.sweep).post(
                [read_trial(folder.out, spec_of(record), version.sweep)], {}
            )
    return records
