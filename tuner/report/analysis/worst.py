"""The worst trials of a search that stops early. Those that it completed are its best, so they come last."""

import math

from tuner.common.state import State
from tuner.report.analysis.ranking import Group
from tuner.report.load.results import Result

_HELD = (State.STOPPED, State.PAUSED)  # that a trial was cancelled says nothing of its values


def worst_first(group: Group) -> list[Result] | None:
    """None where the ranking, turned round, tells it.

    The diverged go first. The others go by how far they came, and then by the value that they reached.
    """
    trials = [each for each in group.apart if each.may_be_stopped]
    diverged = sorted((each for each in trials if each.record.state == State.DIVERGED), key=_share)
    held = [each for each in trials if each.record.state in _HELD and each.curve]
    if not (diverged or held):
        return None
    held.sort(key=lambda each: (round(math.log(_share(each), 2)), -each.sort_key))
    return [*diverged, *held, *(each.result for each in reversed(group.ranked))]


def _share(result: Result) -> float:
    return max(result.record.epochs, 1e-9) / (result.planned_epochs or 1)
