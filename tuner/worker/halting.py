"""When a sweep should stop spending its allocation on trials that cannot work."""

import re
from collections.abc import Sequence
from itertools import takewhile

from tuner.common.state import MEMORY_CAUSES, Cause, State, SweepState
from tuner.metrics.records import missing_metric
from tuner.search.domain import hashable
from tuner.store.records import SweepEnd, TrialRecord
from tuner.store.sweeps.live import LiveSweep

FIRST_ALIKE = 3
FIRST_BY_VALUES = 5  # other values may well need less memory, and a search's first draws are often wild
# Failures in a row, at any point: where the values play no part, where they may, and where they seem to.
IN_A_ROW, IN_A_ROW_MAYBE_BY_VALUES, IN_A_ROW_BY_VALUES = 5, 12, 40
NOT_THE_VALUES_FAULT = (Cause.DATA, Cause.CONTAINER, Cause.NODE, Cause.DISK, Cause.SETUP)
_MISSING_SOFTWARE = re.compile(
    r"ImportError|ModuleNotFoundError|cannot open shared object|command not found|tune: cannot start"
)
_LOOKED_AT = 200  # of the trials that ended last


def reason_to_halt(live: LiveSweep) -> SweepEnd | None:
    """Why the sweep should halt, if it should.

    It is derived afresh, so a trial that gets further lifts it.
    """
    settled = live.settled
    if breached := [trial for trial in settled if trial.cause == Cause.ISOLATION]:
        return SweepEnd(SweepState.HALTED, f"a trial's files were not its own: {breached[0].detail}")
    if unfit := [trial for trial in (*settled, *live.open.values()) if trial.cause == Cause.ENTRY]:
        return SweepEnd(SweepState.HALTED, f"the entry does not fit the program: {unfit[0].detail}")
    is_unread = any(trial.cause == Cause.NO_METRIC for trial in settled[:FIRST_ALIKE])
    if is_unread and not live.has_worked() and not any(trial.curve for trial in live.open.values()):
        return SweepEnd(SweepState.HALTED, "program.metrics read nothing from a trial that ran to its end")
    under_way = [trial for trial in live.open.values() if trial.version == live.version.number]
    if why := _run_of_failures(live, under_way):
        return SweepEnd(SweepState.HALTED, why)
    if len(settled) < FIRST_ALIKE or live.has_worked():
        return None

    sweep = live.version.sweep
    if _failed_alike(settled):
        cause = settled[0].cause
        may_be_a_wild_draw = cause == Cause.PROGRAM and not sweep.search.is_exhaustive
        enough = FIRST_BY_VALUES if cause in MEMORY_CAUSES or may_be_a_wild_draw else FIRST_ALIKE
        furthest = max(trial.epochs for trial in settled)
        if len(settled) >= enough and all(trial.epochs <= furthest for trial in under_way):
            return SweepEnd(SweepState.HALTED, f"the first {len(settled)} trials failed alike ({cause})")
    trainer = live.version.program.trainer
    should_report = not trainer or trainer.reports_metric(settled[0].params)
    if should_report and all(map(_was_silent, settled)) and not any(trial.curve for trial in under_way):
        why = missing_metric(sweep.search.metric, settled[0].keys)
        return SweepEnd(SweepState.HALTED, why, lacks_metric=True)
    return None


def _run_of_failures(live: LiveSweep, under_way: Sequence[TrialRecord]) -> str | None:
    """The reason to halt if the trials that started last have all failed alike.

    They are taken in the order of their starts. By their ends, quick failures would seem to follow one
    another.
    """
    telling = [*live.settled[-_LOOKED_AT:], *(t for t in under_way if t.curve or t.cause == Cause.SETUP)]
    telling.sort(key=lambda trial: -trial.started)
    if not telling or not telling[0].cause:
        return None
    last = telling[0]
    run = list(takewhile(lambda trial: _signature(trial) == _signature(last), telling))
    if last.cause == Cause.SETUP and (run[1:] or last.state == State.FAILED):
        return f"two attempts in a row failed alike ({last.cause})"
    if last.cause in NOT_THE_VALUES_FAULT or _MISSING_SOFTWARE.search(_last_line(last)):
        enough = IN_A_ROW
    elif len(run) >= IN_A_ROW_MAYBE_BY_VALUES and _share_an_unproven_value(run, live):
        enough = IN_A_ROW_BY_VALUES
    else:
        enough = IN_A_ROW_MAYBE_BY_VALUES
    return f"{len(run)} trials in a row failed alike ({last.cause})" if len(run) >= enough else None


def _share_an_unproven_value(run: Sequence[TrialRecord], live: LiveSweep) -> bool:
    """Whether the failed trials share a value that no sound one had, such as too large a batch size."""
    failed = [{(key, hashable(value)) for key, value in trial.params.items()} for trial in run]
    shared = set.intersection(*failed)
    for trial in live.records.values():
        if trial.curve and trial.state != State.FAILED:
            shared = {(key, value) for key, value in shared if hashable(trial.params.get(key)) != value}
    return bool(shared)


def _was_silent(trial: TrialRecord) -> bool:
    return trial.state == State.COMPLETED and not trial.curve


def _failed_alike(trials: Sequence[TrialRecord]) -> bool:
    first = _signature(trials[0])
    return all(trial.state == State.FAILED and _signature(trial) == first for trial in trials)


def _signature(trial: TrialRecord) -> tuple[Cause | None, str]:
    """A key that is equal for failures that are alike. A program's are if they end in the same words."""
    return trial.cause, re.sub(r"\S*[\d/]\S*", "", _last_line(trial))


def _last_line(trial: TrialRecord) -> str:
    return (trial.detail.splitlines() or [""])[-1] if trial.cause == Cause.PROGRAM else ""
