"""Why the search started, paused or stopped each trial, as far as the folder shows it."""

from tuner.common.state import Outcome, Reason, State
from tuner.report.load.places import HELD
from tuner.report.load.results import Result
from tuner.store.records import TrialRecord


def why(result: Result) -> str:
    """One sentence that says why the trial was started, or why it was paused or stopped."""
    record, folder = result.record, result.folder
    if folder.is_standalone:
        return "No search of tune's started it."
    if record.state not in HELD:
        return _why_started(result)
    if record.mark:
        return f"{record.mark}."
    if (
        record.reason != Reason.BUDGET
        and record.numbers
        and result.may_be_stopped
        and (unmet := result.unmet)
    ):
        return f"{_decision(record)}: so far it does not meet {unmet[0]}."
    ending = "; it may yet go on." if record.state == State.PAUSED else "."
    return _decision(record) + result.places.in_words.get(record.id, "") + ending


def _why_started(result: Result) -> str:
    record, sweep = result.record, result.sweep.sweep
    if record.id in result.sweep.added:
        return "It was added with `tune add`."
    if record.why:
        return record.why
    if record.confirms:
        return "It repeats a finalist on a fresh seed."
    if result.is_baseline:
        return "It is search.baseline."
    if sweep.stage and sweep.stage.promoted:
        return f"It was among the best of {sweep.stage.after}."
    return (
        "It is a point of the grid."
        if sweep.search.is_exhaustive
        else f"The {sweep.search.method} search chose it."
    )


def _decision(record: TrialRecord) -> str:
    if record.reason == Reason.BUDGET:
        return "Out of gpu_hours"
    if record.outcome == Outcome.STOPPED:
        return "Stopped by the search"
    if record.outcome != Outcome.PAUSED:
        return f"The sweep ended before it could {'go on' if record.attempts else 'start'}"
    return "Paused for other trials" if record.state == State.PAUSED else "Paused, and never continued"
