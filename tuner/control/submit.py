"""`tune submit`: plan and render, which touch nothing, and then act."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tuner.cluster.profiles.detection import choose_profile
from tuner.cluster.profiles.user_settings import load_settings
from tuner.cluster.request import check_out_folder, resolve
from tuner.control.freezing import next_code_number
from tuner.control.planning import TrialPlan, plan_trials
from tuner.control.starting import (
    Submitted,
    absolute,
    call_up_workers,
    check,
    check_same_batch,
    has_results,
    record,
    script_for,
)
from tuner.errors import UserError
from tuner.search.budget import most_trials
from tuner.space.load import load_sweep
from tuner.space.names import escape
from tuner.space.sweep import Sweep
from tuner.store.paths import check_run_folder, is_run_folder, resolve_out
from tuner.store.reading import read_trials
from tuner.store.submissions import Submissions
from tuner.store.sweeps import SweepFolder, Version


@dataclass(frozen=True)
class SubmitOptions:
    model: str
    sub_conf: str | None = None
    out: str | None = None
    params: Path = Path("models/parameters.json")
    overrides: Sequence[str] = ()
    cluster: str | None = None
    data: str | None = None
    image: str | None = None
    account: str | None = None
    new_code: bool = False


@dataclass(frozen=True)
class Plan:
    folder: SweepFolder
    version: Version
    previous: Version | None
    trials: TrialPlan
    notes: list[str]

    @property
    def trial_count(self) -> int:
        """As far as it is known in advance, for sizing the array."""
        version = self.version
        return len(self.trials.added or self.trials.wanted) or most_trials(version.sweep) or version.parallel

    @property
    def script(self) -> str:
        return script_for(self.folder, self.version, self.trial_count)


def plan(options: SubmitOptions) -> Plan:
    """What is not given is taken from the sweep's last submission, and then from the settings file."""
    sweep, notes = load_sweep(options.params, options.model, options.sub_conf, options.overrides)
    out = resolve_out(escape(sweep.name) if options.out is None else str(options.out))
    if is_run_folder(out):
        check_run_folder(out)
    folder = SweepFolder.named(out, sweep.name)
    previous = folder.version() if folder.latest_number() else None
    saved = load_settings()
    replaced: dict[str, dict[str, Any]] = {}
    if previous:
        sweep, replaced = _with_resumed_values(sweep, previous)
        before = {"cluster": previous.profile["name"], "account": previous.request["account"]}
        before |= {"data": previous.data, "image": previous.image}
        saved = replace(saved, **{key: value for key, value in before.items() if value})
    profile = choose_profile(options.cluster or (saved.cluster if previous else None))
    check_out_folder(profile, out)
    keeps_code = previous is not None and not options.new_code and _has_worked(folder)
    data = absolute(options.data or (None if sweep.command else sweep.fixed.get("data")) or saved.data)
    version = Version(
        number=folder.latest_number() + 1,
        sweep=sweep,
        profile=profile.to_json(),
        request=resolve(profile, sweep.resources, options.account or saved.account).to_json(),
        python=sys.executable,
        code=previous.code if previous and keeps_code else next_code_number(folder),
        project=previous.project if previous and keeps_code else str(Path.cwd()),
        data=data,
        image=absolute(options.image or saved.image),
        links=previous.links if previous and keeps_code else [],
        place=str(folder.path),
        replaced=replaced,
        note="submitted" + (" with new code" if previous and not keeps_code else ""),
    )
    trials = plan_trials(sweep, folder, data)
    if previous:
        notes += _compare(folder, previous, version)
        version = replace(version, dropped=_dropped(folder, previous, trials))
    return Plan(folder, version, previous, trials, notes + trials.notes)


def submit(options: SubmitOptions) -> Submitted:
    planned = plan(options)
    folder, version, previous = planned.folder, planned.version, planned.previous
    notes = planned.notes + check(folder, version)
    is_unchanged = previous and replace(version, number=previous.number, note=previous.note) == previous
    if not is_unchanged or folder.ending(version.number - 1)[0] in ("cancelled", "halted"):
        notes += record(folder, version, planned.trials.added, planned.trial_count)
    return call_up_workers(folder, len(planned.trials.added), notes)


def _has_worked(folder: SweepFolder) -> bool:
    """Code that Slurm never took a job for has no results to stay true to."""
    return any(submission.job != "" for submission in Submissions(folder).read())


def _compare(folder: SweepFolder, previous: Version, version: Version) -> list[str]:
    name = version.sweep.name
    if version.code == previous.code and version.sweep.command != previous.sweep.command:
        raise UserError(
            f"{folder.out}: {name} was submitted with another command; add --new-code to go on with the new "
            "one, or choose another --out"
        )
    check_same_batch(folder, previous, version)
    if version.data != previous.data and has_results(folder, previous):
        raise UserError(
            f"{folder.out}: {name} has been training on {previous.data}, not {version.data}; if that is "
            f"the same data, use `tune resume {folder.out} --data PATH`; otherwise choose another --out"
        )
    shown = ("gpus", "nodes", "parallel")
    changes = [
        f"{key} {previous.request[key]} to {version.request[key]}"
        for key in shown
        if previous.request[key] != version.request[key]
    ]
    notes = [f"Changed since the last submission: {', '.join(changes)}."] if changes else []
    if version.code == previous.code:
        notes.append("The code stays as it was frozen at first; --new-code freezes it again.")
    return notes


def _with_resumed_values(sweep: Sweep, previous: Version) -> tuple[Sweep, dict[str, dict[str, Any]]]:
    """What `tune resume` changed stays changed, until the entry itself says something new."""
    new, old = sweep.to_json(), previous.sweep.to_json()
    replaced = {
        section: {key: value for key, value in values.items() if new[section][key] == value}
        for section, values in previous.replaced.items()
    }
    for section, values in replaced.items():
        new[section] |= {key: old[section][key] for key in values}
    return Sweep.from_json(new), replaced


def _dropped(folder: SweepFolder, previous: Version, trials: TrialPlan) -> list[str]:
    """Narrowing an entry after a cancel or a halt must not bring the rest back to life."""
    dropped = set(previous.dropped)
    if folder.ending(previous.number)[0] in ("cancelled", "halted"):
        records = read_trials(folder.out, folder.planned(previous.number), previous.sweep)
        dropped |= {trial.id for trial in records if trial.state in ("pending", "paused", "running")}
    return sorted(dropped - {spec.id for spec in trials.wanted})
