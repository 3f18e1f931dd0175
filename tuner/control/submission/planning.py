"""Which trials a submission adds to those that the run folder already has."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.state import State
from tuner.common.wording import count
from tuner.programs.kinds import program_of
from tuner.programs.program import declared_length, length_key
from tuner.search.budget import least_hours_for_all_runs
from tuner.search.over import Over
from tuner.space import grid
from tuner.space.stages import own_part
from tuner.space.sweep import Params, Sweep
from tuner.store.reading import read_sweep_trials, read_trials
from tuner.store.sweeps.comparable import named_for
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.sweeps.history import is_same_work, related_trials, view_of
from tuner.store.trials.trial import TrialSpec


@dataclass(frozen=True)
class TrialPlan:
    wanted: list[TrialSpec]  # all that the entry names in advance
    added: list[TrialSpec]  # those that the sweep does not have yet, longest first
    notes: list[str]


def plan_trials(folder: SweepFolder, ours: Version) -> TrialPlan:
    sweep = ours.sweep
    points = grid.points(sweep) if sweep.search.is_exhaustive else ()
    named = (TrialSpec.of(ours.program, point) for point in points)
    wanted = list({spec.id: spec for spec in named}.values())
    own: dict[str, TrialSpec] = {}
    related: list[TrialSpec] = []
    taken: set[str] = set()
    for other in SweepFolder.all_in(folder.out):
        version, specs = other.version(), {spec.id: spec for spec in other.specs()}
        shared = [(spec, specs[spec.id]) for spec in wanted if spec.id in specs]
        for new, old in shared:
            _check_same_values(folder.out, new, old)
        if other == folder:
            own = specs
        elif not is_same_work(ours, version):
            is_known = sweep.search.is_exhaustive and version.sweep.search.is_exhaustive
            if shared if is_known else _may_share_names(sweep, version.sweep):
                raise _same_names(folder.out, ours, version)
            continue
        elif version.fingerprint not in ours.fingerprints and not version.sweep.stage:
            taken |= specs.keys()
        related += specs.values()
    wanted = named_for(ours, folder.out, wanted, taken - own.keys())
    added, notes = _with_parents(ours, folder.out, [spec for spec in wanted if spec.id not in own], related)
    return TrialPlan(wanted, sorted(added, key=_length, reverse=True), notes)


def check_budget(folder: SweepFolder, ours: Version) -> None:
    """Refuse a `gpu_hours` that cannot pay for all the runs of one configuration, since none could win."""
    sweep = own_part(ours.sweep)
    if not (sweep.search.over and sweep.search.gpu_hours):
        return
    records = filter(ours.counts, read_sweep_trials(folder, sweep)) if folder.latest_number() else ()
    history = [*(view_of(record, ours.gpus) for record in records), *related_trials(folder.out, ours)]
    needed = least_hours_for_all_runs(sweep, history, max(1, ours.gpus))
    if needed > sweep.search.gpu_hours:
        raise UserError(
            f"{sweep.name}: search.gpu_hours is {sweep.search.gpu_hours:g}, but the "
            f"{count(len(Over(sweep).runs), 'run')} that search.over asks of the winner take at least "
            f"{needed:.2g}; raise it, or average over fewer"
        )


def _may_share_names(one: Sweep, other: Sweep) -> bool:
    """Whether some point could be in both, so that one sweep would take the other's result for its own."""
    program = program_of(one)
    if not (program.shares_names and program_of(other).shares_names):
        return False
    for key in program.identity(one.fixed | one.choices):
        ours, theirs = grid.values_of(one, key), grid.values_of(other, key)
        if theirs and not any(value in theirs for value in ours):
            return False
    return True


def _same_names(out: Path, ours: Version, theirs: Version) -> UserError:
    difference = "with other variables in `env`"
    if ours.data != theirs.data:
        difference = f"on {theirs.data} and not {ours.data}"
    return UserError(
        f"{out}: {theirs.sweep.name} has trials of the same names, {difference}; "
        "choose another --out, or tell them apart with --set dataset=NAME"
    )


def _length(spec: TrialSpec) -> tuple[float, float]:
    """A rough length of the training: epochs times pixels. Of equals, the smaller batch takes longer."""

    def number(key: str, default: float) -> float:
        value = spec.params.get(key)
        return value if isinstance(value, int | float) else default

    return (declared_length(spec.params) or 1) * number("image_size", 224) ** 2, -number("batch_size", 0)


def _check_same_values(out: Path, new: TrialSpec, old: TrialSpec) -> None:
    # Only keys that both have: a later release may know more settings, whose defaults change nothing.
    for key in new.params.keys() & old.params.keys():
        if new.params[key] != old.params[key]:
            raise UserError(
                f"{out / new.id}: this trial has {key}={old.params[key]!r}, and the same name would now "
                f"mean {key}={new.params[key]!r}; choose another --out"
            )


def _with_parents(
    version: Version, out: Path, added: list[TrialSpec], related: list[TrialSpec]
) -> tuple[list[TrialSpec], list[str]]:
    """The trials, where one that differs from an earlier only by more epochs starts from its checkpoint."""
    if not added or not related:
        return added, []
    families: dict[str, list[TrialSpec]] = {}
    for spec in related:
        families.setdefault(_family(spec.run, spec.params), []).append(spec)
    sweep, program = version.sweep, version.program
    result, continued, restarted = [], 0, 0
    for spec in added:
        family = families.get(_family(spec.run, spec.params), [])
        shorter = read_trials(out, [each for each in family if _is_shorter(each, spec)], sweep)
        done = [
            trial
            for trial in filter(version.counts, shorter)
            if trial.epochs and trial.state in (State.COMPLETED, State.PAUSED)
        ]
        if done and program.can_extend(spec.params):
            spec = replace(spec, parent=max(done, key=lambda record: record.epochs).id)
            continued += 1
        else:
            restarted += bool(done)
        result.append(spec)
    notes = [f"{continued} of the new trials continue from shorter ones."] if continued else []
    if restarted:
        why = program.why_not_extended
        notes.append(f"{restarted} of the new trials start afresh although shorter ones exist: {why}.")
    return result, notes


def _family(run: str, params: Params) -> str:
    return json.dumps([run, params | {length_key(params) or "epoch": None}], sort_keys=True)


def _is_shorter(one: TrialSpec, other: TrialSpec) -> bool:
    short, long = declared_length(one.params), declared_length(other.params)
    return short is not None and long is not None and short < long
