"""One sweep's folder: what was submitted, what its search proposed, and how it ended."""

import itertools
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from tuner.common.errors import UserError, did_you_mean
from tuner.common.files import (
    is_out_of_room,
    names_in,
    publish_folder,
    read_json,
    temporary_beside,
    write_json,
    write_text,
)
from tuner.common.state import SweepState
from tuner.metrics.axis import Axis, Counting
from tuner.programs.code import FrozenCode
from tuner.programs.kinds import program_of
from tuner.programs.program import Program
from tuner.space.spelling import escape
from tuner.space.sweep import Params, Sweep
from tuner.store import format_1
from tuner.store.paths import FORMAT, check_run_folder, numbered
from tuner.store.profile import JobRequest, Profile
from tuner.store.pulled import check_not_pulled
from tuner.store.records import SweepEnd, TrialRecord
from tuner.store.trials.trial import TrialSpec

ENDINGS = (SweepState.CANCELLED, SweepState.HALTED, SweepState.FINISHED)  # the first that is there counts
SPARE_ENDING = "when-full.json"  # written in advance: renaming it needs no room
AWAITING = "awaiting"  # in a later stage's version, while nothing has been handed on to it
TO_NOTIFY = "to-notify"  # whoever renames it runs the `notify` command
TOKEN = ".by-"  # with a random ending, it tells a version from that of another sweep with the same name
DISK_FULL = SweepEnd(SweepState.HALTED, "the disk or the quota is full")
VERSION_FILE = "version.json"


@dataclass(frozen=True)
class Rehearsal:
    """Marks a run of `tune try`. Its program is watched, and its worker waits for the next run."""

    pause_after: int = 0  # points, after which the trial is paused once and continued
    pace: float = 0.0  # seconds of delay around each save, so that a quick program can be caught between two


@dataclass(frozen=True)
class Version:
    """Everything that one submit or resume froze. Workers follow the newest."""

    number: int
    sweep: Sweep
    profile: Profile
    request: JobRequest
    python: str  # the submitting interpreter
    code: int  # which frozen copy
    project: str  # where the user submitted from
    data: str | None = None
    image: str | None = None
    links: list[str] = field(default_factory=list)  # what the frozen project links back to
    dropped: list[str] = field(default_factory=list)  # cancelled trials that the entry no longer has
    place: str = ""  # the sweep's folder as the job script names it; a moved folder needs a new script
    # By section and key: the entry's own values that `tune resume` or `tune confirm` replaced.
    replaced: dict[str, dict[str, Any]] = field(default_factory=dict)
    only_confirms: bool = False  # `tune confirm` on a search that had ended must not open it again
    note: str = ""  # what this version changed
    added: list[str] = field(default_factory=list)  # the ids of the trials that `tune add` added
    fingerprint: str = ""  # of the user's code and all else that decides results; empty in format 1
    kept: list[str] = field(default_factory=list)  # other fingerprints whose results still count
    set_apart: list[str] = field(default_factory=list)  # the ids of trials that do not count all the same
    blank: list[str] = field(default_factory=list)  # trials of another fingerprint that left nothing behind
    mode: int = 0o666  # the permissions of its stored record, which are those of the files that gave `env`
    results_format: int = FORMAT  # that of its oldest results. New trials are measured as those were.
    entry_file: str = ""  # the project's file that holds the entry, and so is no part of the fingerprint
    rehearsal: Rehearsal | None = None

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        return frozenset([self.fingerprint, *self.kept])

    @cached_property
    def _set_apart(self) -> frozenset[str]:
        return frozenset(self.set_apart)

    def counts(self, trial: TrialRecord) -> bool:
        """Whether the trial may be ranked, learned from and continued. Every reader filters by this."""
        is_alike = not trial.attempts or trial.fingerprint in self.fingerprints or trial.id in self.blank
        return is_alike and trial.id not in self._set_apart

    @property
    def gpus(self) -> int:
        return self.request.gpus * self.request.nodes

    @property
    def parallel(self) -> int:
        return self.request.parallel

    @cached_property
    def program(self) -> Program:
        return program_of(self.sweep)

    def axis(self, params: Params, known: Counting) -> Axis:
        """How a trial's records are read. `known` is how other trials have shown the program to count."""
        axis = self.program.axis(params)
        last_counts = axis.last_counts or self.results_format == 1  # or new trials would get more chances
        return replace(axis, counting=axis.counting.filled(known), last_counts=last_counts)

    def fits_jobs_of(self, other: "Version") -> bool:
        """Whether a job that was queued for `other` can do this version's work."""

        def job_shape(version: Version) -> tuple[Any, ...]:
            request = replace(version.request, parallel=0)
            code = None if version.rehearsal else version.code  # its copies differ only in the project
            return version.profile, request, version.python, code, version.place

        return job_shape(self) == job_shape(other)


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @classmethod
    def named(cls, out: Path, name: str) -> "SweepFolder":
        return cls(out / "sweeps" / escape(name))

    @classmethod
    def all_in(cls, out: Path, *, awaiting_too: bool = False) -> list["SweepFolder"]:
        """The sweeps of a run folder. A folder without a version is what an interrupted first submit left."""
        folders = (folder for folder in map(cls, sorted(out.glob("sweeps/*"))) if folder.latest_number())
        return [folder for folder in folders if awaiting_too or not folder.is_awaiting()]

    def is_awaiting(self) -> bool:
        """Whether it is a later stage that has been handed nothing, and so no sweep to its user."""
        return AWAITING in names_in(self.version_folder(self.latest_number()))

    @property
    def out(self) -> Path:
        return self.path.parent.parent

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def code(self, number: int) -> FrozenCode:
        return FrozenCode(self.path / f"code-{number}")

    def version_folder(self, number: int) -> Path:
        return self.path / f"version-{number}"

    def script(self, number: int, choice: int = 0) -> Path:
        """There is one for each of the request's types of GPU."""
        return self.version_folder(number) / (f"job-{choice + 1}.sh" if choice else "job.sh")

    def latest_number(self) -> int:
        return max(numbered(self.path, "version-"), default=0)

    def version(self, number: int | None = None) -> Version:
        folder = self.version_folder(number or self.latest_number())
        return msgspec.convert(format_1.version(read_json(folder / VERSION_FILE), folder), Version)

    def publish(
        self, version: Version, script: str, added: Sequence[TrialSpec], other_scripts: Sequence[str] = ()
    ) -> bool:
        """Write a version in one step. False when another command published this number first."""
        common = _common_values(added)
        trials = [
            [spec.run, spec.config, {k: v for k, v in spec.params.items() if k not in common}, spec.parent]
            for spec in added
        ]
        self.logs.mkdir(parents=True, exist_ok=True)  # Slurm fails a job silently without it
        files = {
            VERSION_FILE: json.dumps(asdict(version), indent=1) + "\n",
            "trials.json": json.dumps({"common": common, "trials": trials}) + "\n",
            **{self.script(version.number, n).name: text for n, text in enumerate([script, *other_scripts])},
            TOKEN + os.urandom(8).hex(): "",
            SPARE_ENDING: json.dumps({"detail": DISK_FULL.detail}) + "\n",
        }
        if version.sweep.is_awaiting:
            files[AWAITING] = ""
        if version.sweep.notify:
            files[TO_NOTIFY] = ""
        return publish_folder(self.version_folder(version.number), files, {VERSION_FILE: version.mode})

    def planned(self, up_to: int) -> list[TrialSpec]:
        """The trials that were known at submission, in the order to start them."""
        specs = []
        for number in range(1, up_to + 1):
            plan = read_json(self.version_folder(number) / "trials.json")
            specs += [
                TrialSpec(run, config, plan["common"] | own, parent=parent)
                for run, config, own, parent in plan["trials"]
            ]
        return specs

    def proposals(self, after: int = 0, known: Mapping[int, TrialSpec] | None = None) -> list[TrialSpec]:
        """The trials that the search added, in order. `known` has those that need not be read, by number."""
        specs: list[TrialSpec] = []
        for number in itertools.count(after + 1):
            if known and number in known:
                specs.append(known[number])
            elif stored := read_json(self.path / "proposals" / str(number) / "trial.json"):
                specs.append(msgspec.convert(stored, TrialSpec))
            else:
                break
        return specs

    def forget_missing_proposals(self) -> None:
        """NFS may remember that the next one is not there. Opening the folders makes it look again."""
        names_in(self.path)
        names_in(self.path / "proposals")

    def propose(self, number: int, spec: TrialSpec) -> bool:
        """Only a worker that has seen every earlier proposal can make this one, so none is made twice."""
        return publish_folder(self.path / "proposals" / str(number), {"trial.json": json.dumps(asdict(spec))})

    def specs(self, known: Mapping[int, TrialSpec] | None = None) -> list[TrialSpec]:
        specs = self.planned(self.latest_number()) + self.proposals(known=known)
        return list({spec.id: spec for spec in specs}.values())

    def mark(self, number: int, end: SweepEnd) -> None:
        """Record how a version ended. The next submit or resume writes a new version, which has no ending."""
        marker = self.version_folder(number) / f"{end.state}.json"
        try:
            write_json(marker, {"detail": end.detail, "lacks_metric": end.lacks_metric})
        except OSError as error:
            if not is_out_of_room(error):
                raise
            for spare in (SPARE_ENDING, f"{SweepState.HALTED}.json"):
                with suppress(FileNotFoundError):
                    marker.with_name(spare).rename(marker)
                    return

    def has_room(self) -> bool:
        """Whether a little can still be written here."""
        probe = temporary_beside(self.logs)
        try:
            write_text(probe, os.urandom(500_000).hex())
        except OSError as error:
            return not is_out_of_room(error)
        probe.unlink()
        return True

    def end(self, number: int | None = None) -> SweepEnd | None:
        """How that version, or the latest, ended. None while it goes on."""
        folder = self.version_folder(number or self.latest_number())
        names = names_in(folder)
        for state in ENDINGS:
            if f"{state}.json" in names and (marker := read_json(folder / f"{state}.json")):
                return SweepEnd(state, marker["detail"], format_1.sweep_end(marker)["lacks_metric"])
        return None

    def ending(self, number: int | None = None) -> SweepState | None:
        end = self.end(number)
        return end.state if end else None


def sweeps_in(out: Path, entry: str | None = None) -> list[SweepFolder]:
    check_run_folder(out)
    check_not_pulled(out)
    by_name = {folder.version().sweep.name: folder for folder in SweepFolder.all_in(out)}
    if not by_name:
        raise UserError(f"{out}: holds no sweep; its submission was interrupted, so run `tune submit` again")
    if entry is None:
        return list(by_name.values())
    if entry not in by_name:
        hint = did_you_mean(entry, by_name) or f"; it has {', '.join(by_name)}"
        raise UserError(f"{out}: has no sweep {entry}{hint}")
    return [by_name[entry]]


def _common_values(specs: Sequence[TrialSpec]) -> Params:
    if not specs:
        return {}
    missing = object()

    def is_shared(key: str, value: Any) -> bool:
        # 1, 1.0 and True are equal in Python, but not to the program that gets them.
        others = (spec.params.get(key, missing) for spec in specs)
        return all(other is value or (type(other) is type(value) and other == value) for other in others)

    return {key: value for key, value in specs[0].params.items() if is_shared(key, value)}
