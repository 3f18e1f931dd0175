"""Where a trial's files go, under a worker's contract or in a folder by hand. Standard library only."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tuner.classic.log import format_log
from tuner.common.files import write_text
from tuner.metrics.files import add_evaluations, read_rows
from tuner.metrics.records import Row

METRICS, EVALUATIONS, UNVALIDATED, ENDED = "metrics.jsonl", "eval.jsonl", "unvalidated", "ended"


@dataclass(frozen=True)
class Outputs:
    folder: Path
    metrics: Path
    checkpoints: Path
    stop_file: Path
    progress: Path | None = None
    by_hand: bool = False
    staged_data: str | None = None  # read in place of `data`, which checkpoints keep for other nodes

    @classmethod
    def in_folder(cls, folder: Path) -> "Outputs":
        return cls(folder, folder / METRICS, folder / "checkpoints", folder / "STOP", by_hand=True)

    @classmethod
    def from_contract(cls, env: Mapping[str, str]) -> "Outputs":
        metrics = Path(env["TUNE_METRICS"])
        folder = Path(env.get("TUNE_OUTPUT_DIR") or metrics.parent)
        checkpoints = Path(env.get("TUNE_CHECKPOINT_DIR") or folder / "checkpoints")
        stop_file = Path(env.get("TUNE_STOP_FILE") or folder / "STOP")
        progress = Path(env["TUNE_PROGRESS"]) if env.get("TUNE_PROGRESS") else None
        staged_data = env.get("TUNE_DATA") or None
        return cls(folder, metrics, checkpoints, stop_file, progress, staged_data=staged_data)


def append_row(path: Path, row: Row) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab+") as file:
        torn = file.tell() > 0 and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * torn + json.dumps(row).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def write_classic_log(folder: Path) -> None:
    rows = add_evaluations(read_rows(folder / METRICS)[0], read_rows(folder / EVALUATIONS)[0])
    write_text(folder / "log.txt", format_log(rows), durable=False)
