"""A rehearsal's job. Each run is a sweep of one trial, and one worker does them all, so it queues once."""

import math
import os
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Self

from tuner.cluster.backend import NotStarted, backend_of
from tuner.cluster.checks import check_out_folder
from tuner.common.errors import UserError
from tuner.common.state import SweepState
from tuner.common.wording import duration
from tuner.control.cancel import cancel
from tuner.control.submission import starting
from tuner.control.submission.manifests import manifest_for
from tuner.control.submission.submit import Setup
from tuner.rehearsal.run import Run
from tuner.space.sweep import Params, SearchSpec, Sweep
from tuner.store.sweeps.folder import Rehearsal, SweepFolder, Version
from tuner.store.trials.trial import TrialSpec

SPARE_SECONDS = 300  # of the job's time limit, for starting and ending
ENDING_PATIENCE = 60
SECONDS_BETWEEN_WORDS = 60  # to the user, while a run goes on
TICK = 0.1
UNDISTURBED = Rehearsal()


class Job:
    """A context manager. It cancels the job at its end, and removes the run folder unless `keeps_logs`."""

    def __init__(self, setup: Setup, project: Path, seconds: float, say: Callable[[str], None]) -> None:
        """`seconds`: for all runs together, without the wait in the queue."""
        self.setup, self.project, self.seconds, self.say = setup, project, seconds, say
        self.seconds_left = seconds
        self.keeps_logs = False
        out = setup.folder.out.parent / f"rehearsal-{os.urandom(3).hex()}"
        self._made_parent = not out.parent.exists()
        self._folder = SweepFolder.named(out, setup.sweep.name)
        self._backend = backend_of(setup.profile)
        self._id = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._folder.latest_number():
                self._end()
        finally:
            if not self.keeps_logs:
                shutil.rmtree(self._folder.out, ignore_errors=True)
            if (
                self._made_parent
                and (parent := self._folder.out.parent).is_dir()
                and not any(parent.iterdir())
            ):
                parent.rmdir()

    def run(
        self, sweep: Sweep, point: Params, is_enough: Callable[[Run], bool], how: Rehearsal = UNDISTURBED
    ) -> Run:
        """Train one point until it ends, `is_enough`, or the rehearsal's time is up."""
        run = self._start(sweep, point, how)
        self._follow(run, lambda: is_enough(run) or run.seconds >= self.seconds_left)
        if not run.has_ended:
            run.trial.mark_stopped(run.spec, "The rehearsal has seen enough")
            run.was_stopped = True
            self._follow(run, lambda: False)
        self.seconds_left -= run.seconds
        return run

    def _start(self, sweep: Sweep, point: Params, how: Rehearsal) -> Run:
        folder, version = self._folder, self._version(sweep, point, how)
        manifest = manifest_for(version, folder.out)
        if version.number == 1:
            check_out_folder(version.profile, folder.out)
            starting.check(folder, version)
        else:
            last = folder.version()
            frozen = folder.code(last.code).manifest()
            is_same = not (manifest and frozen) or (manifest.copied, manifest.links) == (
                frozen.copied,
                frozen.links,
            )
            version = replace(version, code=last.code, links=last.links) if is_same else version
        spec = TrialSpec.of(version.program, point).again(version.number)
        starting.record(folder, version, [spec], 1)
        if version.number == 1:
            self._call_up()
        return Run(folder.out, spec, version, manifest)

    def _call_up(self) -> None:
        try:
            self._id = str(starting.call_up_workers(self._folder, 1).job_id)
        except NotStarted as error:  # its advice is to resume a sweep, and this one is not kept
            raise UserError(error.problem) from None
        if self._backend.has_queue:
            self.say(f"Job {self._id} will run the rehearsal. Ctrl-C cancels it.")

    def _version(self, sweep: Sweep, point: Params, how: Rehearsal) -> Version:
        setup, resolve, number = self.setup, self._backend.resolve, self._folder.latest_number() + 1
        limit = max(math.ceil(self.seconds) + SPARE_SECONDS, setup.profile.min_time)
        limit = min(resolve(setup.profile, sweep.resources, None).time, limit)
        resources = replace(sweep.resources, time=limit, min_time=0, chain=1, grace_time=None, mail=None)
        # With the cores that each of the real sweep's workers would get.
        request = resolve(setup.profile, resources, setup.account)
        program = replace(sweep.program, pauses=how.pause_after > 0, unproven=[])
        one = replace(
            sweep.of_one_trial(point),
            search=SearchSpec(metric=sweep.search.metric, goal=sweep.search.goal),
            resources=replace(resources, parallel=None),
            program=sweep.program if setup.program.trainer else program,
            notify=[],
        )
        return Version(
            number=number,
            sweep=one,
            profile=replace(setup.profile, can_requeue=False, can_submit=False),
            request=replace(request, parallel=1, may_grow=False),
            python=sys.executable,
            code=number,
            project=str(self.project),
            data=setup.data,
            image=setup.image,
            mode=setup.mode,
            fingerprint=f"rehearsal-{number}",  # so that one run's failure does not halt the next
            dropped=[spec.id for spec in self._folder.specs()],
            rehearsal=how,
        )

    def _follow(self, run: Run, is_enough: Callable[[], bool]) -> None:
        next_question, last_said, is_gone = time.monotonic() + 2, "", False
        may_call_up, interval, next_word = run.version.number > 1, 1.0, SECONDS_BETWEEN_WORDS / 2
        while True:
            began = time.monotonic()
            run.look()
            if (run.has_begun and is_enough()) or run.has_ended:
                return
            if run.seconds >= next_word:
                next_word += SECONDS_BETWEEN_WORDS
                said = "".join(f": {line[:70]}" for line in run.last_lines(1))
                self.say(f"Run {run.version.number}, after {duration(run.seconds)}{said}")
            if is_gone and may_call_up and not run.has_begun:
                self._call_up()
                is_gone = may_call_up = False
            elif is_gone:
                raise self._lost(run)
            if began >= next_question:
                next_question = began + (
                    interval := max(2, min(2 * interval, self.setup.profile.poll_seconds))
                )
                workers = self._backend.workers(self._folder)
                is_gone = workers is not None and not workers.has_jobs  # one more look at its files first
                if workers and workers.why_waiting not in ("", last_said):
                    last_said = workers.why_waiting
                    self.say(f"It waits: {last_said}.")
            # Looking must not keep a login node busy.
            time.sleep(max(TICK, min(run.seconds / 100, 2), 4 * (time.monotonic() - began)))

    def _lost(self, run: Run) -> UserError:
        self.keeps_logs = True
        logs = self._folder.logs
        hint = (
            "" if any(logs.iterdir()) else "; there is none, so jobs cannot write there: choose another --out"
        )
        when = "in mid-run" if run.has_begun else "before it had trained"
        return UserError(f"the job ended {when}; see its log in {logs}{hint}")

    def _end(self) -> None:
        """Wait for the job to go, so that nothing is written into a folder being removed."""
        if self._folder.ending() != SweepState.FINISHED:
            cancel([self._folder], now=True, on_wait=lambda: None)
        deadline, pause = time.monotonic() + ENDING_PATIENCE, 0.05
        while time.monotonic() < deadline:
            workers = self._backend.workers(self._folder)
            if workers is None or not workers.has_jobs:
                return
            time.sleep(pause := min(1.5 * pause, 10))
