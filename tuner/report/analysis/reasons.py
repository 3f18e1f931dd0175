"""Why the search started, paused or stopped each trial, as far as the folder shows it."""

from collections.abc import Sequence

from tuner.common.state import Outcome, Reason, State
from tuner.common.wording import value_format
from tuner.report.load.results import Result
from tuner.search.objective import Objective
from tuner.store.records import TrialRecord

HELD = (State.PAUSED, State.STOPPED)


def why(result: Result) -> str:
    """One sentence."""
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
    if (key := f"places in {record.sweep}") not in folder.derived:
        trials = [each for each in folder.snapshot.trials if each.sweep == record.sweep]
        folder.derived[key] = _places(trials, Objective.of(result.sweep.sweep.search))
    ending = "; it may yet go on." if record.state == State.PAUSED else "."
    return _decision(record) + folder.derived[key].get(record.id, "") + ending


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
    if sweep.stage:
        return f"It was among the best of {sweep.stage.after}."
    return (
        "It is a point of the grid."
        if sweep.search.is_exhaustive
        else f"The {sweep.search.method} search chose it."
    )


def _places(trials: Sequence[TrialRecord], objective: Objective) -> dict[str, str]:
    """By the sweep's own metric, whatever is being shown."""
    import numpy as np

    rivals = [each for each in trials if each.curve and not each.confirms]
    held = [each for each in rivals if each.state in HELD]
    places = np.unique([each.curve[-1][0] for each in held])
    scores = np.full((len(rivals), len(places)), np.nan)
    for row, rival in zip(scores, rivals, strict=True):
        epochs, values = np.transpose(rival.curve)
        reached = places <= epochs[-1]
        row[reached] = objective.sign * values[np.searchsorted(epochs, places[reached])]
    written = value_format(each.curve[-1][1] for each in rivals)
    found = {}
    for trial in held:
        epoch, value = trial.curve[-1]
        there = scores[:, np.searchsorted(places, epoch)]
        place, among = 1 + (there > objective.sign * value).sum(), (~np.isnan(there)).sum()
        found[trial.id] = (
            f": number {place:,} of the {among:,} that reached epoch {epoch:.8g}, "
            f"with {objective.metric} {written(value)}"
        )
    return found


def _decision(record: TrialRecord) -> str:
    if record.reason == Reason.BUDGET:
        return "Out of gpu_hours"
    if record.outcome == Outcome.STOPPED:
        return "Stopped by the search"
    if record.outcome != Outcome.PAUSED:
        return f"The sweep ended before it could {'go on' if record.attempts else 'start'}"
    return "Paused for other trials" if record.state == State.PAUSED else "Paused, and never continued"
