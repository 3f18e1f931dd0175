"""What rank 0 writes for a trial: rows, checkpoints and TensorBoard events."""

import json
from importlib.util import find_spec
from typing import Any

from tuner.common.errors import UserError
from tuner.common.files import write_text
from tuner.metrics.records import Row
from tuner.train.outputs import checkpoints, files
from tuner.train.outputs.checkpoints import BEST, LAST, Checkpoint
from tuner.train.outputs.files import ENDED, EVALUATIONS, METRICS, UNVALIDATED, Outputs
from tuner.train.settings import Settings

MOST_UNVALIDATED = 10  # epochs' weights left waiting for `tune eval --follow`


class TrialWriter:
    def __init__(self, settings: Settings, outputs: Outputs) -> None:
        self.settings, self.outputs = settings, outputs
        self._waiting = outputs.folder / UNVALIDATED
        self._board: Any = None

    def begin(self, *, afresh: bool) -> None:
        folder = self.outputs.folder
        if self.settings.tensorboard and find_spec("tensorboard") is None:
            fix = "`pip install tensorboard`, or set it to false"
            raise UserError(f"Image error: tensorboard is not installed; {fix}")
        (self._waiting / ENDED).unlink(missing_ok=True)
        if not self.outputs.by_hand:
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write_text(folder / "params.json", json.dumps(self.settings.values(), indent=2) + "\n")
        except OSError as error:
            reason = error.strerror
            raise UserError(f"--out: cannot write in {folder} ({reason}); choose another folder") from None
        for name in (METRICS, EVALUATIONS):
            if afresh and (folder / name).exists():  # of a run that left no checkpoint
                (folder / name).replace(folder / f"{name}.old")

    def add_row(self, row: Row) -> None:
        files.append_row(self.outputs.metrics, row)
        if self.outputs.by_hand:
            files.write_classic_log(self.outputs.folder)
        if self.settings.tensorboard:
            self._add_events(row)

    def save(self, checkpoint: Checkpoint, *, ends_epoch: bool) -> None:
        """Write the checkpoint's files. last.pt goes last: until it is there, the epoch is done again."""
        folder, epoch, best = self.outputs.checkpoints, checkpoint["epoch"], checkpoint["best"]
        if ends_epoch and best and best["epoch"] == epoch:
            checkpoints.write(checkpoints.weights_alone(checkpoint), folder / BEST)
        if ends_epoch and self.settings.validation == "none":
            count = max(MOST_UNVALIDATED, self.settings.keep_checkpoints)
            checkpoints.write_epoch(checkpoints.weights_alone(checkpoint), self._waiting, keep=count)
        if ends_epoch and self.settings.keep_checkpoints:
            checkpoints.write_epoch(checkpoint, folder, keep=self.settings.keep_checkpoints)
        checkpoints.write(checkpoint, folder / LAST)

    def mark_diverged(self) -> None:
        """Tell a follower that no more epochs will come."""
        if self.settings.validation == "none":
            self._waiting.mkdir(parents=True, exist_ok=True)
            (self._waiting / ENDED).touch()

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
        if self.outputs.by_hand:
            self.outputs.stop_file.unlink(missing_ok=True)  # so that the same command continues

    def _add_events(self, row: Row) -> None:
        if self._board is None:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(self.outputs.folder / "tensorboard"), purge_step=row["epoch"])
        for name, value in row.items():
            if name != "epoch":
                tag = name.replace("train_", "train/").replace("val_", "val/")
                self._board.add_scalar(tag, value, row["epoch"])
        self._board.flush()
