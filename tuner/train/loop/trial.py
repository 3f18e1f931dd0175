"""One trial on one rank: where it stands, and what happens between steps and between epochs."""

import math
import time
from dataclasses import asdict, dataclass, replace

import torch
from torch import Tensor

from tuner.metrics.records import Row
from tuner.train.devices import peak_memory_mb
from tuner.train.loop.data_module import DataModule
from tuner.train.loop.interrupts import DIVERGED, LEAVE, MID_EPOCH, STOP, Interrupts, Signals, status_for
from tuner.train.loop.validation import validate
from tuner.train.outputs import checkpoints
from tuner.train.outputs.checkpoints import Checkpoint
from tuner.train.outputs.files import Outputs
from tuner.train.outputs.progress import Progress, duration, heartbeat_while_busy, scores
from tuner.train.outputs.writer import TrialWriter
from tuner.train.settings import Settings
from tuner.train.step.replica import Replica
from tuner.train.step.schedule import Plateau, Schedule, size_at

BEST_LINE = " Best val top1: {val_top1:.2f}% in epoch {epoch}."


@dataclass
class Plan:
    """A trial before it is set up."""

    settings: Settings
    outputs: Outputs
    progress: Progress
    total_batch: int
    checkpoint: Checkpoint | None

    @property
    def staged_settings(self) -> Settings:
        return replace(self.settings, data=self.outputs.staged_data or self.settings.data)


class Trial:
    def __init__(self, plan: Plan, replica: Replica, data: DataModule, signals: Signals) -> None:
        self.settings, self.progress, self.replica, self.data = plan.settings, plan.progress, replica, data
        self.group, self.train_step = replica.group, replica.train_step
        self.writer = TrialWriter(plan.settings, plan.outputs)
        stop_file, save_seconds = plan.outputs.stop_file, plan.settings.checkpoint_seconds
        self.interrupts = Interrupts(signals, stop_file, save_seconds, self.group.is_main)
        self.total_batch, self.steps = plan.total_batch, data.steps_per_epoch
        per_update = plan.total_batch / (self.group.world_size if plan.settings.sync == "easgd" else 1)
        self.schedule = Schedule(plan.settings, per_update, self.steps)
        self._signals = signals
        self.epoch = self.step = 0  # both count what is done
        self.plateau = Plateau()
        self.best: Row | None = None
        self.status: int | None = None  # for the process to exit with, once the trial has ended
        self._started, self._earlier_seconds, self._validation_seconds = 0.0, 0.0, 0.0
        if plan.checkpoint is not None:
            self._resume(plan.checkpoint)
        self.group.run_on_main(lambda: self.writer.begin(afresh=plan.checkpoint is None))

    @property
    def size(self) -> int:
        return size_at(self.settings, self.data.size, self.epoch)

    def start_epoch(self) -> None:
        self._started = time.monotonic()
        self.progress.start_epoch()
        self.replica.strategy.leave_barrier(self.interrupts.events)

    def take_step(self, images: Tensor, labels: Tensor) -> None:
        if self.train_step.is_new_shape(images):
            epochs_left = range(self.epoch, self.settings.epoch)
            sizes = [size_at(self.settings, self.data.size, epoch) for epoch in epochs_left]
            with heartbeat_while_busy([self.progress]), self._signals.undeferred():  # all is saved
                self.train_step.prepare(images, labels, sizes.count(self.size) * self.steps - self.step)
            self.progress.start_epoch()  # compiling says nothing about the pace
        lr = self.schedule.rate(self.epoch, self.step, self.plateau.cuts)
        self.train_step.run(images, labels, lr, self.epoch * self.steps + self.step)

    def finish_step(self, waited: float) -> None:
        self.step += 1
        self.replica.after_step(self.epoch * self.steps + self.step)
        loss, _, count = self.train_step.recent_totals.tolist()  # a step or two old on a GPU
        self.progress.count(self.data.batch, waited)
        self.progress.position = self.epoch + self.step / self.steps
        self.progress.heartbeat()
        where = f"epoch {self.epoch + 1}/{self.settings.epoch} {self.step / self.steps:4.0%}"
        self.progress.redraw(lambda: f"{where}  loss {loss / max(count, 1):.3f}  {self._pace()}")
        if self.step < self.steps:
            diverged = 0 if math.isfinite(loss) else DIVERGED
            if events := self.replica.strategy.poll(self.interrupts.events() | diverged):
                self._barrier(events | MID_EPOCH)

    def end_epoch(self) -> None:
        events = MID_EPOCH  # under easgd, others may still be training, and call for barriers
        while events & MID_EPOCH and self.status is None:
            events = self._barrier(self.interrupts.events(fresh=True))
        if self.status is not None:
            return
        row = self._training_row()
        validated = self._validate(events)
        if validated is None:
            self._save()
            self._leave(self.group.reduce_or(events | self.interrupts.events()) | STOP)
            return
        row = self._add_row(row | validated | self.data.report_broken() | self._remarks())
        if not math.isfinite(row.get("val_loss", 0)):
            self._diverged("validation")
            return
        self._advance(row)
        events = self.group.reduce_or(events | self.interrupts.events(fresh=True))
        if self.epoch == self.settings.epoch:
            best = BEST_LINE.format(**self.best) if self.best else ""
            self._end(0, f"Finished.{best} Checkpoints are in {self.writer.outputs.checkpoints}")
        elif events & LEAVE:
            self._leave(events)

    def _barrier(self, events: int) -> int:
        """Do what any rank has called for. What is called at the end of an epoch waits for its validation."""
        events = self.replica.strategy.barrier(events)
        if not math.isfinite(self._totals()[0]):
            self._add_row(self._training_row() | {"train_loss": math.nan})
            self._diverged("training")
        elif events & MID_EPOCH:
            self._save()
            if events & LEAVE:
                self._leave(events)
            else:
                self.replica.strategy.leave_barrier(self.interrupts.events)
        return events

    def _add_row(self, row: Row) -> Row:
        row["seconds"] = round(self._seconds(), 3)
        self.group.run_on_main(lambda: self.writer.add_row(row))
        return row

    def _totals(self) -> list[float]:
        return self.group.sum(self.train_step.totals.tolist())

    def _seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    def _pace(self) -> str:
        epochs_left = self.settings.epoch - self.epoch
        images_left = (epochs_left * self.steps - self.step) * self.data.batch
        return self.progress.pace(images_left, epochs_left * self._validation_seconds)

    def _training_row(self) -> Row:
        loss, right, count = self._totals()
        return {
            "epoch": self.epoch + 1,
            "lr": self.schedule.rate(self.epoch, 0, self.plateau.cuts),
            "train_loss": loss / max(count, 1),
            "train_top1": 100 * right / max(count, 1),
            "images_per_second": round(self.progress.images_per_second, 1),
            "data_wait": round(self.progress.data_wait, 1),
            "parameters": sum(parameter.numel() for parameter in self.replica.model.parameters()),
            "peak_memory_mb": peak_memory_mb(self.group.device),
        }

    def _remarks(self) -> Row:
        own = self.train_step.fallbacks
        if self.data.dataset.val_is_test:
            own.add("validated_on_test")
        return dict.fromkeys(sorted(set().union(*self.group.all_gather(own))), 1)

    def _validate(self, events: int) -> Row | None:
        """Validate, and return the scores; None when a stop cut it short."""
        if self.settings.validation == "none" or self.data.dataset.val is None:
            return {}

        def should_stop() -> bool:
            self.progress.heartbeat()
            self.progress.redraw(lambda: f"epoch {self.epoch + 1}/{self.settings.epoch} validating")
            return self.interrupts.ends_validation(events)

        started = time.monotonic()
        batches = self.data.val_batches(master_only=self.settings.validation == "master")
        precision, passes = self.train_step.precision, self.settings.accumulate
        free_memory = self.train_step.release_memory
        with self.replica.eval_model() as model:
            row = validate(model, batches, self.group, precision, passes, should_stop, free_memory)
        self._validation_seconds = time.monotonic() - started
        return row

    def _advance(self, row: Row) -> None:
        if "val_top1" in row and (self.best is None or row["val_top1"] > self.best["val_top1"]):
            self.best = {"epoch": row["epoch"], "val_top1": row["val_top1"]}
        if "val_loss" in row:
            self.plateau.observe(row["val_loss"])
        self.epoch, self.step = self.epoch + 1, 0
        self._started, self._earlier_seconds = time.monotonic(), 0.0
        self.train_step.totals.zero_()
        self._save(ends_epoch=True)
        trained = f"lr {row['lr']:.3g} | train loss {row['train_loss']:.3f} top1 {row['train_top1']:.2f}%"
        validated = f" | {scores(row)}" if "val_top1" in row else ""
        timed = f"{duration(row['seconds'])}, {self._pace()}"
        self.progress.say(f"epoch {self.epoch}/{self.settings.epoch} | {trained}{validated} | {timed}")

    def _save(self, *, ends_epoch: bool = False) -> None:
        state = self.replica.state(self.step)
        checkpoint: Checkpoint = {
            "format": checkpoints.FORMAT,
            "settings": self.settings.values(),
            "epoch": self.epoch,
            "step": min(worker["step"] for worker in state["workers"]),
            "classes": list(self.data.dataset.classes),
            "image_size": self.data.size,
            "mean": list(self.data.mean),
            "std": list(self.data.std),
            "train_count": self.data.train_count,
            "fingerprint": self.data.fingerprint,
            "results_format": self.data.dataset.results_format,
            "total_batch": self.total_batch,
            "totals": self._totals(),
            "seconds": self._seconds(),
            "best": self.best,
            "plateau": asdict(self.plateau),
            **state,
        }
        self.group.run_on_main(lambda: self.writer.save(checkpoint, ends_epoch=ends_epoch))
        self.interrupts.note_saved()
        self.progress.saved = self.epoch + checkpoint["step"] / self.steps
        self.progress.heartbeat(now=True)

    def _resume(self, checkpoint: Checkpoint) -> None:
        self.epoch, self.step = checkpoint["epoch"], self.replica.load_state(checkpoint)
        self.best, self.plateau = checkpoint["best"], Plateau(**checkpoint["plateau"])
        self._earlier_seconds = checkpoint["seconds"]
        if self.group.is_main:
            self.train_step.totals.copy_(torch.tensor(checkpoint["totals"], dtype=torch.float64))

    def _diverged(self, phase: str) -> None:
        self.group.run_on_main(self.writer.mark_diverged)
        what = f"Epoch {self.epoch + 1} diverged: the {phase} loss is not finite."
        self._end(0, f"{what} Try a lower lr_value.")

    def _leave(self, events: int) -> None:
        position = f"step {self.step} of epoch {self.epoch + 1}" if self.step else f"epoch {self.epoch}"
        again = " The same command continues from there." if self.writer.outputs.by_hand else ""
        self._end(status_for(events), f"Stopped and saved after {position}.{again}")

    def _end(self, status: int, message: str) -> None:
        self.status = status
        self.progress.say(message)
        self.group.run_on_main(self.writer.close)
