"""One sweep's folder: what was submitted, what its search proposed, and how it ended."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tuner.files import is_out_of_room, publish_folder, read_json, temporary_beside, write_json, write_text
from tuner.space.names import escape
from tuner.space.sweep import Params, Sweep
from tuner.store.code import FrozenCode
from tuner.store.paths import numbered
from tuner.store.trial import TrialSpec

ENDINGS = ("cancelled", "halted", "finished")  # the first that is there counts
SPARE_ENDING = "when-full.json"  # written in advance: renaming it needs no room
DISK_FULL = "the disk or the quota is full"


@dataclass(frozen=True)
class Version:
    """Everything that one submit or resume froze. Workers follow the newest."""

    number: int
    sweep: Sweep
    profile: dict[str, Any]
    request: dict[str, Any]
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

    @property
    def gpus(self) -> int:
        return int(self.request["gpus"] * self.request["nodes"])

    @property
    def parallel(self) -> int:
        return int(self.request["parallel"])

    def fits_jobs_of(self, other: "Version") -> bool:
        """Whether a job that was queued for `other` can do this version's work."""

        def job_shape(version: Version) -> tuple[Any, ...]:
            request = version.request | {"parallel": 0}
            return version.profile, request, version.python, version.code, version.place

        return job_shape(self) == job_shape(other)


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @classmethod
    def named(cls, out: Path, name: str) -> "SweepFolder":
        return cls(out / "sweeps" / escape(name))

    @classmethod
    def all_in(cls, out: Path) -> list["SweepFolder"]:
        """A folder without a version is what an interrupted first submit left."""
        return [folder for folder in map(cls, sorted(out.glob("sweeps/*"))) if folder.latest_number()]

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

    def script(self, number: int) -> Path:
        return self.version_folder(number) / "job.sh"

    def latest_number(self) -> int:
        return max(numbered(self.path, "version-"), default=0)

    def version(self, number: int | None = None) -> Version:
        stored = read_json(self.version_folder(number or self.latest_number()) / "sweep.json")
        return Version(**stored | {"sweep": Sweep.from_json(stored["sweep"])})

    def publish(self, version: Version, script: str, added: Sequence[TrialSpec]) -> bool:
        """False when another command published this number first."""
        common = _common_values(added)
        trials = [
            [spec.run, spec.config, {k: v for k, v in spec.params.items() if k not in common}, spec.parent]
            for spec in added
        ]
        self.logs.mkdir(parents=True, exist_ok=True)  # Slurm fails a job silently without it
        files = {
            "sweep.json": json.dumps(asdict(version), indent=1) + "\n",
            "trials.json": json.dumps({"common": common, "trials": trials}) + "\n",
            "job.sh": script,
            SPARE_ENDING: json.dumps({"detail": DISK_FULL}) + "\n",
        }
        return publish_folder(self.version_folder(version.number), files)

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

    def proposals(self, after: int = 0) -> list[TrialSpec]:
        specs: list[TrialSpec] = []
        while stored := read_json(self.path / "proposals" / str(after + len(specs) + 1) / "trial.json"):
            specs.append(TrialSpec(**stored))
        return specs

    def propose(self, number: int, spec: TrialSpec) -> bool:
        """Only a worker that has seen every earlier proposal can make this one, so none is made twice."""
        return publish_folder(self.path / "proposals" / str(number), {"trial.json": json.dumps(asdict(spec))})

    def specs(self) -> list[TrialSpec]:
        return list(
            {spec.id: spec for spec in self.planned(self.latest_number()) + self.proposals()}.values()
        )

    def mark(self, number: int, ending: str, detail: str = "") -> None:
        """An ending belongs to one version, so the next submit or resume lifts it."""
        marker = self.version_folder(number) / f"{ending}.json"
        try:
            write_json(marker, {"detail": detail})
        except OSError as error:
            if not is_out_of_room(error):
                raise
            with suppress(FileNotFoundError):  # it has ended already
                marker.with_name(SPARE_ENDING).rename(marker)

    def has_room(self) -> bool:
        """Whether a little can still be written here."""
        probe = temporary_beside(self.logs)
        try:
            write_text(probe, os.urandom(500_000).hex())
        except OSError as error:
            return not is_out_of_room(error)
        probe.unlink()
        return True

    def ending(self, number: int) -> tuple[str | None, str]:
        for ending in ENDINGS:
            if marker := read_json(self.version_folder(number) / f"{ending}.json"):
                return ending, marker["detail"]
        return None, ""


def _common_values(specs: Sequence[TrialSpec]) -> Params:
    if not specs:
        return {}
    missing = object()

    def is_shared(key: str, value: Any) -> bool:
        # 1, 1.0 and True are equal in Python, but not to the program that gets them.
        others = (spec.params.get(key, missing) for spec in specs)
        return all(other is value or (type(other) is type(value) and other == value) for other in others)

    return {key: value for key, value in specs[0].params.items() if is_shared(key, value)}
