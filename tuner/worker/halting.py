"""When a sweep should stop spending its allocation on trials that cannot work."""

import re
from collections.abc import Sequence

from tuner.metrics import missing_metric
from tuner.state import MEMORY_CAUSES, Cause, State, SweepState
from tuner.store.ledger import Ledger
from tuner.store.records import SweepEnd, TrialRecord

FIRST_ALIKE = 3
FIRST_BY_VALUES = 5  # other values may well need less memory, and a search's first draws are often wild
IN_A_ROW = 5
NOT_THE_VALUES_FAULT = (Cause.DATA, Cause.CONTAINER, Cause.NODE, Cause.DISK)


def reason_to_halt(ledger: Ledger) -> SweepEnd | None:
    """Derived afresh each time, so a running trial that gets further lifts it."""
    settled = ledger.settled
    is_unread = any(trial.cause == Cause.NO_METRIC for trial in settled[:FIRST_ALIKE])
    if is_unread and not ledger.has_worked() and not any(trial.curve for trial in ledger.open.values()):
        return SweepEnd(SweepState.HALTED, "program.metrics read nothing from a trial that ran to its end")
    if len(settled) < FIRST_ALIKE:
        return None
    recent = settled[-IN_A_ROW:]
    if len(recent) == IN_A_ROW and recent[0].cause in NOT_THE_VALUES_FAULT and _failed_alike(recent):
        return SweepEnd(SweepState.HALTED, f"{IN_A_ROW} trials in a row failed alike ({recent[0].cause})")
    if ledger.has_worked():
        return None

    sweep = ledger.version.sweep
    under_way = [trial for trial in ledger.open.values() if trial.version == ledger.version.number]
    if _failed_alike(settled):
        cause = settled[0].cause
        may_be_a_wild_draw = cause == Cause.PROGRAM and not sweep.search.is_exhaustive
        enough = FIRST_BY_VALUES if cause in MEMORY_CAUSES or may_be_a_wild_draw else FIRST_ALIKE
        furthest = max(trial.epochs for trial in settled)
        if len(settled) >= enough and all(trial.epochs <= furthest for trial in under_way):
            return SweepEnd(SweepState.HALTED, f"the first {len(settled)} trials failed alike ({cause})")
    should_report = ledger.version.program.reports_metric(settled[0].params)
    if should_report and all(map(_was_silent, settled)) and not any(trial.curve for trial in under_way):
        why = missing_metric(sweep.search.metric, settled[0].keys)
        return SweepEnd(SweepState.HALTED, why, lacks_metric=True)
    return None


def _was_silent(trial: TrialRecord) -> bool:
    return trial.state == State.COMPLETED and not trial.curve


def _failed_alike(trials: Sequence[TrialRecord]) -> bool:
    first = _signature(trials[0])
    return all(trial.state == State.FAILED and _signature(trial) == first for trial in trials)


def _signature(trial: TrialRecord) -> tuple[Cause | None, str]:
    """A program's failures are alike when they end in the same words."""
    last_line = (trial.detail.splitlines() or [""])[-1] if trial.cause == Cause.PROGRAM else ""
    return trial.cause, re.sub(r"\S*[\d/]\S*", "", last_line)
