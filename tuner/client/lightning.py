"""For Lightning: `Trainer(callbacks=[TuneCallback()])`."""

from __future__ import annotations

import math
import random
import sys
from functools import lru_cache, partial, wraps
from inspect import signature
from itertools import count
from pathlib import Path
from typing import Any

import torch

from tuner import client

# The two packages hold the same code, but a Trainer takes only its own package's callbacks.
if "pytorch_lightning" in sys.modules and "lightning" not in sys.modules:
    from pytorch_lightning import Callback, Trainer
else:
    from lightning.pytorch import Callback, Trainer

BATCHES_BETWEEN_LOOKS = 20
_KEY = "tune"  # of the checkpoint, for what Lightning itself does not save


class TuneCallback(Callback):
    """Reports what is logged, saves after each epoch, exits when asked to, and continues from there."""

    def __init__(self) -> None:
        self.file: Path | None = None  # the checkpoint of the current `fit`, in a sweep
        self._sent: dict[str, Any] = {}
        self._batches = 0
        self._is_saved = True  # all that it has reported
        self._to_save: dict[str, Any] = {}
        self._to_restore: dict[str, Any] = {}
        if folder := client.checkpoint_dir():
            _continue_each_fit(folder)

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._to_restore = checkpoint.get(_KEY, {})
        for each in trainer.checkpoint_callbacks if self._to_restore else ():
            # In a logger's new version_1 folder, ModelCheckpoint would forget its best.
            if folder := checkpoint["callbacks"].get(each.state_key, {}).get("dirpath"):
                each.dirpath = folder

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        loop = trainer.fit_loop
        if self.file:
            # Every public hook comes before the module's own end of epoch, or before a plateau scheduler.
            loop.on_advance_end = partial(self._end_epoch, trainer)
        if self._to_restore:
            # The save lies between two epochs, so the next begins as any other, and shuffles anew.
            loop.restarting = loop._resuming_from_checkpoint = False
            self._restore(trainer)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        if self._to_restore:  # it had nothing left to train, but another `fit` may follow
            self._restore(trainer)

    def _restore(self, trainer: Any) -> None:
        saved, self._to_restore = self._to_restore, {}
        trainer.should_stop = saved["should_stop"]
        trainer.callback_metrics.update(saved["metrics"])
        self._sent = dict(trainer.callback_metrics)
        _set_random_state(saved["random"][trainer.global_rank % len(saved["random"])])

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._batches = batch_idx + 1
        is_time = self.file and self._is_saved and batch_idx % BATCHES_BETWEEN_LOOKS == 0
        # All ranks leave at the same step, by what rank 0 sees.
        if is_time and trainer.strategy.broadcast(client.should_stop()):
            sys.exit(0)  # the rest of the script would take the model for trained

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if self.file and trainer.state.fn == "fit" and not trainer.sanity_checking and self._batches:
            batches = trainer.num_training_batches
            share = 1 if math.isinf(batches) else min(self._batches / batches, 1)
            self._report(trainer, trainer.current_epoch + share)
            self._is_saved = False

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        if self._to_save:
            checkpoint[_KEY] = self._to_save

    def _end_epoch(self, trainer: Any) -> None:
        type(trainer.fit_loop).on_advance_end(trainer.fit_loop)
        if not (self.file and self in trainer.callbacks):  # a learning rate finder sets them aside
            return
        self._report(trainer, trainer.current_epoch)
        own = _random_state()
        self._to_save = {
            "should_stop": trainer.should_stop,
            "metrics": dict(trainer.callback_metrics),
            "random": [trainer.strategy.broadcast(own, rank) for rank in range(trainer.world_size)],
        }
        unfinished = self.file.with_name(f".tmp-{self.file.name}")
        trainer.save_checkpoint(unfinished)
        if trainer.is_global_zero:
            unfinished.replace(self.file)
        self._is_saved, self._to_save = True, {}

    def _report(self, trainer: Any, epoch: float) -> None:
        """Report what was logged.

        A validation's numbers stay in `callback_metrics` through epochs without one.
        """
        logged = trainer.callback_metrics
        fresh = {key: value for key, value in logged.items() if value is not self._sent.get(key)}
        self._sent = dict(logged)
        if fresh and trainer.is_global_zero:
            client.report(fresh, epoch=epoch, step=trainer.global_step)


def _random_state() -> dict[str, Any]:
    numpy = sys.modules.get("numpy")
    return {
        "python": random.getstate(),
        "numpy": numpy and numpy.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
    }


def _set_random_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    torch.set_rng_state(state["torch"].cpu())
    if state["numpy"]:
        sys.modules["numpy"].random.set_state(state["numpy"])
    if state["cuda"] is not None and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(state["cuda"].cpu())


@lru_cache(maxsize=None)  # noqa: UP033 - for Python 3.8
def _continue_each_fit(folder: Path) -> None:
    """Give each call of `fit` its own checkpoint, since a callback is called too late to choose one."""
    fit, numbers = Trainer.fit, count(1)

    @wraps(fit)
    def continuing(trainer: Any, *arguments: Any, **keywords: Any) -> None:
        call = signature(fit).bind(trainer, *arguments, **keywords)
        for callback in [each for each in trainer.callbacks if isinstance(each, TuneCallback)][:1]:
            number = next(numbers)
            callback.file = file = folder / ("lightning.ckpt" if number == 1 else f"lightning-{number}.ckpt")
            if file.exists():
                call.arguments["ckpt_path"] = str(file)
                if "weights_only" in call.signature.parameters:
                    call.arguments["weights_only"] = False  # the trial's own file, with its hyperparameters
        fit(*call.args, **call.kwargs)

    Trainer.fit = continuing
