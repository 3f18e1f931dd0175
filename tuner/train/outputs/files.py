"""Where a trial's files go, under a worker's contract or in a folder by hand. Standard library only."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.classic.log import format_log
from tuner.files import write_text

Row = dict[str, Any]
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
        return cls(
            folder,
            metrics,
            Path(env.get("TUNE_CHECKPOINT_DIR") or folder / "checkpoints"),
            Path(env.get("TUNE_STOP_FILE") or folder / "STOP"),
            Path(env["TUNE_PROGRESS"]) if env.get("TUNE_PROGRESS") else None,
            staged_data=env.get("TUNE_DATA") or None,
        )


def append_row(path: Path, row: Row) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab+") as file:
        torn = file.tell() > 0 and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * torn + json.dumps(row).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def rows_by_epoch(*paths: Path) -> dict[int, Row]:
    """Later rows replace earlier ones of their file, and add to those of earlier files."""
    merged: dict[int, Row] = {}
    for path in paths:
        latest = {}
        for line in path.read_bytes().splitlines() if path.exists() else []:
            try:
                row = json.loads(line)
                latest[int(row["epoch"])] = row
            except (ValueError, KeyError, TypeError):
                continue  # torn by a kill; the epoch is done again
        for epoch, row in latest.items():
            merged[epoch] = merged.get(epoch, {}) | row
    return dict(sorted(merged.items()))


def write_classic_log(folder: Path) -> None:
    rows = rows_by_epoch(folder / METRICS, folder / EVALUATIONS)
    write_text(folder / "log.txt", format_log(rows.values()), durable=False)
