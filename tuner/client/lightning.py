"""For Lightning: `Trainer(callbacks=[TuneCallback()])`."""

from __future__ import annotations

import math
import sys
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any

from tuner import client

# The two packages hold the same code, but a Trainer takes only its own package's callbacks.
if "pytorch_lightning" in sys.modules and "lightning" not in sys.modules:
    from pytorch_lightning import Callback, Trainer
else:
    from lightning.pytorch import Callback, Trainer

BATCHES_BETWEEN_LOOKS = 20


class TuneCallback(Callback):
    """Reports what is logged, saves after each epoch, exits when asked to, and continues from there."""

    def __init__(self) -> None:
        folder = client.checkpoint_dir()
        self._file = folder / "lightning.ckpt" if folder else None
        self._sent: dict[str, Any] = {}
        self._batches = 0
        self._is_saved = True  # all that it has reported
        if self._file and self._file.exists():
            _continue_from(self._file)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._batches = batch_idx + 1
        is_time = self._file and self._is_saved and batch_idx % BATCHES_BETWEEN_LOOKS == 0
        # All ranks leave at the same step, by what rank 0 sees.
        if is_time and trainer.strategy.broadcast(client.should_stop()):
            sys.exit(0)  # the rest of the script would take the model for trained

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if self._file and trainer.state.fn == "fit" and not trainer.sanity_checking and self._batches:
            batches = trainer.num_training_batches
            self._report(trainer, 1 if math.isinf(batches) else min(self._batches / batches, 1))
            self._is_saved = False

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if self._file:
            self._report(trainer, 1)
            unfinished = self._file.with_name(".tmp-lightning.ckpt")
            trainer.save_checkpoint(unfinished)
            if trainer.is_global_zero:
                unfinished.replace(self._file)
            self._is_saved = True

    def _report(self, trainer: Any, share_of_epoch: float) -> None:
        """A validation's numbers stay in `callback_metrics` through the epochs that have none."""
        logged = trainer.callback_metrics
        fresh = {key: value for key, value in logged.items() if value is not self._sent.get(key)}
        self._sent = dict(logged)
        if fresh and trainer.is_global_zero:
            client.report(fresh, epoch=trainer.current_epoch + share_of_epoch, step=trainer.global_step)


def _continue_from(file: Path) -> None:
    """A callback is called too late to choose the checkpoint, so `fit` is given it."""
    fit = Trainer.fit

    @wraps(fit)
    def continuing(trainer: Any, *arguments: Any, **keywords: Any) -> None:
        call = signature(fit).bind(trainer, *arguments, **keywords)
        if any(isinstance(callback, TuneCallback) for callback in trainer.callbacks):
            call.arguments["ckpt_path"] = str(file)
        fit(*call.args, **call.kwargs)

    Trainer.fit = continuing
