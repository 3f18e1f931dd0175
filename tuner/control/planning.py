"""Which trials a submission adds to those that the run folder already has."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.errors import UserError
from tuner.space import grid
from tuner.space.names import identity, trial_name
from tuner.space.sweep import Params, Sweep
from tuner.store.reading import read_trials
from tuner.store.sweeps import SweepFolder
from tuner.store.trial import TrialSpec
from tuner.train.settings import can_extend


@dataclass(frozen=True)
class TrialPlan:
    wanted: list[TrialSpec]  # all that the entry names in advance
    added: list[TrialSpec]  # those that the sweep does not have yet, longest first
    notes: list[str]


def plan_trials(sweep: Sweep, folder: SweepFolder, data: str | None) -> TrialPlan:
    wanted = list({spec.id: spec for spec in _grid(sweep)}.values())
    own: dict[str, TrialSpec] = {}
    related: list[TrialSpec] = []
    for other in SweepFolder.all_in(folder.out):
        version, specs = other.version(), {spec.id: spec for spec in other.specs()}
        shared = [(spec, specs[spec.id]) for spec in wanted if spec.id in specs]
        for new, old in shared:
            _check_same_values(folder.out, new, old)
        if other == folder:
            own = specs
        elif shared and version.data != data:
            raise UserError(
                f"{folder.out}: {version.sweep.name} has trials of the same names, on {version.data} and "
                f"not {data}; choose another --out, or tell the data apart with --set dataset=NAME"
            )
        if other == folder or (version.data, version.sweep.command) == (data, sweep.command):
            related += specs.values()
    added, notes = _with_parents(sweep, folder.out, [spec for spec in wanted if spec.id not in own], related)
    return TrialPlan(wanted, sorted(added, key=_length, reverse=True), notes)


def _grid(sweep: Sweep) -> list[TrialSpec]:
    points = grid.points(sweep) if sweep.search.is_exhaustive else ()
    return [TrialSpec(*trial_name(sweep, point), identity(sweep, point)) for point in points]


def _length(spec: TrialSpec) -> tuple[float, float]:
    """Epochs times pixels. Smaller batches take more steps, so they break ties."""

    def number(key: str, default: float) -> float:
        value = spec.params.get(key)
        return value if isinstance(value, int | float) else default

    return number("epoch", 1) * number("image_size", 224) ** 2, -number("batch_size", 0)


def _check_same_values(out: Path, new: TrialSpec, old: TrialSpec) -> None:
    # Only keys that both have: a later release may know more settings, whose defaults change nothing.
    for key in new.params.keys() & old.params.keys():
        if new.params[key] != old.params[key]:
            raise UserError(
                f"{out / new.id}: this trial has {key}={old.params[key]!r}, and the same name would now "
                f"mean {key}={new.params[key]!r}; choose another --out"
            )


def _with_parents(
    sweep: Sweep, out: Path, added: list[TrialSpec], related: list[TrialSpec]
) -> tuple[list[TrialSpec], list[str]]:
    """A trial that differs from an earlier one only by more epochs starts from its checkpoint."""
    if not added or not related:
        return added, []
    families: dict[str, list[TrialSpec]] = {}
    for spec in related:
        families.setdefault(_family(spec.run, spec.params), []).append(spec)
    result, continued, restarted = [], 0, 0
    for spec in added:
        shorter = [
            each for each in families.get(_family(spec.run, spec.params), []) if _is_shorter(each, spec)
        ]
        done = [
            r for r in read_trials(out, shorter, sweep) if r.epochs and r.state in ("completed", "paused")
        ]
        if done and (sweep.search.extend if sweep.command else can_extend(spec.params)):
            spec = replace(spec, parent=max(done, key=lambda record: record.epochs).id)
            continued += 1
        else:
            restarted += bool(done)
        result.append(spec)
    notes = [f"{continued} of the new trials continue from shorter ones."] if continued else []
    if restarted:
        why = (
            'if your program can continue to a larger epoch, say so with "search": {"extend": true}'
            if sweep.command
            else "their schedule depends on the number of epochs"
        )
        notes.append(f"{restarted} of the new trials start afresh although shorter ones exist: {why}.")
    return result, notes


def _family(run: str, params: Params) -> str:
    return json.dumps([run, params | {"epoch": None}], sort_keys=True)


def _is_shorter(one: TrialSpec, other: TrialSpec) -> bool:
    short, long = one.params.get("epoch"), other.params.get("epoch")
    return isinstance(short, int | float) and isinstance(long, int | float) and short < long
