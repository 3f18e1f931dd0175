"""`search.require` and `search.trade_off`: what the numbers beside the metric say of a trial."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from tuner.common.state import State
from tuner.metrics.goal import goal_by_name
from tuner.search.domain import is_number
from tuner.search.history import TrialView
from tuner.space.conditions import condition, margins
from tuner.space.sweep import SearchSpec, TradeOff

_OF_COST = re.compile(r"parameters|latency|seconds|throughput|cost", re.IGNORECASE)


def unmet(search: SearchSpec, facts: Mapping[str, Any]) -> list[str]:
    """The requirements that are broken, or whose numbers were never reported."""
    found = zip(search.require, margins(search.require, facts), strict=True)
    return [text for text, margin in found if margin is None or margin < 0]


def shortfall(search: SearchSpec, facts: Mapping[str, Any]) -> float:
    """How far these numbers are from meeting all the requirements."""
    return sum(math.inf if margin is None else max(0, -margin) for margin in margins(search.require, facts))


@cache
def improves_with_training(text: str) -> bool:
    """Whether a condition is on a number such as an accuracy, of which an early report says little."""
    words = (
        word
        for name in condition(text).names
        if not _OF_COST.search(name)
        for word in re.split(r"[_/]", name)
    )
    return any(map(goal_by_name, words))


def may_be_a_speed(name: str) -> bool:
    """False only for a number that surely does not depend on the GPU, such as a size or an accuracy."""
    return name != "parameters" and (
        _OF_COST.search(name) is not None or name == "gpu_hours" or not goal_by_name(name)
    )


def ruled_out(search: SearchSpec, trials: Sequence[TrialView]) -> set[str]:
    """The ids of those that cannot win.

    A first epoch is often slow, so an unfinished trial is out only if another met the condition as early.
    """
    if not search.require:
        return set()
    found = {trial.id for trial in trials if trial.state == State.COMPLETED and unmet(search, trial.facts)}
    for text in search.require:
        if not improves_with_training(text):
            known = [(t, margin) for t in trials if t.curve and (margin := margins([text], t.facts)[0])]
            earliest = min((trial.epochs for trial, margin in known if margin > 0), default=math.inf)
            found |= {trial.id for trial, margin in known if margin < 0 and trial.epochs >= earliest}
    return found


def second_score(trade_off: TradeOff, facts: Mapping[str, Any]) -> float:
    """The trade-off's second number, signed so that higher is better."""
    value = facts.get(trade_off.metric)
    if not (value is not None and is_number(value) and math.isfinite(value)):
        return -math.inf
    return value if trade_off.goal == "max" else -value
