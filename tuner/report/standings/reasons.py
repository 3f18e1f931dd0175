"""Why the search started, paused or stopped each trial, as far as the folder shows it."""

from collections.abc import Sequence

from tuner.common.state import Outcome, Reason, State
from tuner.common.wording import value_format
from tuner.report.load.results import Result
from tuner.report.standings.equal_progress import HELD, places
from tuner.search.objective import Objective
from tuner.search.over import Over
from tuner.store.records import SweepRecord, TrialRecord


class Reasons:
    def __init__(self, results: Sequence[Result]) -> None:
        self._results = results
        self._places: dict[int, dict[str, str]] = {}  # by sweep, worked out when first needed

    def why(self, result: Result) -> str:
        """One sentence that says why the trial was started, or why it was paused or stopped."""
        record, sweep = result.record, result.sweep
        if result.folder.is_standalone:
            return "No search of tune's started it."
        if record.state not in HELD:
            return _why_started(result)
        if record.mark:
            return f"{record.mark}."
        if record.reason != Reason.BUDGET and record.numbers and result.may_be_stopped and result.unmet:
            return f"{_decision(record)}: so far it does not meet {result.unmet[0]}."
        if id(sweep) not in self._places:
            trials = [each.record for each in self._results if each.sweep is sweep]
            self._places[id(sweep)] = _places_in_words(trials, sweep)
        ending = "; it may yet go on." if record.state == State.PAUSED else "."
        return _decision(record) + self._places[id(sweep)].get(record.id, "") + ending


def _places_in_words(trials: Sequence[TrialRecord], record: SweepRecord) -> dict[str, str]:
    """How each paused or stopped trial stood among its rivals, by trial id.

    The search judged by the sweep's own metric, whatever is being shown.
    """
    objective, over = Objective.of(record.sweep.search), Over(record.sweep)
    rivals = [each for each in trials if each.curve and not each.confirms and over.is_first(each.params)]
    if not rivals:
        return {}
    written = value_format(each.curve[-1][1] for each in rivals)
    return {
        trial.id: f": number {place.number:,} of the {place.among:,} that reached "
        f"{record.sweep.program.progress.key} {trial.curve[-1][0]:.8g}, "
        f"with {objective.metric} {written(trial.curve[-1][1])}"
        for trial, place in zip(rivals, places([each.curve for each in rivals], objective.sign), strict=True)
        if trial.state in HELD
    }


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
