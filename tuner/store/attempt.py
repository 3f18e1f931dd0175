"""One attempt's folder. Only the worker that claimed it, and its program, write there."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.files import copy_durably, read_json, temporary_beside, write_json, write_text
from tuner.metrics import Row, continue_rows, read_rows
from tuner.store.records import AttemptRecord, Owner

PREFIX = "attempt-"
CLAIM, BEAT, END, RELEASED = "claim.json", "beat.json", "end.json", "released.json"
CLEANED = "cleaned"  # the user deleted the checkpoints, so a later attempt starts from the beginning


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

    def beat(self, usage: dict[str, Any]) -> None:
        """Keep the account of time used, in case this worker is killed."""
        write_json(self.folder / BEAT, usage)

    def end(self, ending: dict[str, Any]) -> None:
        write_json(self.folder / END, read_json(self.folder / CLAIM) | ending)  # one read then tells all
        (self.folder / BEAT).unlink(missing_ok=True)

    def release(self, why: str) -> None:
        """The user's word that the trial is to be tried again."""
        write_json(self.folder / RELEASED, {"why": why})

    def record(self, *, is_last: bool) -> AttemptRecord:
        claim = read_json(self.folder / CLAIM)
        facts = read_json(self.folder / END) or {
            **(read_json(self.folder / BEAT) or {}),
            "outcome": "running" if is_last else "lost",
            "position": self.position(self.rows()[0]),
        }
        return AttemptRecord(
            number=self.number,
            owner=Owner(**claim["owner"]),
            version=claim["version"],
            started=claim["started"],
            seconds=facts.get("seconds", 0.0),
            gpu_hours=facts.get("gpu_hours", 0.0),
            outcome=facts["outcome"],
            cause=facts.get("cause"),
            detail=facts.get("detail", ""),
            position=facts.get("position", 0.0),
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
