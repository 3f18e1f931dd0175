"""`tune test`: the winner's score on the test split, from a sweep of one trial within its run folder."""

import hashlib
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.cluster.backend import backend_of
from tuner.cluster.observing import observe
from tuner.cluster.profiles.detection import choose_profile
from tuner.common.errors import UserError
from tuner.control.submission import starting
from tuner.control.submission.planning import plan_trials
from tuner.control.submission.resume import Changes
from tuner.control.submission.starting import Submitted, absolute
from tuner.control.waiting import is_at_work
from tuner.metrics.records import Row
from tuner.report.load.folders import as_typed, short_path
from tuner.report.load.results import Result
from tuner.report.render.commands import checkpoint
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.trials.causes import REMEDIES
from tuner.store.trials.trial import Trial

TESTS = "tests"  # in the sweep's folder
JOB_SECONDS = 2 * 3600  # room for staging and indexing ImageNet


@dataclass(frozen=True)
class Scoring:
    """The test of one checkpoint. Its folder is its only record."""

    winner: Result
    weights: Path | None
    folder: SweepFolder

    @classmethod
    def of(cls, winner: Result) -> "Scoring":
        out, name = winner.folder.path, winner.record.sweep
        if winner.folder.is_standalone:
            fix = "score its checkpoint with `tune eval --load FILE --split test`"
            raise UserError(f"{short_path(out)} was not made by `tune submit`; {fix}")
        if is_at_work(winner.folder.snapshot, name):
            fix = f"wait for its end, or stop it with `tune cancel {as_typed(out)}`"
            raise UserError(f"{name} is still running, so its winner may change; {fix}")
        last = winner.objective.judge != "best"
        key = hashlib.sha256(f"{winner.record.id} {last}".encode()).hexdigest()[:8]
        place = SweepFolder.named(out, name).path / TESTS / key
        return cls(winner, checkpoint(winner), SweepFolder.named(place, name))

    def scores(self) -> Row | None:
        return _scores_in(self.folder.out)

    def check_data(self, data: str) -> None:
        """Refuse other data once there is a score, which would only be shown again."""
        if self.scores() is not None and absolute(data) != (scored := self.folder.version().data):
            fix = "score other data with `tune eval --load FILE --data DATA --split test`"
            raise UserError(f"The winner has been tested already, on {scored}; leave out --data, or {fix}")

    def others(self) -> int:
        """How many other checkpoints of this run folder have been scored on the test split."""
        places = self.winner.folder.path.glob(f"sweeps/*/{TESTS}/*")
        return sum(place != self.folder.out and _scores_in(place) is not None for place in places)

    def start(self, changes: Changes) -> Submitted | None:
        """Submit the test, unless its job is there already. One that ended without a score is replaced."""
        if self.folder.latest_number() and is_at_work(observe(self.folder.out)):
            return None
        version = self._version(changes)
        shutil.rmtree(self.folder.out, ignore_errors=True)
        notes = starting.check(self.folder, version)
        starting.record(self.folder, version, plan_trials(self.folder, version).added, 1)
        return starting.call_up_workers(self.folder, 1, notes)

    def failure(self) -> UserError:
        (trial,) = observe(self.folder.out).trials
        logs = Trial(self.folder.out / trial.id).log_files()[-1:] or [self.folder.logs]
        advice = f"{REMEDIES[trial.cause].advice}, and" if trial.cause else "Then"
        detail = trial.detail.removeprefix("Data error: ") or "its job ended before it had a score"
        return UserError(
            f"The test failed: {detail}\n{advice} repeat this command. See {short_path(logs[0])}"
        )

    def _version(self, changes: Changes) -> Version:
        """Today's trainer, with the project that the winner ran with, at the sweep's latest site."""
        source = SweepFolder.named(self.winner.folder.path, self.winner.record.sweep)
        latest, then = source.version(), source.version(self.winner.record.version)
        data = absolute(changes.data) or latest.data
        if not latest.program.trainer:
            raise UserError(
                f"{latest.sweep.name} runs a program of your own, whose test split tune does not know; "
                "score the winner with that program (`tune show` says where its checkpoints are)"
            )
        sweep = latest.program.trainer.test_sweep(self.winner.record.params, self.weights, data)
        profile = choose_profile(changes.cluster) if changes.cluster else latest.profile
        backend = backend_of(profile)
        resources = replace(sweep.resources, nodes=1, trials_per_gpu=1, chain=1, grace_time=None, mail=None)
        resources = replace(resources, **changes.resources)
        if "time" not in changes.resources:
            limit = min(backend.resolve(profile, resources, None).time, max(JOB_SECONDS, profile.min_time))
            resources = replace(resources, time=limit)
        request = backend.resolve(profile, resources, changes.account or latest.request.account)
        frozen = source.code(then.code).project
        return Version(
            number=1,
            sweep=replace(sweep, resources=resources),
            profile=profile,
            request=replace(request, parallel=1),
            python=sys.executable,
            code=1,
            project=str(frozen) if frozen.is_dir() else then.project,
            data=data,
            image=absolute(changes.image) or latest.image,
            mode=latest.mode,
            place=str(self.folder.path),
        )


def _scores_in(place: Path) -> Row | None:
    for folder in SweepFolder.all_in(place):
        for spec in folder.specs():
            for row in Trial(place / spec.id).rows():
                return {key: value for key, value in row.items() if key != "epoch"}
    return None
