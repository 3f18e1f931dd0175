"""A folder of results, whoever wrote it. Reading never writes."""

from dataclasses import dataclass, field
from pathlib import Path

from tuner.metrics import Row
from tuner.store.records import AttemptRecord, Snapshot, TrialRecord
from tuner.store.trial import Trial


@dataclass
class Folder:
    """A run folder."""

    snapshot: Snapshot
    label: str  # tells it from the other folders that are shown with it

    @property
    def path(self) -> Path:
        return self.snapshot.folder

    def trial_path(self, record: TrialRecord) -> Path:
        return self.path / record.id

    def rows(self, record: TrialRecord) -> list[Row]:
        return Trial(self.trial_path(record)).rows()

    def attempts(self, record: TrialRecord) -> list[AttemptRecord]:
        return Trial(self.trial_path(record)).attempts()

    def checkpoints(self, record: TrialRecord) -> Path | None:
        folder = Trial(self.trial_path(record)).checkpoint_folder()
        return folder if folder and any(folder.iterdir()) else None

    def logs(self, record: TrialRecord) -> list[Path]:
        return Trial(self.trial_path(record)).log_files()


@dataclass
class LooseFolder(Folder):
    """Trials that no worker ran: the classic tuner's, or one of `tune train`. They have no attempts."""

    # By id() of the record, since two classic folders can carry the same run and config.
    found: dict[int, tuple[Path, list[Row]]] = field(default_factory=dict)

    def add(self, record: TrialRecord, path: Path, rows: list[Row]) -> None:
        self.snapshot.trials.append(record)
        self.found[id(record)] = (path, rows)

    def trial_path(self, record: TrialRecord) -> Path:
        return self.found[id(record)][0]

    def rows(self, record: TrialRecord) -> list[Row]:
        return self.found[id(record)][1]

    def attempts(self, record: TrialRecord) -> list[AttemptRecord]:
        return []

    def checkpoints(self, record: TrialRecord) -> Path | None:
        folder = self.trial_path(record) / "checkpoints"
        return folder if any(path.stem != "log" for path in folder.glob("*")) else None

    def logs(self, record: TrialRecord) -> list[Path]:
        path = self.trial_path(record)
        return [log for log in (path / "log.txt", path / "checkpoints" / "log.txt") if log.is_file()]
