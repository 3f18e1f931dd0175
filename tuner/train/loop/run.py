"""Trains one trial, or several on one device, to their ends."""

import os
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing

from tuner.common.errors import UserError
from tuner.train import COMPARE_VARIABLE, devices
from tuner.train.data.selection import check_trainable
from tuner.train.distributed.group import ProcessGroup
from tuner.train.errors import DataError
from tuner.train.loop.comparison import compare_paths
from tuner.train.loop.data_module import DataModule, results_format_of, training_data
from tuner.train.loop.interrupts import Signals
from tuner.train.loop.trial import Plan, Trial
from tuner.train.models.build import build_model, starting_model
from tuner.train.outputs import checkpoints
from tuner.train.outputs.files import Outputs
from tuner.train.outputs.progress import Progress, heartbeat_while_busy
from tuner.train.settings import Settings, stream_key
from tuner.train.step.replica import Replica
from tuner.train.step.speedups import use_local_cache


def train(runs: Sequence[tuple[Settings, Outputs]], group: ProcessGroup, signals: Signals) -> int:
    """Train the runs to their ends, or until they are stopped. Returns the process's exit status."""
    use_local_cache()
    plans = []
    for number, (settings, outputs) in enumerate(runs, 1):
        if plan := _plan(settings, outputs, group, prefix=f"[{number}] " if len(runs) > 1 else ""):
            plans.append(plan)
    data_modules: dict[Hashable, DataModule] = {}
    trials = []
    try:
        with heartbeat_while_busy([plan.progress for plan in plans]):
            for plan in plans:
                key = (stream_key(plan.staged_settings.values()), plan.total_batch)
                if key not in data_modules:
                    data_modules[key] = _open(plan, group, waiting=plans)
                trials.append(_set_up(plan, data_modules[key], group, signals))
        signals.defer()
        cohorts: dict[Hashable, list[Trial]] = {}
        for trial in trials:
            cohorts.setdefault((trial.data, trial.epoch, trial.step), []).append(trial)
            if runner := trial.train_step.graph_runner:
                runner.before_capture += [data.loader.wait_until_idle for data in data_modules.values()]
        running = [_train_cohort(cohort) for cohort in cohorts.values()]
        while running:
            running = [cohort for cohort in running if next(cohort, False)]
        return max((trial.status or 0 for trial in trials), default=0)
    finally:
        for data in data_modules.values():
            data.loader.close()


def _train_cohort(trials: list[Trial]) -> Iterator[bool]:
    """Give each batch to all these trials, which stand at the same position. Yields between batches."""
    while trials := [trial for trial in trials if trial.status is None]:
        first = trials[0]
        for trial in trials:
            trial.start_epoch()
        with closing(first.data.train_batches(first.epoch, first.step, first.size)) as batches:
            asked = time.monotonic()
            for images, labels in batches:
                # The host is ahead of a GPU, so its wait costs nothing while the GPU still has work.
                is_idle = all(trial.train_step.stream.is_idle() for trial in trials)
                waited = time.monotonic() - asked if is_idle else 0.0
                for trial in trials:  # all are queued before any is waited for, so that they overlap
                    trial.take_step(images, labels)
                for trial in trials:
                    trial.finish_step(waited)
                if not (trials := [trial for trial in trials if trial.status is None]):
                    return
                yield True
                asked = time.monotonic()
        for trial in trials:
            trial.end_epoch()


def _plan(settings: Settings, outputs: Outputs, group: ProcessGroup, prefix: str) -> Plan | None:
    """How a trial starts or continues; None if it is finished already."""
    progress = Progress(outputs.progress, group.device, enabled=group.is_main, prefix=prefix)
    checkpoint = group.run_on_main(lambda: checkpoints.find_resumable(outputs.checkpoints, settings))
    per_gpu = settings.batch_per_gpu
    total_batch = per_gpu * group.world_size * settings.accumulate if per_gpu else settings.batch_size
    if checkpoint is not None:
        total_batch = checkpoint["total_batch"]
        steps = min(max(1, checkpoint["train_count"] // total_batch), settings.max_steps or 2**63)
        progress.position = progress.saved = checkpoint["epoch"] + checkpoint["step"] / steps
    progress.heartbeat(now=True)
    plan = Plan(settings, outputs, progress, total_batch, checkpoint)
    if checkpoint is None or checkpoint["epoch"] < settings.epoch:
        return plan
    if checkpoint["settings"]["data"] != settings.data:  # moved, or another dataset?
        data = _open(plan, group, waiting=[plan])
        with closing(data.loader):
            group.run_on_all(lambda: _check_data(plan, data, group))
    progress.say(f"Nothing to do: {outputs.checkpoints / checkpoints.LAST} has all {settings.epoch} epochs.")
    return None


def _open(plan: Plan, group: ProcessGroup, waiting: list[Plan]) -> DataModule:
    def tick() -> None:
        for other in waiting:
            other.progress.heartbeat()

    settings, rules = plan.staged_settings, results_format_of(plan.checkpoint)
    dataset = group.run_on_all(lambda: training_data(settings, plan.total_batch, tick, results_format=rules))
    return group.run_on_all(lambda: DataModule(plan.settings, dataset, plan.total_batch, group, tick))


def _set_up(plan: Plan, data: DataModule, group: ProcessGroup, signals: Signals) -> Trial:
    settings, classes = plan.settings, len(data.dataset.classes)
    group.run_on_all(lambda: _check_data(plan, data, group))
    if os.environ.get(COMPARE_VARIABLE):
        compare_paths(settings, data, group, plan.outputs.folder)
    if plan.checkpoint is None:
        model, notes = group.run_on_all(lambda: starting_model(settings, classes, data.size))
    else:
        model = group.run_on_all(lambda: build_model(settings, classes, data.size))
        notes = [f"continuing from {plan.progress.position:.6g} epochs"]
    trial = Trial(plan, Replica(settings, model, group, data.batch, classes), data, signals)
    plan.progress.say(_first_line(trial, group.run_on_all(data.loader.pipeline_name)))
    plan.progress.say(f"Data: {data.dataset.summary()}")
    for note in (*data.dataset.notes, *notes):
        plan.progress.say(f"Note: {note}")
    plan.checkpoint = None  # it is large
    return trial


def _check_data(plan: Plan, data: DataModule, group: ProcessGroup) -> None:
    path, checkpoint, ranks = plan.settings.data, plan.checkpoint, group.world_size
    check_trainable(data.dataset, path)
    if data.batch < ranks:
        raise UserError(f"a batch of {data.batch} images cannot be shared by {ranks} ranks; raise batch_size")
    if checkpoint is None:
        return
    described = "{:,} images in {} classes at {} pixels".format
    then = described(checkpoint["train_count"], len(checkpoint["classes"]), checkpoint["image_size"])
    now = described(data.train_count, len(data.dataset.classes), data.size)
    last, fix = plan.outputs.checkpoints / checkpoints.LAST, "give the same data, or another output folder"
    if then != now:
        raise DataError(f"{last} was trained on {then}, but {path} has {now}; {fix}")
    if checkpoint.get("fingerprint", data.fingerprint) != data.fingerprint:
        original = checkpoint["settings"]["data"]
        raise DataError(f"{last} was trained on {original}, and {path} has other images or labels; {fix}")


def _first_line(trial: Trial, pipeline: str) -> str:
    group, settings = trial.group, trial.settings
    hosts = group.hosts[0] + (f" and {group.nodes - 1} more" if group.nodes > 1 else "")
    ranks = f"{group.world_size} rank{'s' * (group.world_size > 1)} on {devices.device_name(group.device)}"
    passes = f" x {settings.accumulate} passes" if settings.accumulate > 1 else ""
    share = trial.data.batch / group.world_size / settings.accumulate
    return (
        f"{hosts} | {ranks}, {settings.sync}, {trial.train_step.precision} | "
        f"{settings.model} at {trial.data.size} px, {pipeline} loader | "
        f"batch {trial.data.batch} ({share:.4g} per rank{passes}) | lr {trial.schedule.peak:.6g}"
    )
