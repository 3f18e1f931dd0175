"""One attempt's folder. Only the worker that claimed it, and its program, write there."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec

from tuner.files import copy_durably, read_json, temporary_beside, write_json, write_text
from tuner.metrics import Row, Summary, continue_rows, read_rows
from tuner.programs.files import TrialFiles
from tuner.state import Cause, Outcome, Reason
from tuner.store.causes import REASON_WORDS
from tuner.store.records import AttemptRecord, Ending, Owner, Usage

PREFIX, OUTPUT = "attempt-", "output"
CLAIM, BEAT, END, RELEASED = "claim.json", "beat.json", "end.json", "released.json"
CLEANED = "cleaned"  # the user deleted the checkpoints, so a later attempt starts from the beginning


class Facts(msgspec.Struct):
    """What an attempt's claim, beat or end says. The end repeats the claim, so that one read tells all."""

    owner: Owner | None = None
    sweep: str = ""
    version: int = 0
    started: float = 0.0
    seconds: float = 0.0
    gpu_hours: float = 0.0
    pausable: bool = True
    outcome: Outcome | None = None
    cause: Cause | None = None
    reason: Reason | None = None
    detail: str = ""
    retry: bool = False
    position: float = 0.0
    summary: Summary | None = None

    def __post_init__(self) -> None:
        if self.outcome == Outcome.INTERRUPTED and self.reason is None:  # as the first release wrote it
            named = (reason for reason, words in REASON_WORDS.items() if self.detail.startswith(words))
            self.reason = next(named, Reason.OUTSIDE)


def read_facts(folder: Path | str) -> Facts:
    # The beat is deleted after the end is written, so the end gets a second look.
    stored = (
        read_json(f"{folder}/{END}") or read_json(f"{folder}/{BEAT}") or read_json(f"{folder}/{END}") or {}
    )
    if "owner" not in stored:
        stored |= read_json(f"{folder}/{CLAIM}")
    return msgspec.convert(stored, Facts)


@dataclass(frozen=True)
class Attempt:
    trial_folder: Path
    number: int

    @property
    def folder(self) -> Path:
        return self.trial_folder / f"{PREFIX}{self.number}"

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    @property
    def metrics_file(self) -> Path:
        return self.folder / "metrics.jsonl"

    @property
    def earlier_metrics_file(self) -> Path:
        return self.folder / "earlier.jsonl"

    @property
    def progress_file(self) -> Path:
        return self.folder / "progress.json"

    @property
    def stop_file(self) -> Path:
        return self.folder / "stop"

    @property
    def classic_log(self) -> Path:
        return self.folder / "log.txt"

    @property
    def files(self) -> TrialFiles:
        return TrialFiles(
            params=self.folder / "params.json",
            metrics=self.metrics_file,
            checkpoints=self.checkpoints,
            stop=self.stop_file,
            output=self.trial_folder / OUTPUT,
            progress=self.progress_file,
        )

    def is_superseded(self) -> bool:
        return Attempt(self.trial_folder, self.number + 1).folder.exists()

    def rows(self, *, still_written: bool = False) -> tuple[list[Row], int]:
        """The trial's whole history as this attempt knows it, and this attempt's damaged lines."""
        own, damaged = read_rows(self.metrics_file, still_written=still_written)
        return continue_rows(read_rows(self.earlier_metrics_file)[0], own), damaged

    def progress(self) -> dict[str, Any]:
        try:
            progress = read_json(self.progress_file)
        except ValueError:  # a program of the user's may not write it atomically
            return {}
        return progress if isinstance(progress, dict) else {}

    def position(self, rows: list[Row]) -> float:
        saved = self.progress().get("saved")
        return max(rows[-1]["epoch"] if rows else 0.0, saved if isinstance(saved, int | float) else 0.0)

    def take_over(self, source: "Attempt | None") -> None:
        """Start from copies of what `source` left: its writer may still be alive."""
        copy = temporary_beside(self.checkpoints)
        if source is None:
            copy.mkdir()
        else:
            _copy_checkpoints(source.checkpoints, copy)
            # Read after the checkpoints, so that the rows reach at least as far.
            rows, _ = source.rows()
            write_text(self.earlier_metrics_file, "".join(json.dumps(row) + "\n" for row in rows))
        self.metrics_file.touch()
        copy.rename(self.checkpoints)

    def delete_checkpoints(self) -> None:
        """Renamed first, so that nobody starts from a half-deleted folder."""
        doomed = temporary_beside(self.checkpoints)
        try:
            self.checkpoints.rename(doomed)
        except FileNotFoundError:
            return
        shutil.rmtree(doomed, ignore_errors=True)

    def beat(self, usage: Usage) -> None:
        """Keep the account of time used, in case this worker is killed."""
        write_json(self.folder / BEAT, asdict(usage))

    def end(self, ending: Ending, usage: Usage, summary: Summary) -> None:
        claim = read_json(self.folder / CLAIM)
        write_json(self.folder / END, claim | asdict(ending) | asdict(usage) | {"summary": asdict(summary)})
        (self.folder / BEAT).unlink(missing_ok=True)

    def release(self, why: str) -> None:
        """The user's word that the trial is to be tried again."""
        write_json(self.folder / RELEASED, {"why": why})

    def record(self, *, is_last: bool) -> AttemptRecord:
        facts = read_facts(self.folder)
        assert facts.owner
        return AttemptRecord(
            number=self.number,
            owner=facts.owner,
            version=facts.version,
            started=facts.started,
            seconds=facts.seconds,
            gpu_hours=facts.gpu_hours,
            outcome=facts.outcome or (Outcome.RUNNING if is_last else Outcome.LOST),
            cause=facts.cause,
            reason=facts.reason,
            detail=facts.detail,
            position=facts.position if facts.outcome else self.position(self.rows()[0]),
            clean_slate=(self.folder / RELEASED).exists() or (self.folder / CLEANED).exists(),
        )


def _copy_checkpoints(source: Path, destination: Path, tries: int = 3) -> None:
    for remaining in reversed(range(tries)):
        try:
            shutil.copytree(
                source,
                destination,
                ignore=shutil.ignore_patterns(".tmp-*"),
                copy_function=copy_durably,  # the source is deleted next
                ignore_dangling_symlinks=True,
            )
            return
        except shutil.Error:
            # A stale writer may rename a file from under us; a full disk fails every time.
            shutil.rmtree(destination, ignore_errors=True)
            if not remaining:
                raise
