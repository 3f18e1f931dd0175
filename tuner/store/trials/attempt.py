"""One attempt's folder. Only the worker that claimed it, and its program, write there."""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from tuner.common.files import (
    copy_durably,
    move,
    names_in,
    read_json,
    replacing,
    temporary_beside,
    write_json,
)
from tuner.common.state import Cause, Outcome, Reason
from tuner.metrics.axis import Axis
from tuner.metrics.files import Reports, read_rows, records_of
from tuner.metrics.records import Row, Summary, summarise
from tuner.store import format_1
from tuner.store.records import AttemptRecord, Ending, Owner, Timing, Usage
from tuner.workspace.trial_files import TrialFiles

PREFIX, OUTPUT = "attempt-", "output"
CLAIM, BEAT, END, RELEASED = "claim.json", "beat.json", "end.json", "released.json"
CLEANED = "cleaned"  # the user deleted the checkpoints, so a later attempt starts from the beginning


class Facts(msgspec.Struct):
    """What an attempt's claim, beat or end says. The end repeats the claim, so that one read tells all."""

    owner: Owner | None = None
    sweep: str = ""
    version: int = 0
    fingerprint: str = ""
    started: float = 0.0
    seconds: float = 0.0
    gpu_hours: float = 0.0
    redone: float = 0.0
    saved_points: int | None = None  # in its newest save; only format 1 has it here
    note: str = ""
    why: str = ""
    numbers: dict[str, float] | None = None
    checkpoint_bytes: int = 0
    other_bytes: int = 0
    gpu: str = ""
    has_reported: bool = False
    peak_memory: int = 0
    memory_needed: int = 0
    timing: Timing | None = None
    outcome: Outcome | None = None
    cause: Cause | None = None
    reason: Reason | None = None
    detail: str = ""
    retry: bool = False
    position: float = 0.0
    summary: Summary | None = None


def read_facts(folder: Path | str) -> Facts:
    return msgspec.convert(format_1.attempt(_stored(folder)), Facts)


def _stored(folder: Path | str) -> dict[str, Any]:
    end = read_json(f"{folder}/{END}")
    if end and "owner" in end:
        return end
    names = names_in(folder)
    stored: dict[str, Any] = {}
    for name in (CLAIM, BEAT, END):
        stored |= (name in names and read_json(f"{folder}/{name}")) or {}
    # The claim and the beat are deleted once the end is written.
    if not {"owner", "seconds"} <= stored.keys() and END in names_in(folder):
        stored |= read_json(f"{folder}/{END}")
    return stored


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
    def params_file(self) -> Path:
        return self.folder / "params.json"

    def files(self, work: Path) -> TrialFiles:
        return TrialFiles(
            params=self.params_file,
            metrics=self.metrics_file,
            checkpoints=self.checkpoints,
            stop=self.stop_file,
            output=self.trial_folder / OUTPUT,
            progress=self.progress_file,
            work=work,
        )

    def is_superseded(self) -> bool:
        return f"{PREFIX}{self.number + 1}" in names_in(self.trial_folder)

    @cached_property
    def _claim(self) -> dict[str, Any]:
        """The stored claim, with the ending if the attempt had ended when this was first read."""
        return read_json(self.folder / CLAIM) or _stored(self.folder)

    @cached_property
    def axis(self) -> Axis | None:
        """How its records are read. None for the first release, whose rows are whole epochs as reported."""
        stored = self._claim.get("axis")
        return Axis.from_stored(stored) if stored else None

    def reports(self, *, keeps_rows: bool = True, axis: Axis | None = None) -> Reports:
        """A reader of the attempt's records. It has those handed over; `read` adds the attempt's own."""
        axis = axis or self.axis
        assert axis
        reports = Reports(self.earlier_metrics_file, self.metrics_file, axis, keeps_rows=keeps_rows)
        if self._claim.get("outcome") == Outcome.COMPLETED:
            reports.points.complete()
        return reports

    def rows(self, *, still_written: bool = False) -> tuple[list[Row], int]:
        """The trial's whole history as this attempt knows it, and this attempt's damaged lines."""
        if self.axis is None:
            own, damaged = read_rows(self.metrics_file, still_written=still_written)
            earlier, _ = read_rows(self.earlier_metrics_file)
            return [row for row in earlier if not own or row["epoch"] < own[0]["epoch"]] + own, damaged
        # Where the metric was misnamed, the other numbers still make curves.
        for axis in (self.axis, replace(self.axis, metric=None)):
            reports = self.reports(axis=axis)
            reports.read(is_final=not still_written)
            if reports.points:
                break
        return reports.points.rows(), reports.damaged

    def summary(self, metric: str, *, still_written: bool) -> Summary:
        if self.axis is None:
            rows, damaged = self.rows(still_written=still_written)
            return summarise(rows, metric, damaged)
        reports = self.reports(keeps_rows=False, axis=replace(self.axis, metric=metric))
        reports.read(is_final=not still_written)
        return reports.points.summary(reports.damaged)

    def progress(self) -> dict[str, Any]:
        try:
            progress = read_json(self.progress_file)
        except ValueError:  # a program of the user's may not write it atomically
            return {}
        return progress if isinstance(progress, dict) else {}

    def position(self, reported: float) -> float:
        saved = self.progress().get("saved")
        return max(reported, saved if isinstance(saved, int | float) else 0.0)

    def take_over(self, source: "Attempt | None") -> None:
        """Start from what `source` left. Raises FileNotFoundError if a stale worker has just moved that."""
        if source and source.trial_folder == self.trial_folder and END in names_in(source.folder):
            self._take_rows(source)  # first, so that whoever finds the checkpoints here finds these too
            move(source.checkpoints, self.checkpoints)
        else:
            # Its writer may still be alive, so this takes a copy.
            copy = temporary_beside(self.checkpoints)
            if source:
                _copy_checkpoints(source.checkpoints, copy)
            else:
                copy.mkdir()
            self._take_rows(source)  # after the checkpoints, so that the rows reach at least as far
            move(copy, self.checkpoints)
        if source:
            _repoint_links(self.checkpoints, source.trial_folder)

    def _take_rows(self, source: "Attempt | None") -> None:
        if source:
            is_raw = source.axis is not None and self.axis is not None
            both = chain(records_of(source.earlier_metrics_file), records_of(source.metrics_file))
            with replacing(self.earlier_metrics_file) as file:
                file.writelines(
                    f"{json.dumps(row)}\n".encode() for row in (both if is_raw else source.rows()[0])
                )
        self.metrics_file.touch()

    def trim(self) -> None:
        """Delete what is needless once a later attempt has taken over, since quotas count files too."""
        names = names_in(self.folder)
        if self.checkpoints.name in names:
            self.delete_checkpoints()
        for path in (self.params_file, self.stop_file, self.classic_log) if END in names else ():
            if path.name in names:
                path.unlink(missing_ok=True)

    def delete_checkpoints(self) -> None:
        """Delete the folder. It is renamed first, so that nobody starts from half of it."""
        doomed = temporary_beside(self.checkpoints)
        try:
            move(self.checkpoints, doomed)
        except FileNotFoundError:
            return
        if doomed.is_symlink():
            doomed.unlink()
        shutil.rmtree(doomed, ignore_errors=True)

    def beat(self, usage: Usage, summary: Summary | None = None) -> None:
        """Keep the account of time used, in case this worker is killed."""
        write_json(self.folder / BEAT, asdict(usage) | ({"summary": asdict(summary)} if summary else {}))

    def end(self, ending: Ending, usage: Usage, summary: Summary) -> None:
        claim = read_json(self.folder / CLAIM)
        write_json(self.folder / END, claim | asdict(ending) | asdict(usage) | {"summary": asdict(summary)})
        for name in (CLAIM, BEAT):
            (self.folder / name).unlink(missing_ok=True)
        if ending.outcome == Outcome.COMPLETED and summary.curve_epochs:
            self.params_file.unlink(missing_ok=True)
            with suppress(OSError):  # it is not empty
                self.checkpoints.rmdir()

    def release(self, why: str) -> None:
        """Record that the user wants the trial tried again."""
        write_json(self.folder / RELEASED, {"why": why})

    def record(self, *, is_last: bool) -> AttemptRecord:
        facts = read_facts(self.folder)
        assert facts.owner
        if facts.outcome is None:
            summary = facts.summary or self.summary(self.axis and self.axis.metric or "", still_written=True)
            facts.position = self.position(summary.epochs)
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
            position=facts.position,
            clean_slate=not {RELEASED, CLEANED}.isdisjoint(names_in(self.folder)),
        )


def _copy_checkpoints(source: Path, destination: Path, tries: int = 3) -> None:
    for remaining in reversed(range(tries)):
        try:
            shutil.copytree(
                source,
                destination,
                ignore=shutil.ignore_patterns(".tmp-*"),
                copy_function=copy_durably,  # the source is deleted next
                symlinks=True,
            )
            return
        except shutil.Error:
            # A stale writer may rename a file from under us; a full disk fails every time.
            shutil.rmtree(destination, ignore_errors=True)
            if source.name not in names_in(source.parent):
                raise FileNotFoundError(source) from None
            if not remaining:
                raise


def _repoint_links(checkpoints: Path, trial: Path) -> None:
    """Mend links such as `latest.pth` that name their target by the path of an earlier attempt."""
    tops = "|".join(re.escape(str(path)) for path in (trial, trial.resolve()))
    old = re.compile(rf"(?:{tops})/{PREFIX}\d+/{checkpoints.name}/(.*)", re.DOTALL)
    for link in filter(Path.is_symlink, checkpoints.rglob("*")):
        if inner := old.fullmatch(str(link.readlink())):
            link.unlink()
            link.symlink_to(os.path.relpath(checkpoints / inner[1], link.parent))
