"""What a tracker is given, and what is remembered of it, so that a second export adds only what is new."""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.files import read_json, write_json
from tuner.common.state import State
from tuner.metrics.records import NOT_JUDGED, number_in
from tuner.report.load.results import Result
from tuner.space.sweep import Params

Point = tuple[int, dict[str, float]]  # a step and its numbers
SENT = ".tune-sent"  # in the destination: a file for each run


@dataclass(frozen=True)
class Run:
    key: str  # the same in every export
    name: str
    group: str
    params: Params
    state: State
    metric: str
    value: float | None


@dataclass(frozen=True)
class Sent:
    handle: str  # the tracker's own name for the run
    points: int
    digest: str  # of those points
    state: str
    edition: int = 0  # how often the run was begun again


class Tracker(ABC):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def address(self) -> str:
        """Where the runs go, if that is not simply the folder."""
        return ""

    @abstractmethod
    def add(self, run: Run, handle: str | None, points: Sequence[Point]) -> str:
        """Add points to a run, and return its handle. A run that has no `handle` yet is begun."""

    @abstractmethod
    def discard(self, handle: str) -> None:
        """Drop the run of a trial that went back to an earlier checkpoint, so that what was sent is wrong."""

    @property
    @abstractmethod
    def how_to_look(self) -> str: ...


def open_tracker(kind: str, folder: Path) -> Tracker:
    if find_spec(kind) is None:
        raise UserError(f"--format {kind} needs its library; run: pip install 'tune-slurm[{kind}]'")
    (folder / SENT).mkdir(parents=True, exist_ok=True)
    return import_module(f"tuner.report.trackers.{kind}").TRACKER(folder.absolute())


def export(tracker: Tracker, results: Sequence[Result]) -> tuple[int, int]:
    """Send what is new to the tracker. Returns how many runs had something new, and how many points."""
    added = [_export(tracker, result) for result in results if result.record.attempts]
    return sum(each is not None for each in added), sum(filter(None, added))


def _export(tracker: Tracker, result: Result) -> int | None:
    record = result.record
    key = _digest(
        [type(tracker).__module__, tracker.address, result.folder.path.name, record.id, record.first_started]
    )
    file = tracker.folder / SENT / key
    sent = Sent(**stored) if (stored := read_json(file)) else None
    if (
        sent
        and sent.state == record.state == State.COMPLETED
        and sent.points >= record.epochs == len(record.curve)
    ):
        return None
    points = _points(result)
    handle, known, edition = (sent.handle, sent.points, sent.edition) if sent else (None, 0, 0)
    if sent and sent.digest != _digest(points[:known]):
        tracker.discard(sent.handle)
        handle, known, edition = None, 0, edition + 1
    elif sent and (sent.points, sent.state) == (len(points), record.state):
        return None
    name = f"{record.short_id} {record.config}"[:120]
    group = (
        record.sweep if result.folder.label == record.sweep else f"{result.folder.path.name} {record.sweep}"
    )
    run = Run(
        f"{record.short_id}-{key[:8]}-{edition}",
        name,
        group,
        record.params,
        record.state,
        result.metric,
        result.value,
    )
    handle = tracker.add(run, handle, points[known:])
    write_json(file, asdict(Sent(handle, len(points), _digest(points), record.state, edition)), durable=False)
    return len(points) - known


def _points(result: Result) -> list[Point]:
    """A trial's points with whole steps, which trackers need: their numbers, if progress is fractional."""
    rows = [row for row in result.trial.rows() if row.get(NOT_JUDGED) != "after training"]
    if result.record.state == State.RUNNING:
        rows = rows[:-1]  # it may yet gain numbers
    is_whole = all(row["epoch"] % 1 == 0 for row in rows)
    points = []
    for number, row in enumerate(rows, 1):
        numbers = {
            key: value for key in row if (value := number_in(row, key)) is not None and math.isfinite(value)
        }
        if result.progress_name != "epoch":
            numbers[result.progress_name] = numbers.pop("epoch")
        points.append((int(row["epoch"]) if is_whole else number, numbers))
    return points


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
