"""One trial on one rank: where it stands, and what happens between steps and between epochs."""

import math
import time
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from tuner.train import checkpoints
from tuner.train.checkpoints import Checkpoint
from tuner.train.feeding import Supply
from tuner.train.interrupts import DIVERGED, LEAVE, MID_EPOCH, STOP, Interrupts, status_for
from tuner.train.learner import Learner
from tuner.train.outputs import Outputs, Row
from tuner.train.progress import Progress, duration, scores, working
from tuner.train.records import Records
from tuner.train.schedule import Plateau, Schedule, size_at
from tuner.train.settings import Settings
from tuner.train.signals import Signals
from tuner.train.validation import validate


@dataclass
class Job:
    """A trial before it is set up."""

    settings: Settings
    outputs: Outputs
    progress: Progress
    total_batch: int
    checkpoint: Checkpoint | None


class Trial:
    def __init__(self, job: Job, learner: Learner, supply: Supply, signals: Signals) -> None:
        self.settings, self.progress, self.learner, self.supply = job.settings, job.progress, learner, supply
        self.team, self.stepper = learner.team, learner.stepper
        self.records = Records(job.settings, job.outputs)
        self.interrupts = Interrupts(
            signals, job.outputs.stop_file, job.settings.checkpoint_seconds, self.team.is_leader
        )
        self.total_batch, self.steps = job.total_batch, supply.steps_per_epoch
        per_update = job.total_batch / (self.team.world if job.settings.sync == "easgd" else 1)
        self.schedule = Schedule(job.settings, per_update, self.steps)
        self._signals = signals
        self.epoch = self.step = 0  # both count what is done
        self.plateau = Plateau()
        self.best: Row | None = None
        self.status: int | None = None  # for the process to exit with, once the trial has ended
        self._started, self._earlier_seconds, self._validation_seconds = 0.0, 0.0, 0.0
        if job.checkpoint is not None:
            self._resume(job.checkpoint)
        self.team.from_leader(lambda: self.records.begin(afresh=job.checkpoint is None))

    @property
    def size(self) -> int:
        return size_at(self.settings, self.supply.size, self.epoch)

    def start_epoch(self) -> None:
        self._started = time.monotonic()
        self.progress.start_epoch()
        self.learner.rule.part(self.interrupts.calls)

    def take_step(self, images: Tensor, labels: Tensor) -> None:
        if self.stepper.is_new_shape(images):
            sizes = [
                size_at(self.settings, self.supply.size, e) for e in range(self.epoch, self.settings.epoch)
            ]
            with working([self.progress]), self._signals.at_once():  # the last step was saved
                self.stepper.prepare(images, labels, sizes.count(self.size) * self.steps - self.step)
            self.progress.start_epoch()  # compiling says nothing about the pace
        rate = self.schedule.rate(self.epoch, self.step, self.plateau.cuts)
        self.stepper.step(images, labels, rate, self.epoch * self.steps + self.step)

    def finish_step(self, waited: float) -> None:
        self.step += 1
        self.learner.after_step(self.epoch * self.steps + self.step)
        loss, _, count = self.stepper.recent_totals.tolist()  # a step or two old on a GPU
        self.progress.count(self.supply.batch, waited)
        self.progress.position = self.epoch + self.step / self.steps
        self.progress.beat()
        if self.progress.redraw_due():
            self.progress.redraw(
                f"epoch {self.epoch + 1}/{self.settings.epoch} {self.step / self.steps:4.0%}  "
                f"loss {loss / max(count, 1):.3f}  {self._pace()}"
            )
        if self.step < self.steps:
            calls = self.learner.rule.vote(self.interrupts.calls() | DIVERGED * (not math.isfinite(loss)))
            if calls:
                self._meet(calls | MID_EPOCH)

    def end_epoch(self) -> None:
        calls = MID_EPOCH  # under easgd, others may still be training, and call meetings
        while calls & MID_EPOCH and self.status is None:
            calls = self._meet(self.interrupts.calls(fresh=True))
        if self.status is not None:
            return
        row = self._training_row()
        validated = self._validate(calls)
        if validated is None:
            self._save()
            self._leave(self.team.any_bits(calls | self.interrupts.calls()) | STOP)
            return
        row |= validated | self.supply.report_broken(self.team) | {"seconds": round(self._seconds(), 3)}
        self.team.from_leader(lambda: self.records.add_row(row))
        if not math.isfinite(row.get("val_loss", 0)):
            self._diverged("validation")
            return
        self._advance(row)
        calls = self.team.any_bits(calls | self.interrupts.calls(fresh=True))
        if self.epoch == self.settings.epoch:
            best = (
                self.best and f" Best val top1: {self.best['val_top1']:.2f}% in epoch {self.best['epoch']}."
            )
            self._end(0, f"Finished.{best or ''} Checkpoints are in {self.records.outputs.checkpoints}")
        elif calls & LEAVE:
            self._leave(calls)

    def _meet(self, calls: int) -> int:
        """Do what any rank has called for. What is called at the end of an epoch waits for its validation."""
        calls = self.learner.rule.meet(calls)
        if not math.isfinite(self._totals()[0]):
            row = self._training_row() | {"train_loss": math.nan, "seconds": round(self._seconds(), 3)}
            self.team.from_leader(lambda: self.records.add_row(row))
            self._diverged("training")
        elif calls & MID_EPOCH:
            self._save()
            if calls & LEAVE:
                self._leave(calls)
            else:
                self.learner.rule.part(self.interrupts.calls)
        return calls

    def _totals(self) -> list[float]:
        return self.team.sum(self.stepper.totals.tolist())

    def _seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    def _pace(self) -> str:
        epochs_left = self.settings.epoch - self.epoch
        images_left = (epochs_left * self.steps - self.step) * self.supply.batch
        training = images_left / (self.progress.images_per_second or math.inf)
        return self.progress.pace(training + epochs_left * self._validation_seconds)

    def _training_row(self) -> Row:
        loss, right, count = self._totals()
        return {
            "epoch": self.epoch + 1,
            "lr": self.schedule.rate(self.epoch, 0, self.plateau.cuts),
            "train_loss": loss / max(count, 1),
            "train_top1": 100 * right / max(count, 1),
            "images_per_second": round(self.progress.images_per_second, 1),
            "data_wait": round(self.progress.data_wait, 1),
            "parameters": sum(parameter.numel() for parameter in self.learner.model.parameters()),
        }

    def _validate(self, calls: int) -> Row | None:
        """None when a stop cut it short."""
        if self.settings.validation == "none" or self.supply.dataset.val is None:
            return {}

        def gives_up() -> bool:
            self.progress.beat()
            if self.progress.redraw_due():
                self.progress.redraw(f"epoch {self.epoch + 1}/{self.settings.epoch} validating")
            return self.interrupts.ends_validation(calls)

        started = time.monotonic()
        batches = self.supply.val_batches(master_only=self.settings.validation == "master")
        with self.learner.showing() as model:
            row = validate(
                model,
                batches,
                self.team,
                self.stepper.precision,
                passes=self.settings.accumulate,
                gives_up=gives_up,
                make_room=self.stepper.release_memory,
            )
        self._validation_seconds = time.monotonic() - started
        return row

    def _advance(self, row: Row) -> None:
        is_best = "val_top1" in row and (self.best is None or row["val_top1"] > self.best["val_top1"])
        if is_best:
            self.best = {"epoch": row["epoch"], "val_top1": row["val_top1"]}
        if "val_loss" in row:
            self.plateau.observe(row["val_loss"])
        self.epoch, self.step = self.epoch + 1, 0
        self._started, self._earlier_seconds = time.monotonic(), 0.0
        self.stepper.totals.zero_()
        self._save(is_best=is_best)
        parts = [
            f"epoch {self.epoch}/{self.settings.epoch}",
            f"lr {row['lr']:.3g}",
            f"train loss {row['train_loss']:.3f} top1 {row['train_top1']:.2f}%",
            *([scores(row)] if "val_top1" in row else []),
            f"{duration(row['seconds'])}, {self._pace()}",
        ]
        self.progress.say(" | ".join(parts))

    def _save(self, is_best: bool | None = None) -> None:
        """`is_best` is given at the end of an epoch."""
        state = self.learner.state(self.step)
        checkpoint: dict[str, Any] = {
            "format": checkpoints.FORMAT,
            "settings": self.settings.values(),
            "epoch": self.epoch,
            "step": min(worker["step"] for worker in state["workers"]),
            "classes": list(self.supply.dataset.classes),
            "image_size": self.supply.size,
            "train_count": self.supply.train_count,
            "fingerprint": self.supply.fingerprint,
            "total_batch": self.total_batch,
            "totals": self._totals(),
            "seconds": self._seconds(),
            "best": self.best,
            "plateau": asdict(self.plateau),
            **state,
        }
        if is_best is None:
            self.team.from_leader(lambda: self.records.save(checkpoint))
        else:
            self.team.from_leader(lambda: self.records.save_epoch(checkpoint, is_best=is_best))
        self.interrupts.note_saved()
        self.progress.saved = self.epoch + checkpoint["step"] / self.steps
        self.progress.beat(now=True)

    def _resume(self, checkpoint: Checkpoint) -> None:
        self.epoch, self.step = checkpoint["epoch"], self.learner.load_state(checkpoint)
        self.best, self.plateau = checkpoint["best"], Plateau(**checkpoint["plateau"])
        self._earlier_seconds = checkpoint["seconds"]
        if self.team.is_leader:
            self.stepper.totals.copy_(torch.tensor(checkpoint["totals"], dtype=torch.float64))

    def _diverged(self, phase: str) -> None:
        self.team.from_leader(self.records.mark_diverged)
        self._end(
            0,
            f"Epoch {self.epoch + 1} diverged: the {phase} loss is not finite. Try a lower lr_value.",
        )

    def _leave(self, calls: int) -> None:
        place = f"step {self.step} of epoch {self.epoch + 1}" if self.step else f"epoch {self.epoch}"
        again = " The same command continues from there." if self.records.outputs.by_hand else ""
        self._end(status_for(calls), f"Stopped and saved after {place}.{again}")

    def _end(self, status: int, message: str) -> None:
        self.status = status
        self.progress.say(message)
        self.team.from_leader(self.records.close)
