"""Settles an entry's search: its method, its budget and its starting points."""

from dataclasses import replace

from tuner.metrics.goal import goal_by_name, goal_of
from tuner.space.conditions import MOST, condition
from tuner.space.entries.dimensions import Dimensions
from tuner.space.entries.entry import Entry, Given
from tuner.space.entries.points import baseline, starting_point
from tuner.space.entries.sections import read_section
from tuner.space.entries.values import Reader, one_of_each
from tuner.space.sweep import METHODS, Confirm, Scale, SearchSpec, Then, TradeOff

DEFAULT_TRIALS = 30
_ADD_GOAL = 'add "goal": "min" or "max" beside it'


def read_search(entry: Entry, dimensions: Dimensions, reader: Reader) -> SearchSpec:
    """The entry's `search` section. For a grid, this also turns stepped ranges into lists."""
    given = read_section(entry, "search")
    values = {key: item.value for key, item in given.items()}
    values["scales"] = scales = dimensions.scales
    values["over"] = dimensions.over
    if scales:
        _check_beside_scales(given, scales)
    method = values.setdefault("method", "auto" if dimensions.has_ranges or scales else "grid")
    if scales and all(scale.trials for scale in scales) and "gpu_hours" not in values:
        values.setdefault("trials", sum(scale.trials or 0 for scale in scales))
    if METHODS[method].is_exhaustive:
        dimensions.list_the_ranges()
    if (scales or not METHODS[method].is_exhaustive) and not values.keys() & {"trials", "gpu_hours"}:
        values["trials"] = DEFAULT_TRIALS
        reader.notes.append(
            f"{entry.location}: no budget is given, so the search ends after at most {DEFAULT_TRIALS} "
            "trials; set search.trials or search.gpu_hours"
        )
    if METHODS[method].has_own_stopper and "stopping" in values:
        reader.notes.append(
            f"{given['stopping'].location}: not used, because the {method} method makes its own stopping "
            f"decisions; for {values.pop('stopping')}, set search.method to random or tpe"
        )
    if "metric" in values:
        values["goal"] = _goal(given["metric"], given.get("goal"))
    if "start" in values:
        location = given["start"].location
        values["start"] = [
            starting_point(point, location[index], dimensions, reader)
            for index, point in enumerate(values["start"])
        ]
    if "baseline" in values:
        values["baseline"] = baseline(values["baseline"], given["baseline"].location, dimensions, reader)
        values.setdefault("confirm", Confirm(top=1))  # one run of each could not tell a gain from luck
    if "from" in values:
        values["from_"] = values.pop("from")
    for key in given.keys() & {"where", "require"}:
        _check_conditions(given[key])
    if values.get("trade_off"):
        values["trade_off"] = _trade_off(given["trade_off"], entry, values.get("metric", SearchSpec.metric))
    if values.get("then"):
        values["then"] = _then(given["then"], values.get("gpu_hours"), reader)
    return SearchSpec(**values)


def _check_beside_scales(given: dict[str, Given], scales: list[Scale]) -> None:
    if "then" in given and given["then"].value:
        raise given["then"].location.error("cannot go with search.scales; make it their last scale")
    if "trials" in given and given["trials"].value < len(scales):
        raise given["trials"].location.error(f"counts the trials of all {len(scales)} scales; give more")
    if "baseline" in given and (both := given["baseline"].value.keys() & scales[0].set.keys()):
        raise (
            given["baseline"]
            .location[both.pop()]
            .error("is set by search.scales, and the baseline is trained at the last of them; remove it")
        )


def _goal(metric: Given, goal: Given | None) -> str:
    if goal is None:
        with metric.location.blamed():
            return goal_of(metric.value, _ADD_GOAL)
    if goal.layer < metric.layer and goal_by_name(metric.value) not in (None, goal.value):
        raise metric.location.error(
            f"inherits the goal {goal.value}, which its name contradicts; {_ADD_GOAL}"
        )
    return goal.value


def _check_conditions(given: Given) -> None:
    if len(given.value) > MOST:
        raise given.location.error(f"has {len(given.value):,} conditions, and {MOST} is the most")
    for index, text in enumerate(given.value):
        with given.location[index].blamed():
            condition(text)


def _trade_off(given: Given, entry: Entry, metric: str) -> TradeOff:
    if given.value.metric in ("", metric):
        raise given.location.error('name a second number, as in {"metric": "parameters", "goal": "min"}')
    if "goal" in entry.sections["search"]["trade_off"].value:
        return given.value
    with given.location.blamed():
        return replace(given.value, goal=goal_of(given.value.metric, _ADD_GOAL))


def _then(given: Given, budget: float | None, reader: Reader) -> Then:
    then, location = given.value, given.location
    if not then.set:
        raise location.error('say what the second stage changes, as in {"top": 3, "set": {"epoch": 90}}')
    if then.gpu_hours and then.gpu_hours >= (budget or 0):
        raise location["gpu_hours"].error("is kept out of search.gpu_hours, so give that a larger number")
    return replace(then, set=one_of_each(then.set, location["set"], reader))
