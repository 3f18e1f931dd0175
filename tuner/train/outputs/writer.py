"""What rank 0 writes for a trial: rows, checkpoints and TensorBoard events."""

import json
from importlib.util import find_spec
from typing import Any

from tuner.errors import UserError
from tuner.files import write_text
from tuner.train.outputs import checkpoints
from tuner.train.outputs.checkpoints import BEST, LAST, Checkpoint, epoch_name
from tuner.train.outputs.files import (
    ENDED,
    EVALUATIONS,
    METRICS,
    UNVALIDATED,
    Outputs,
    Row,
    append_row,
    write_classic_log,
)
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
            raise UserError(
                "Image error: tensorboard is not installed; `pip install tensorboard`, or set it to false"
            )
        (self._waiting / ENDED).unlink(missing_ok=True)
        if not self.outputs.by_hand:
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write_text(folder / "params.json", json.dumps(self.settings.values(), indent=2) + "\n")
        except OSError as error:
            raise UserError(
                f"--out: cannot write in {folder} ({error.strerror}); choose another folder"
            ) from None
        for name in (METRICS, EVALUATIONS):
            if afresh and (folder / name).exists():  # of a run that left no checkpoint
                (folder / name).replace(folder / f"{name}.old")

    def add_row(self, row: Row) -> None:
        append_row(self.outputs.metrics, row)
        if self.outputs.by_hand:
            write_classic_log(self.outputs.folder)
        if self.settings.tensorboard:
            self._add_events(row)

    def save(self, checkpoint: Checkpoint) -> None:
        checkpoints.write(checkpoint, self.outputs.checkpoints / LAST)

    def save_epoch(self, checkpoint: Checkpoint, *, is_best: bool) -> None:
        """last.pt goes last: until it is there, the epoch is done again, and the others with it."""
        folder, name = self.outputs.checkpoints, epoch_name(checkpoint["epoch"])
        if is_best:
            checkpoints.write(checkpoints.weights_alone(checkpoint), folder / BEST)
        if self.settings.validation == "none":
            checkpoints.write(checkpoints.weights_alone(checkpoint), self._waiting / name)
            checkpoints.keep_newest(self._waiting, max(MOST_UNVALIDATED, self.settings.keep_checkpoints))
        if self.settings.keep_checkpoints:
            checkpoints.write(checkpoint, folder / name)
            checkpoints.keep_newest(folder, self.settings.keep_checkpoints)
        self.save(checkpoint)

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
                self._board.add_scalar(
                    name.replace("train_", "train/").replace("val_", "val/"), value, row["epoch"]
                )
        self._board.flush()
