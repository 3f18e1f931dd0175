"""Validating beside a run. The trainer queues each epoch's weights in unvalidated/ for this."""

import math
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.files import read_json
from tuner.metrics.files import read_rows
from tuner.metrics.records import Row
from tuner.train.evaluate.evaluator import Evaluator
from tuner.train.outputs import checkpoints
from tuner.train.outputs.checkpoints import BEST, LAST, Checkpoint
from tuner.train.outputs.files import ENDED, EVALUATIONS, METRICS, UNVALIDATED, append_row, write_classic_log

POLL_SECONDS = 1.0


def follow(folder: Path, evaluator: Evaluator, patience: float) -> Iterator[Row]:
    """A row for each epoch not yet evaluated, until the run has ended. The folder need not exist yet."""
    run, group = FollowedRun(folder), evaluator.group
    while (found := group.run_on_main(lambda: run.wait_for_epoch(patience))) is not None:
        path, checkpoint = found
        row = evaluator.evaluate(checkpoint, path)
        group.run_on_main(partial(run.record, checkpoint, row))
        yield row


class FollowedRun:
    """A run that `tune eval --follow` validates. Its state is in eval.jsonl, and so survives a restart."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise UserError(f"--follow: {folder} is a file; give a run's folder, or use --load")
        self.folder = folder
        self._seen: dict[Path, int] = {}  # modification times of files that had nothing new
        self._last_epoch = math.inf

    @property
    def output(self) -> Path:
        """The folder that the trainer writes in, which for a trial of a sweep is output/."""
        return self.folder / "output" if (self.folder / "output").is_dir() else self.folder

    def wait_for_epoch(self, patience: float) -> tuple[Path, Checkpoint] | None:
        started, has_spoken = time.monotonic(), False
        while True:
            has_ended = (self.output / UNVALIDATED / ENDED).exists()
            done = {row["epoch"] for row in read_rows(self.output / EVALUATIONS)[0]}
            if found := self._next(done):
                return found
            if has_ended or self._last_epoch in done or time.monotonic() - started >= patience:
                return None
            if not done and not has_spoken:
                print(f"Waiting for a checkpoint in {self.folder}", file=sys.stderr, flush=True)
                has_spoken = True
            time.sleep(POLL_SECONDS)

    def record(self, checkpoint: Checkpoint, row: Row) -> None:
        output = self.output
        by_hand = (output / "checkpoints").is_dir() and (output / METRICS).exists()
        earlier, _ = read_rows(output / EVALUATIONS)
        is_best = all(row["val_top1"] > other["val_top1"] for other in earlier)
        if is_best and checkpoint["settings"]["validation"] == "none":  # otherwise best.pt is the trainer's
            folder = output / "checkpoints" if by_hand else output
            checkpoints.write(checkpoints.weights_alone(checkpoint), folder / BEST)
        append_row(output / EVALUATIONS, row)
        (output / UNVALIDATED / checkpoints.epoch_name(row["epoch"])).unlink(missing_ok=True)
        if by_hand:
            write_classic_log(output)

    def _next(self, done: set[int]) -> tuple[Path, Checkpoint] | None:
        saved = [*self.folder.glob(f"checkpoints/{LAST}"), *self.folder.glob(f"*/checkpoints/{LAST}")]
        numbered: dict[int, Path] = {}
        for folder in [*(last.parent for last in saved), self.output / UNVALIDATED]:
            numbered |= checkpoints.epoch_files(folder)
        for path in [*(numbered[epoch] for epoch in sorted(numbered) if epoch not in done), *saved]:
            checkpoint = self._read_if_changed(path)
            if checkpoint and not checkpoint["step"] and checkpoint["epoch"] not in done:
                return path, checkpoint
        return None

    def _read_if_changed(self, path: Path) -> Checkpoint | None:
        try:
            changed = path.stat().st_mtime_ns
            if self._seen.get(path) == changed:
                return None
            checkpoint = checkpoints.read(path)
        except (FileNotFoundError, UserError):
            if path.exists():
                raise
            return None  # the trainer has just pruned it
        if not checkpoints.is_ours(checkpoint):
            raise UserError(f"{path} was not written by this trainer; evaluate it with --load")
        self._seen[path] = changed
        planned = read_json(self.output / "params.json") or checkpoint["settings"]  # epoch may be raised
        self._last_epoch = planned["epoch"]
        return checkpoint
