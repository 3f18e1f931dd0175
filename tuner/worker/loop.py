"""A worker: read the store, ask the search, claim, launch, watch, record, and again."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.cluster.allocation import Allocation, Need
from tuner.cluster.sizing import may_be_cut, sized
from tuner.common.errors import UserError
from tuner.common.state import BROKEN_OFF, Cause, Outcome, Reason, SweepState
from tuner.search.history import Run, Step
from tuner.store.reading import DeadAmong
from tuner.store.records import Ending, SweepEnd
from tuner.store.sweeps.continuing import Continuing
from tuner.store.sweeps.folder import DISK_FULL, Version
from tuner.store.sweeps.live import LiveSweep
from tuner.store.sweeps.stages import promote
from tuner.store.trials.causes import stalled
from tuner.store.trials.claims import Claim, Claimer
from tuner.worker.attempts.diagnosis import Diagnosis, diagnose_own
from tuner.worker.attempts.ending import finish
from tuner.worker.attempts.running import RunningAttempt
from tuner.worker.attempts.supervisor import CANCEL_PATIENCE, Supervisor
from tuner.worker.halting import reason_to_halt
from tuner.worker.ranks.launch import Launch
from tuner.worker.signals import Signals

TEND_EVERY_POLLS = 5
WAIT_FOR_CONTROLLER = 900.0
WAIT_FOR_NEXT_RUN = 60.0
REHEARSAL_TICK = 0.2  # after a slow start, brief epochs would all pass between two looks
LAST_SECONDS = 15.0  # kept for recording and requeueing


def say(text: str) -> None:
    with suppress(OSError):  # on a full disk, the worker must live to say that the sweep has halted
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, flush=True)


class Worker:
    def __init__(self, allocation: Allocation, dead_among: DeadAmong, signals: Signals) -> None:
        self.folder = allocation.folder
        self.queued_for = allocation.version  # which its job was queued for
        self.allocation = allocation
        self.signals = signals
        self.live = LiveSweep(self.folder, posts=True)
        self.claimer = Claimer(self.live, dead_among, allocation.me, allocation.memory)
        allocation.clear_dead_caches(dead_among)
        self.running: list[Supervisor] = []
        self._charged_until = allocation.started
        self._next_tend = 0.0
        self._seconds_to_advance = 0.0
        self._bad_nodes: set[str] = set()
        self._is_too_small = False  # a trial has run out of this job's memory
        self._is_stale = False
        self._has_claimed = False
        self._awaits_controller = False  # srun needs it, so claiming would only use up attempts
        self._found_nothing = False
        self._is_preempted = False  # and in its grace time

    def run(self) -> None:
        if self.folder.is_awaiting():
            return say("the earlier stage has handed nothing on")
        if self.allocation.is_surplus():
            return say("enough workers have started on other GPUs")
        self.claimer.look()
        if self.allocation.me.job.endswith("_0"):
            self._tend()  # a follow-up job has nothing behind it yet
        patience = time.monotonic() + WAIT_FOR_CONTROLLER
        while True:
            self._fill_slots()
            while self.running:
                if self._watch():
                    self._fill_slots()
                patience = time.monotonic() + WAIT_FOR_CONTROLLER
            if self.signals.terminated or self._is_stale or self._leave() or time.monotonic() > patience:
                return None

    def _is_broken_off(self) -> bool:
        """Whether the sweep is cancelled or halted. Having finished is no obstacle to doing more work."""
        return self.folder.ending(self.live.version.number) in BROKEN_OFF

    def _is_warned(self) -> bool:
        """Whether Slurm's warning of the time limit has come and counts.

        It is timed for a whole job, and would take too much of a short one.
        """
        return self.signals.warned and self.allocation.grace_time == self.allocation.request.grace_time

    def _is_out_of_time(self) -> bool:
        needed = self.allocation.grace_time + 1.2 * self._seconds_to_advance
        return self._is_warned() or self.allocation.seconds_left() < needed

    def _is_too_short(self) -> bool:
        """Whether the job was cut, although the program is not, or no longer, known to continue."""
        version = self.live.version
        if not self.allocation.cut_to:
            return False
        known = Continuing(self.folder, version).known()
        return not may_be_cut(version.request, known.continues if known else None)

    def _may_claim(self) -> bool:
        version = self.live.version
        others = {trial.owner for trial in self.claimer.running() if trial.version} - {self.allocation.me}
        return not (
            self.signals.terminated
            or self._is_stale
            or self._is_preempted
            or self._is_broken_off()
            or self._is_out_of_time()
            or self._is_too_short()
            or self._is_too_small
            or self._bad_nodes
            or (self._awaits_controller and not self.allocation.is_answered())
            or not version.fits_jobs_of(self.queued_for)
            or len(others) >= version.parallel
            or reason_to_halt(self.live)
        )

    def _claim(self, beside: Claim | None = None) -> Claim | None:
        while True:
            self.claimer.look()
            self._found_nothing = False
            self._is_stale |= self.allocation.was_given_up()
            self._is_preempted |= self.allocation.is_preempted()
            if not self._may_claim():
                return None
            number = self.live.version.number
            step = self.claimer.choose()
            if self.live.version.number != number:
                continue
            self._found_nothing = step is None and not self.claimer.too_large()
            if step is None or (beside and not self._can_share(beside, step)):
                return None
            if claim := self.claimer.take(step):
                self._has_claimed = True
                return claim

    def _can_share(self, claim: Claim, step: Step) -> bool:
        program = claim.version.program
        params = program.identity(self.claimer.params_of(step))
        is_alike = program.sharing_key(claim.spec.params) == program.sharing_key(params)
        return is_alike and not (isinstance(step, Run) and self._goes_alone(step.id))

    def _goes_alone(self, trial_id: str) -> bool:
        """Whether the trial must run in a process of its own, so that a failure shows whose it was."""
        record = self.live.records.get(trial_id)
        return record is not None and record.reason == Reason.SHARED_FAILURE

    def _fill_slots(self) -> None:
        processes = self.live.version.program.processes
        group = self.live.version.sweep.resources.trials_per_gpu // processes
        while len(self.running) < processes and (first := self._claim()):
            claims = [first]
            size = 1 if self._goes_alone(first.spec.id) else group
            while len(claims) < size and (claim := self._claim(beside=first)):
                claims.append(claim)
            self._start(claims)

    def _start(self, claims: Sequence[Claim]) -> None:
        runs, code = [], self.folder.code(claims[0].version.code)
        for run in (RunningAttempt(claim, code, self.allocation) for claim in claims):
            if self.live.records[run.claim.spec.id].mark:
                run.pauser.ask(Reason.MARKED, patience=0)
                with suppress(OSError):
                    run.prepare()  # so that this attempt has the trial's curve
                self._record(run, finish(run, None))
            elif why := stalled(run.earlier):  # its attempts were killed before they could say so
                self._record(run, finish(run, Diagnosis(Cause.NO_PROGRESS, why)))
            else:
                runs.append(run)
        if not runs:
            return
        try:
            for run in runs:
                run.prepare()
            launch = Launch(runs, code, self.allocation)
        except (OSError, UserError) as error:
            failure = diagnose_own(error)
            for run in runs:
                self._record(run, finish(run, failure))
            return
        self.running.append(Supervisor(launch, runs, self.claimer))
        for run in runs:
            say(f"attempt {run.attempt.number} of {run.claim.spec.id}")
        self.allocation.rename(runs[0].job_name)
        self._tend()

    def _watch(self) -> bool:
        """One look at everything that runs. True when something has ended."""
        pause = min(each.seconds_to_next_look for each in self.running)
        self.signals.sleep(min(pause, REHEARSAL_TICK) if self.queued_for.rehearsal else pause)
        seconds = self._charge()
        ended = False
        for supervisor in list(self.running):
            status = supervisor.launch.status()
            if supervisor.controls.is_due() or status is not None:
                self._check_controls(supervisor)
            self._pass_on_signals(supervisor)
            if status is not None:
                self.running.remove(supervisor)
                endings = supervisor.finish(
                    status, was_terminated=self.signals.terminated or self._is_preempted
                )
                for run, ending in zip(supervisor.runs, endings, strict=True):
                    self._record(run, ending)
                ended = True
            elif supervisor.tick(seconds):
                self._next_tend = min(self._next_tend, self.allocation.next_poll)
        is_stopping = any(run.pauser.reason for each in self.running for run in each.runs)
        if not ended and not is_stopping and time.monotonic() >= self._next_tend:
            self._tend()
        return ended

    def _charge(self) -> float:
        """Charge the seconds since the last look to the trials. The time between trials goes to them too."""
        now = time.monotonic()
        seconds, self._charged_until = now - self._charged_until, now
        runs = [run for each in self.running for run in each.runs]
        for run in runs:
            run.charge(seconds, self.queued_for.gpus / len(runs))
        return seconds

    def _check_controls(self, supervisor: Supervisor) -> None:
        if supervisor.check_trials():
            self._is_stale = True  # we were given up for dead, and the trial is another's
            supervisor.stop_all(Reason.PREEMPTED, patience=0)
        if self.folder.ending() == SweepState.CANCELLED:
            supervisor.stop_all(Reason.CANCEL, min(self.queued_for.request.grace_time, CANCEL_PATIENCE))
        if self.allocation.has_queue and not self._is_preempted:
            is_news = not self.signals.terminated and supervisor.launch.was_signalled()
            self._is_preempted = self.allocation.is_preempted(fresh=is_news)

    def _pass_on_signals(self, supervisor: Supervisor) -> None:
        left, grace = self.allocation.seconds_left(), float(self.allocation.grace_time)
        until_the_end = min(grace + 60, left - min(LAST_SECONDS, grace / 4, left / 4))
        if self.signals.terminated:
            supervisor.stop_all(Reason.PREEMPTED, grace)
        elif self._is_preempted:
            supervisor.stop_all(Reason.PREEMPTED, until_the_end)
        elif self._is_warned() or left < grace:
            supervisor.stop_all(Reason.TIME_LIMIT, until_the_end)

    def _record(self, run: RunningAttempt, ending: Ending) -> None:
        why = f" ({ending.cause})" if ending.cause else ""
        where = f"{run.claim.version.sweep.program.progress.key} {run.epochs}"
        say(f"{ending.outcome}{why} at {where} {ending.detail}".strip())
        self._seconds_to_advance = run.seconds_to_advance or self._seconds_to_advance
        self._is_too_small |= ending.memory_needed > 0
        self.claimer.tell(run.claim.spec.id)
        if ending.outcome == Outcome.PAUSED:
            with suppress(OSError):
                self.claimer.evict()
        if ending.cause in (Cause.NODE, Cause.SETUP) and self.allocation.has_queue:
            self._bad_nodes.add(ending.node or self.allocation.me.host)
        self._awaits_controller = ending.reason == Reason.NO_CONTROLLER
        if ending.reason in (Reason.OUTSIDE, Reason.SHARED_FAILURE):
            # Slurm may have taken our node for lost. In a job that is gone, the next attempt could only fail.
            self._is_stale |= self.allocation.was_given_up(fresh=True)
        if ending.cause == Cause.DISK and not self.folder.has_room():  # it may have been the node's own
            self.folder.mark(self.live.version.number, DISK_FULL)

    def _need(self) -> Need:
        # A claim names only the first of its job's nodes.
        trials = self.live.open.values() if self.queued_for.request.nodes == 1 else ()
        bad_nodes = self._bad_nodes | {
            t.owner.host for t in trials if t.owner and t.cause in (Cause.NODE, Cause.SETUP)
        }
        busy = {trial.owner.job for trial in self.claimer.running() if trial.owner}
        demand = 0 if reason_to_halt(self.live) else self.claimer.demand()
        return sized(Need(demand, busy, self.live.attempts, bad_nodes), self.live)

    def _tend(self) -> None:
        self._next_tend = time.monotonic() + TEND_EVERY_POLLS * self.allocation.profile.poll_seconds
        if self.allocation.has_queue:
            self.claimer.look()
            if not self._is_broken_off():
                self.allocation.tend(self.live.version, self._need())

    def _leave(self) -> bool:
        """See that the sweep goes on without us, or end it. False: stay, and try to claim again.

        `live` is as the last claim saw it, so "nothing to claim" and "nothing runs" are one moment's.
        """
        if self.allocation.was_given_up(fresh=True):
            return True
        version = self.live.version
        may_stay = version.rehearsal and version.fits_jobs_of(self.queued_for) and not self._is_broken_off()
        if may_stay and self._awaits_next_run(version.number):
            return False
        if not self._is_broken_off():
            end = None if self.claimer.running() else self._ending()
            if end is None or self.live.version is not version:
                return self._hand_on(self.live.version)
            if end.state == SweepState.FINISHED:
                self._start_next_stage(self.live)  # first: should we die now, the job behind us redoes it
            self.folder.mark(version.number, end)
        say(f"the sweep is {self.folder.ending(version.number)}")
        self.allocation.cancel_waiting(version.number)
        # Whoever has submitted again meanwhile counted on the jobs that we have just cancelled.
        return self.folder.latest_number() == version.number

    def _awaits_next_run(self, number: int) -> bool:
        """Wait for `tune try` to send another run, so that it queues only once. True if one came."""
        deadline = time.monotonic() + WAIT_FOR_NEXT_RUN
        while time.monotonic() < deadline and not (self.signals.terminated or self.folder.ending(number)):
            if self.folder.latest_number() != number:
                return self.folder.version().fits_jobs_of(self.queued_for)
            self.signals.sleep(0.1)
        return False

    def _ending(self) -> SweepEnd | None:
        if not self._found_nothing:  # which a thorough look has found
            self.claimer.look(thorough=not self.claimer.demand())
        if self.claimer.running():
            return None
        return self.claimer.finish() or reason_to_halt(self.live)

    def _start_next_stage(self, finished: LiveSweep) -> None:
        if later := promote(finished):
            claimer = Claimer(LiveSweep(later), lambda _owners: set())
            say(f"the next stage is {claimer.live.version.sweep.name}")
            if end := claimer.finish():
                self._start_next_stage(claimer.live)
                later.mark(claimer.live.version.number, end)
            else:
                self.allocation.call_up(
                    later, claimer.live.version, sized(Need(claimer.demand()), claimer.live)
                )

    def _hand_on(self, version: Version) -> bool:
        need = self._need()
        # A job that had no time even to claim is left to the pool, which bounds such jobs.
        can_go_on = self._has_claimed and version.fits_jobs_of(self.queued_for) and not self._bad_nodes
        if need.demand and can_go_on and self._is_out_of_time() and not self._is_preempted:
            say("out of time; the work goes on in another job")
            self.allocation.clear_own_cache()
            if self.allocation.requeue(need):
                return True
        if self._found_nothing:
            need = replace(need, demand=0, bad_nodes=())
        if self._awaits_controller and need.demand and self._may_claim():
            return False  # it has just come back
        if self.allocation.tend(version, need, leaving=True) or self._is_warned():
            return True
        say("Slurm does not answer, so nothing is sure to come after this job; waiting")
        time.sleep(min(self.allocation.profile.poll_seconds, 30))
        return False
