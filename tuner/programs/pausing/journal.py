"""What each attempt of a trial tells the next about its saves. It is kept in the trial's `saves/` folder."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import msgspec

from tuner.common.files import read_json, write_json
from tuner.workspace.trial_files import TrialFiles

SAVES = "saves"
_FILE = "journal.json"


@dataclass
class Journal:
    """Saves are known by their times, and paths are relative to the trial's folder."""

    covered: list[tuple[int, int]] = field(default_factory=list)  # the latest saves, and the points in each
    interval: float = 0.0  # seconds from one report to the next
    saves_first: bool = False  # the program saves an epoch well before it reports it
    keeps_earlier: bool = False  # its last save left all earlier ones as they were
    whole_files: int = 0  # written by the last save that the program trained on after
    was_paused: bool = False  # the last attempt that reported was ended in good order
    failures: int = 0  # of attempts to continue from the newest save
    aside: list[str] = field(default_factory=list)  # where each save that was set aside came from
    suspects: int = 0  # how many of those were set aside since the program last reported
    copies: list[tuple[int, str]] = field(default_factory=list)  # of saves that may be overwritten

    @classmethod
    def read(cls, files: TrialFiles) -> "Journal":
        return msgspec.convert(read_json(saves_folder(files) / _FILE) or {}, cls)

    def write(self, files: TrialFiles) -> None:
        saves_folder(files).mkdir(exist_ok=True)
        write_json(saves_folder(files) / _FILE, asdict(self))


def forget_points(files: TrialFiles) -> None:
    """Forget how many points each save covers, after a trial's reports were read and counted anew."""
    if (journal := Journal.read(files)).covered:
        replace(journal, covered=[]).write(files)


def saves_folder(files: TrialFiles) -> Path:
    return files.output.parent / SAVES
