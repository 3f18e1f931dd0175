"""For the Hugging Face Trainer: `Trainer(..., callbacks=[TuneCallback()])`."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from functools import wraps
from pathlib import Path
from typing import Any

import torch
from torch import distributed
from transformers import Trainer, TrainerCallback

from tuner import client

SECONDS_BETWEEN_LOOKS = 1.0


class TuneCallback(TrainerCallback):
    """Reports what is logged, saves after each evaluation, exits when asked to, and continues from there."""

    def __init__(self) -> None:
        folder = client.checkpoint_dir()
        # Written once all ranks have saved, so it never names half a checkpoint.
        self._pointer = folder / "transformers.json" if folder else None
        self._last = json.loads(self._pointer.read_text()) if self._pointer and self._pointer.exists() else {}
        self._is_training = self._is_stopping = self._is_own_save = False
        self._next_look = 0.0
        if self._last:
            _continue_from(self._last["name"])

    def on_init_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._pointer:
            args.save_only_model = False  # or else the optimizer and the schedule would start again
            own = Path(os.environ["TUNE_OUTPUT_DIR"]).resolve()
            if own.parent not in Path(args.output_dir).resolve().parents:  # all trials would share it
                args.output_dir = str(own)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_training = self._pointer is not None

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_training = False

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        # An evaluation after the training may be of another model, or of the test set.
        earlier = {key for row in state.log_history[:-1] for key in row} if not self._is_training else ()
        numbers = {key: value for key, value in (logs or {}).items() if key not in earlier}
        if state.is_world_process_zero and numbers:
            client.report(numbers, epoch=state.epoch or 0, step=state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Continued from an epoch's last step, it would skip that epoch's evaluation.
        if self._is_training and state.epoch % 1 and self._should_stop(args, state):
            self._save(control)

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._is_training and state.global_step:
            self._should_stop(args, state)
            self._save(control)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self._pointer:
            return
        if distributed.is_initialized():
            distributed.barrier()
        before = self._last
        self._last = {"name": f"checkpoint-{state.global_step}", "is_ours": self._is_own_save}
        self._is_own_save = False
        if state.is_world_process_zero:
            unfinished = self._pointer.with_name(".tmp-transformers.json")
            unfinished.write_text(json.dumps(self._last))
            unfinished.replace(self._pointer)
            kept = self._last["name"], Path(state.best_model_checkpoint or "").name
            if before.get("is_ours") and before["name"] not in kept:
                shutil.rmtree(Path(args.output_dir, before["name"]), ignore_errors=True)
        if self._is_stopping:
            sys.exit(0)  # the rest of the script would take the model for trained

    def _save(self, control: Any) -> None:
        self._is_own_save = self._is_own_save or not control.should_save
        control.should_save = True

    def _should_stop(self, args: Any, state: Any) -> bool:
        """Whether to stop. All ranks go by what rank 0 sees, and so leave at the same step."""
        is_asked = False
        if state.is_world_process_zero and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
            is_asked = client.should_stop()
        if distributed.is_initialized():
            answer = torch.tensor(int(is_asked), device=args.device)
            distributed.broadcast(answer, 0)
            is_asked = bool(answer)
        self._is_stopping = (self._is_stopping or is_asked) and state.global_step < state.max_steps
        return self._is_stopping


def _continue_from(name: str) -> None:
    """Give `train` the checkpoint, since a callback is called too late to choose it."""
    train = Trainer.train

    @wraps(train)
    def continuing(trainer: Any, resume_from_checkpoint: Any = None, *arguments: Any, **keywords: Any) -> Any:
        folder = Path(trainer.args.output_dir, name)
        is_ours = any(isinstance(callback, TuneCallback) for callback in trainer.callback_handler.callbacks)
        if is_ours and folder.is_dir():
            resume_from_checkpoint = str(folder)
            # Early stopping must neither lose its count nor count an extra evaluation.
            trainer.args.restore_callback_states_from_checkpoint, trainer.args.eval_on_start = True, False
        return train(trainer, resume_from_checkpoint, *arguments, **keywords)

    Trainer.train = continuing
