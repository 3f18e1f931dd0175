"""Trains one trial, or several on one device, to their ends."""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tuner.errors import UserError
from tuner.train import checkpoints, devices, weights
from tuner.train.data.errors import DataError
from tuner.train.feeding import Supply, open_data
from tuner.train.learner import Learner
from tuner.train.models.build import build_model
from tuner.train.outputs import Outputs
from tuner.train.progress import Progress, working
from tuner.train.settings import Settings, stream_key
from tuner.train.signals import Signals
from tuner.train.step.compiling import use_local_cache
from tuner.train.team import Team
from tuner.train.trial import Job, Trial


def train(requests: Sequence[tuple[Settings, Outputs]], team: Team, signals: Signals) -> int:
    """Returns the process's exit status."""
    use_local_cache()
    prefixes = [f"[{number + 1}] " * (len(requests) > 1) for number in range(len(requests))]
    jobs = [
        job
        for request, prefix in zip(requests, prefixes, strict=True)
        if (job := _plan(*request, team, prefix))
    ]
    supplies: dict[Hashable, Supply] = {}
    try:
        with working([job.progress for job in jobs]):
            trials = [_set_up(job, _supply(job, jobs, supplies, team), team, signals) for job in jobs]
        signals.defer()
        cohorts: dict[Hashable, list[Trial]] = {}
        for trial in trials:
            cohorts.setdefault((trial.supply, trial.epoch, trial.step), []).append(trial)
            if trial.stepper.replayer is not None:
                trial.stepper.replayer.before_capture += [
                    supply.wait_until_idle for supply in supplies.values()
                ]
        running = [_feed(cohort) for cohort in cohorts.values()]
        while running:
            running = [cohort for cohort in running if next(cohort, False)]
        return max((trial.status or 0 for trial in trials), default=0)
    finally:
        for supply in supplies.values():
            supply.close()


def _feed(trials: list[Trial]) -> Iterator[bool]:
    """Give each batch to all these trials, which stand at the same position. Yields between batches."""
    while trials := [trial for trial in trials if trial.status is None]:
        first = trials[0]
        for trial in trials:
            trial.start_epoch()
        with closing(first.supply.train_batches(first.epoch, first.step, first.size)) as batches:
            asked = time.monotonic()
            for images, labels in batches:
                # The host is ahead of a GPU, so its wait costs nothing while the GPU still has work.
                waited = (time.monotonic() - asked) * all(trial.stepper.lane.is_idle() for trial in trials)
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


def _plan(settings: Settings, outputs: Outputs, team: Team, prefix: str) -> Job | None:
    """None for a trial that is finished already."""
    progress = Progress(outputs.progress, team.device, speaks=team.is_leader, prefix=prefix)
    checkpoint = team.from_leader(lambda: checkpoints.find_resumable(outputs.checkpoints, settings))
    per_gpu = settings.batch_per_gpu
    total_batch = per_gpu * team.world * settings.accumulate if per_gpu else settings.batch_size
    if checkpoint is not None:
        total_batch = checkpoint["total_batch"]
        steps = min(max(1, checkpoint["train_count"] // total_batch), settings.max_steps or 2**63)
        progress.position = progress.saved = checkpoint["epoch"] + checkpoint["step"] / steps
    progress.beat(now=True)
    job = Job(settings, outputs, progress, total_batch, checkpoint)
    if checkpoint is None or checkpoint["epoch"] < settings.epoch:
        return job
    if checkpoint["settings"]["data"] != settings.data:  # moved, or another dataset?
        with closing(_supply(job, [job], {}, team)) as supply:
            team.together(lambda: _check_data(job, supply, team))
    progress.say(f"Nothing to do: {outputs.checkpoints / checkpoints.LAST} has all {settings.epoch} epochs.")
    return None


def _supply(job: Job, jobs: list[Job], supplies: dict[Hashable, Supply], team: Team) -> Supply:
    def tick() -> None:
        for waiting in jobs:
            waiting.progress.beat()

    settings = replace(job.settings, data=job.outputs.staged_data or job.settings.data)
    key = (stream_key(settings.values()), job.total_batch)
    if key not in supplies:
        dataset = team.together(lambda: open_data(settings, job.total_batch, tick))
        supplies[key] = team.together(lambda: Supply(settings, dataset, job.total_batch, team, tick))
    return supplies[key]


def _set_up(job: Job, supply: Supply, team: Team, signals: Signals) -> Trial:
    settings, classes = job.settings, len(supply.dataset.classes)
    team.together(lambda: _check_data(job, supply, team))
    model = team.together(lambda: build_model(settings, classes, supply.size))
    notes = list(supply.dataset.notes)
    if job.checkpoint is not None:
        notes.append(f"continuing from {job.progress.position:.6g} epochs")
    elif settings.weights is not None:
        path = Path(settings.weights).expanduser()
        fresh = team.together(
            lambda: weights.load_into(
                model, weights.state_dict_in(weights.read_file(path), path), path, new_classes=True
            )
        )
        notes.append(f"starting from {path}" + (f", with a new head for {classes} classes" if fresh else ""))
    trial = Trial(job, Learner(settings, model, team, supply.batch, classes), supply, signals)
    job.progress.say(_first_line(trial, team.together(supply.prepare)))
    for note in notes:
        job.progress.say(f"Note: {note}")
    job.checkpoint = None  # it is large
    return trial


def _check_data(job: Job, supply: Supply, team: Team) -> None:
    if not supply.train_count:
        raise DataError(
            f"{job.settings.data} has no training images; give the folder that holds train/ and val/"
        )
    if supply.batch < team.world:
        raise UserError(
            f"a batch of {supply.batch} images cannot be shared by {team.world} ranks; raise batch_size"
        )
    if job.checkpoint is None:
        return
    then = (job.checkpoint["train_count"], len(job.checkpoint["classes"]), job.checkpoint["image_size"])
    now = (supply.train_count, len(supply.dataset.classes), supply.size)
    if then == now and job.checkpoint.get("fingerprint", supply.fingerprint) != supply.fingerprint:
        raise DataError(
            f"{job.outputs.checkpoints / checkpoints.LAST} was trained on "
            f"{job.checkpoint['settings']['data']}, and {job.settings.data} has other images or labels; "
            "give the same data, or another output folder"
        )
    if then != now:
        described = "{:,} images in {} classes at {} pixels".format
        raise DataError(
            f"{job.outputs.checkpoints / checkpoints.LAST} was trained on {described(*then)}, but "
            f"{job.settings.data} has {described(*now)}; give the same data, or another output folder"
        )


def _first_line(trial: Trial, feed: str) -> str:
    team, settings = trial.team, trial.settings
    hosts = team.hosts[0] + (f" and {team.nodes - 1} more" if team.nodes > 1 else "")
    ranks = f"{team.world} rank{'s' * (team.world > 1)} on {devices.device_name(team.device)}"
    passes = f" x {settings.accumulate} passes" if settings.accumulate > 1 else ""
    share = trial.supply.batch / team.world / settings.accumulate
    return (
        f"{hosts} | {ranks}, {settings.sync}, {trial.stepper.precision} | "
        f"{settings.model} at {trial.supply.size} px, {feed} loader | "
        f"batch {trial.supply.batch} ({share:.4g} per rank{passes}) | lr {trial.schedule.peak:.6g}"
    )
