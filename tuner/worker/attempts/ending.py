"""Decides how an attempt ended, and records that."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.common.files import size_of
from tuner.common.state import Cause, Outcome, Reason
from tuner.programs.pausing.continuation import Finding
from tuner.space.program import MetricsSpec
from tuner.store.records import Ending
from tuner.store.trials.causes import MAY_BE_THE_SAVE, REASON_WORDS, may_retry, stalled
from tuner.store.trials.named_checkpoints import named_in
from tuner.worker.attempts.diagnosis import Diagnosis, Traceback
from tuner.worker.attempts.running import SO_FAR, RunningAttempt

FLUSH_SECONDS = 1.0  # by which a crashed program's last reports may follow its traceback
_DISTRIBUTED = re.compile(r"(?i)nccl|process.?group|DistributedDataParallel|\bDDP\b|rank\b|cuda\.set_device")
LONE_RANK = (
    'tune sets RANK, as torchrun does. If the program works by hand, add "resources": {"launch": "per_node"}'
)
HIDDEN_CRASH = (
    "the program's output ends in a traceback, but its exit status was 0; a shell script that pipes it, as "
    "into tee, needs set -o pipefail"
)


def finish(
    run: RunningAttempt,
    failure: Diagnosis | None,
    *,
    exited: bool = False,
    printed: Sequence[str] = (),
    traceback: Traceback | None = None,
) -> Ending:
    """Decide and record how an attempt ended.

    `exited` means by itself and with status 0, and `printed` are the program's last lines.
    """
    usage, trial = run.usage, run.claim.trial
    with suppress(OSError):
        run.reader.read(is_final=True, has_exited=exited)
        run.look(closely=True)
    if usage.note.startswith(SO_FAR):
        usage.note = ""
    if traceback and (crash := _hidden_crash(run, traceback)):
        failure, exited = crash, False
    ending = _ending(run, failure, exited)
    if not run.attempt.is_superseded():  # or else the saves are a successor's by now
        with suppress(OSError):
            ending = _with_saves_settled(run, ending, exited)
    if ending.outcome == Outcome.COMPLETED and not run.claim.version.program.trainer:
        ending = _checked(run, printed)
    if ending.outcome == Outcome.COMPLETED or run.points:
        run.check_entry(lambda: printed, has_ended=True)
    if run.misfit:
        ending = Ending(Outcome.FAILED, Cause.ENTRY, detail=run.misfit)
    elif ending.cause and not run.points and _was_taken_for_a_rank(run, ending.detail):
        ending = replace(ending, detail=f"{ending.detail}\n{LONE_RANK}")
    if not run.claim.version.rehearsal:
        with suppress(OSError):
            run.files.received.unlink()
    if breach := run.breach():
        ending = Ending(Outcome.FAILED, Cause.ISOLATION, detail=breach)
    run.isolation.clear()
    ending = _unless_stalled(run, replace(ending, position=run.attempt.position(run.epochs)))
    damaged = trial.damage_before(run.attempt) + run.reader.reports.damaged
    run.note_numbers()
    run.note_timing(has_ended=True)
    with suppress(OSError):
        named = named_in(run.files, run.claim.version.program, run.claim.spec.params)
        usage.checkpoint_bytes = trial.checkpoint_bytes(named)
        whole = sum(map(size_of, [trial.folder, *trial.log_files()]))
        usage.other_bytes = max(0, whole - usage.checkpoint_bytes)
    run.attempt.end(ending, usage, run.points.summary(damaged))
    return ending


def _was_taken_for_a_rank(run: RunningAttempt, detail: str) -> bool:
    version = run.claim.version
    is_lone = version.request.nodes == version.request.tasks_per_node == 1 and not version.program.trainer
    return is_lone and version.sweep.resources.launch == "per_gpu" and _DISTRIBUTED.search(detail) is not None


def _hidden_crash(run: RunningAttempt, traceback: Traceback) -> Diagnosis | None:
    """A crash whose exit status a pipe or a catch-all has hidden. One after the last epoch does no harm."""
    has_gone_on = run.reader.last_report > traceback.time + FLUSH_SECONDS
    if run.claim.version.program.trainer or run.pauser.has_its_length or has_gone_on:
        return None
    if run.points.axis.end is None and not run.points.is_restarting:
        run.usage.note = HIDDEN_CRASH
        return None
    return replace(traceback.diagnosis, detail=f"{traceback.diagnosis.detail}\n{HIDDEN_CRASH}")


def _ending(run: RunningAttempt, failure: Diagnosis | None, exited: bool) -> Ending:
    reason = run.pauser.reason
    if run.pauser.must_restart:
        detail = "it counted from the start when it was continued, so it starts again without its saves"
        return Ending(Outcome.INTERRUPTED, reason=Reason.PAUSE, detail=detail)
    is_complete = failure is None and run.pauser.is_complete(exited=exited)
    if is_complete:
        run.points.complete()
    if failure and failure.diverged:
        return Ending(Outcome.DIVERGED, detail=failure.detail)
    has_ended = is_complete or (failure is not None and failure.cause == Cause.PROGRAM)
    if where := run.points.where_diverged(has_ended=has_ended):
        return Ending(Outcome.DIVERGED, detail=where)
    if is_complete:
        return Ending(Outcome.COMPLETED)
    if reason == Reason.PAUSE and run.is_probe:
        return Ending(Outcome.INTERRUPTED, reason=reason, detail="paused once, to see whether it continues")
    if reason == Reason.TIME_LIMIT and run.allocation and run.allocation.cut_to:
        reason = Reason.SHORT_JOB  # which is not the trial's fault, even if it got nowhere
    if reason and (failure is None or failure.cause != Cause.DISK):
        return Ending(reason.outcome, reason=reason, detail=REASON_WORDS.get(reason, ""))
    if (
        failure
        and failure.cause == Cause.HOST_MEMORY
        and (more := run.allocation and run.allocation.more_memory())
    ):
        return Ending(Outcome.FAILED, failure.cause, detail=failure.detail, retry=True, memory_needed=more)
    if failure and failure.cause:
        retry = may_retry(failure.cause, run.earlier)
        return Ending(Outcome.FAILED, failure.cause, detail=failure.detail, retry=retry, node=failure.node)
    if failure:
        return Ending(Outcome.INTERRUPTED, reason=failure.reason, detail=failure.detail)
    # It saw the stop file after all, just before that was taken back.
    return Ending(Outcome.INTERRUPTED, reason=Reason.PAUSE)


def _with_saves_settled(run: RunningAttempt, ending: Ending, exited: bool) -> Ending:
    if ending.cause in MAY_BE_THE_SAVE:
        return replace(ending, retry=run.pauser.note_failure())
    run.pauser.finish(exited=exited, is_complete=ending.outcome == Outcome.COMPLETED)
    if run.pauser.finding:
        run.record_finding(run.pauser.finding)
    return ending


def _checked(run: RunningAttempt, printed: Sequence[str]) -> Ending:
    """The ending of a program that ran to its end, which shows whether the entry describes it rightly."""
    points = run.points
    if not points:
        why = run.why_silent(printed)
        if run.claim.version.sweep.program.metrics != MetricsSpec():
            return Ending(Outcome.FAILED, Cause.NO_METRIC, detail=why)
        run.usage.note = why
    elif points.has_overrun:
        why = (
            f"a continued trial trained its whole length, {points.axis.end}, once more, and what it reported "
            "past that length is left out; have the program count on to its length when it continues"
        )
        run.record_finding(Finding(False, why))
        run.reader.cut_overrun()
    else:
        run.usage.note = points.remark() or run.usage.note
    return Ending(Outcome.COMPLETED)


def _unless_stalled(run: RunningAttempt, ending: Ending) -> Ending:
    """The ending, or a failure if the trial is interrupted again and again without getting further."""
    if ending.outcome != Outcome.INTERRUPTED:
        return ending
    this = replace(
        run.attempt.record(is_last=True),
        outcome=ending.outcome,
        reason=ending.reason,
        detail=ending.detail,
        position=ending.position,
    )
    why = stalled([*run.earlier, this])
    return Ending(Outcome.FAILED, Cause.NO_PROGRESS, detail=why, position=ending.position) if why else ending
