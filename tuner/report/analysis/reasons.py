"""Why each trial that was paused or stopped did not go on, as far as the folder shows it."""

from collections.abc import Sequence

import numpy as np

from tuner.report.load.results import Result
from tuner.search.objective import Objective
from tuner.state import Outcome, Reason, State
from tuner.wording import value_format


def reasons(trials: Sequence[Result]) -> dict[Result, str]:
    """For the trials of one sweep. The search goes by the sweep's own metric, whatever is being shown."""
    held = [each for each in trials if each.record.state in (State.PAUSED, State.STOPPED)]
    if not held or held[0].folder.is_standalone:
        return {}
    objective = Objective.of(held[0].sweep.sweep.search)
    rivals = [each.record.curve for each in trials if each.record.curve and not each.record.confirms]
    places = np.unique([each.record.curve[-1][0] for each in held if each.record.curve])
    scores = np.full((len(rivals), len(places)), np.nan)
    for row, curve in zip(scores, rivals, strict=True):
        epochs, values = np.transpose(curve)
        reached = places <= epochs[-1]
        row[reached] = objective.sign * values[np.searchsorted(epochs, places[reached])]
    written = value_format(curve[-1][1] for curve in rivals)
    found = {}
    for result in held:
        found[result] = _decision(result)
        if result.record.curve and not result.record.confirms:
            epoch, value = result.record.curve[-1]
            there = scores[:, np.searchsorted(places, epoch)]
            place, among = 1 + (there > objective.sign * value).sum(), (~np.isnan(there)).sum()
            found[result] += (
                f": number {place:,} of the {among:,} that reached epoch {epoch:.8g}, "
                f"with {objective.metric} {written(value)}"
            )
        found[result] += ". It may yet go on." if result.record.state == State.PAUSED else "."
    return found


def _decision(result: Result) -> str:
    record = result.record
    if record.reason == Reason.BUDGET:
        return "Out of gpu_hours"
    if record.outcome == Outcome.STOPPED:
        return "Stopped by the search"
    if record.outcome != Outcome.PAUSED:
        return f"The sweep ended before it could {'go on' if record.attempts else 'start'}"
    return "Paused for other trials" if record.state == State.PAUSED else "Paused, and never continued"
