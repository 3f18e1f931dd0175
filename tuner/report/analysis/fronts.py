"""The trials that no other beats in both the metric and a second number."""

from dataclasses import dataclass

from tuner.common.errors import UserError, did_you_mean
from tuner.metrics.goal import goal_of
from tuner.report.load.results import Result, parameter_count, reported_keys
from tuner.report.standings.group import Group
from tuner.report.standings.standing import Standing
from tuner.search import pareto
from tuner.search.domain import is_number
from tuner.space.sweep import TradeOff

_COSTS = ("gpu_hours", "seconds", "epochs")  # of the whole trial, unless it reports such a number itself


@dataclass(frozen=True)
class Front:
    second: TradeOff
    values: dict[Standing, float]  # the second number of each ranked trial that has it
    members: list[Standing]  # the best by the metric first


def trade_off_of(group: Group) -> TradeOff | None:
    return group.results[0].sweep.sweep.search.trade_off


def named(text: str, group: Group) -> TradeOff:
    """The trade-off that the user wrote as `KEY`, `KEY:min` or `KEY:max`."""
    key, _, goal = text.rpartition(":")
    if goal in ("min", "max") and key:
        return TradeOff(key, goal)
    own = trade_off_of(group)
    if own and own.metric == text:
        return own
    if text not in (*reported_keys(group.results), *group.keys, *_COSTS, "parameters"):
        return TradeOff(text, "min")  # no trial has it, which `check_known` says
    return TradeOff(text, "min" if text in _COSTS else goal_of(text, f"write {text}:min or {text}:max"))


def front_of(group: Group, second: TradeOff) -> Front:
    sound = (each for each in group.ranked if not (each.merged_over and each.broken_seeds))
    numbers = ((each, _number(each.result, second.metric)) for each in sound)
    values = {each: value for each, value in numbers if value is not None}
    sign = 1 if second.goal == "max" else -1
    pairs = {each: (group.objective.sign * each.score, sign * value) for each, value in values.items()}
    return Front(second, values, pareto.front(pairs))


def check_known(front: Front, group: Group) -> None:
    if group.ranked and not front.values:
        known = [*reported_keys(group.results), *group.keys, *_COSTS]
        fix = did_you_mean(front.second.metric, known) or f"; choose from {', '.join(dict.fromkeys(known))}"
        raise UserError(f"--pareto: no trial of {group.name} has a number `{front.second.metric}`{fix}")


def _number(result: Result, key: str) -> float | None:
    value = result.number(key)
    if value is None and key == "parameters":
        return parameter_count(result)
    if value is None and key in _COSTS:
        return getattr(result.record, key)
    return value if is_number(value) else None
