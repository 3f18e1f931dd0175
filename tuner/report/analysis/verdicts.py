"""What is said of a winner beside its rank: its gain over the baseline, its ranges' edges, its stage."""

import itertools
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from tuner.common.state import SweepState
from tuner.common.wording import count, listing, value_format
from tuner.report.load.results import Result, describe
from tuner.report.standings.group import Group
from tuner.search.domain import CaseSpan, Domain, Span, is_number
from tuner.search.objective import LEVEL, configuration
from tuner.search.requirements import shortfall
from tuner.search.suggest import validity
from tuner.space.conditions import condition
from tuner.space.spelling import round_sampled, spell
from tuner.space.stages import carried_over, later_names, number_of

EDGE = 0.05  # of a range
_FAR = 0.1  # from the best value, as a share of it


def verdicts(group: Group) -> list[str]:
    found = [
        about(group) for about in (about_spike, about_requirements, about_baseline, about_stage, about_ending)
    ]
    return [*filter(None, found), *(edge.sentence for edge in edges(group))]


def about_spike(group: Group) -> str:
    """A warning for a winner that is judged by its best point and ended far from it, or else nothing."""
    if not group.ranked or group.objective.judge != "best":
        return ""
    result = group.ranked[0].as_result()
    best, last = group.objective.point(result.curve)[1], result.curve[-1][1]
    if abs(best - last) <= _FAR * abs(best):
        return ""
    written = value_format([best, last])
    return (
        f"#1 ended at {written(last)}, far from its best of {written(best)} {result.value_place}. "
        "If that was luck, --judge tail ranks by the mean of the last third."
    )


def about_ending(group: Group) -> str:
    """Why a sweep that has finished did less than was asked."""
    ends = (each.sweep.end for each in group.results)
    details = dict.fromkeys(
        end.detail for end in ends if end and end.state == SweepState.FINISHED and end.detail
    )
    return " ".join(f"{detail[0].upper()}{detail[1:]}." for detail in details)


def about_baseline(group: Group) -> str:
    baseline, gained = group.baseline, group.gain
    if baseline is None or gained is None:
        state = next((each.record.state for each in group.results if each.is_baseline), None)
        return f"The baseline is {state}, so there is no gain to give." if state and group.ranked else ""
    if group.ranked[0] is baseline:
        return "#1 is the baseline: nothing that was tried has beaten it."
    written = value_format(each.value for each in group.ranked)

    def signed(value: float) -> str:
        return f"{'+' if value >= 0 else '-'}{written(abs(value))}"

    score = written(baseline.value if gained.low is None else baseline.score)
    text = f"Against the baseline's {score}{f' (#{baseline.rank})' * bool(baseline.rank)}: "
    text += f"{group.metric} {signed(gained.mean)}"
    if gained.low is None or gained.high is None:
        runs = "the runs that chose #1" if baseline.merged_over else "one run each"
        return f"{text}, on {runs}, which flatters the best of many."
    text += f" ({LEVEL:.0%} interval {signed(gained.low)} to {signed(gained.high)}, on fresh seeds)"
    if gained.low <= 0 <= gained.high:
        return f"{text}. That may be seed noise."
    return f"{text}." if gained.mean * group.objective.sign > 0 else f"{text}. The baseline is better."


def about_requirements(group: Group) -> str:
    broken = [each for each in group.apart if each.is_complete and each.unmet]
    if not broken:
        return ""
    if group.ranked:
        text = f"{count(len(broken), 'completed trial')} did not meet search.require, and cannot win."
        by_repeat = sum(not each.own_unmet for each in broken)
        return text + f" Of those, {by_repeat} broke it only when repeated." * bool(by_repeat)
    measured = [each for each in group.results if each.curve and each.own_unmet]
    nearest = min(
        measured, key=lambda each: (shortfall(each.sweep.sweep.search, each.numbers), each.sort_key)
    )
    names = dict.fromkeys(name for text in nearest.unmet for name in condition(text).names)
    if missing := [name for name in names if not any(name in each.numbers for each in measured)]:
        reported = listing(nearest.record.keys)
        return f"There is no winner: search.require needs {listing(missing)}, and trials reported {reported}."
    numbers = " and ".join(
        f"{name} {nearest.numbers[name]:.6g}" for name in names if is_number(nearest.numbers.get(name))
    )
    values = describe(nearest, group.keys)
    return (
        f"There is no winner: no completed trial meets {' and '.join(nearest.unmet)}. "
        f"The nearest is {nearest.record.short_id}"
        f"{f' ({values})' * bool(values)}{f', with {numbers}' * bool(numbers)}."
    )


def about_stage(group: Group) -> str:
    """How well the earlier stage foretold this one."""
    sweep = group.results[0].sweep.sweep
    if later_names(sweep) and group.ranked:
        if scales := sweep.search.scales:
            which = f"{number_of(sweep) + 1} of {len(scales)}"
            return f"These are results of scale {which}. The winner comes from the last."
        return "These are results of the first stage. The winner comes from the second."
    if not (sweep.stage and group.ranked[1:]):
        return ""
    identity = group.results[0].program.identity
    before: dict[object, int] = {}
    for place, each in enumerate(sweep.stage.promoted, 1):
        point = carried_over(sweep, sweep.fixed | each.params, sweep.stage.set)
        before.setdefault(configuration(identity(point or {})), place)
    places = [
        before[key] for each in group.ranked if (key := configuration(each.result.record.params)) in before
    ]
    pairs = list(itertools.combinations(places, 2))
    if not pairs:
        return ""
    kept = sum(one < other for one, other in pairs)
    text = f"In {sweep.stage.after}, their order was {', '.join(map(str, places))}, "
    text += f"so it foretold the order of {kept} of {count(len(pairs), 'pair')}."
    return text + (
        " The cheap stage is a poor guide, so promoting more may pay." if 2 * kept < len(pairs) else ""
    )


@dataclass(frozen=True)
class Edge:
    key: str
    end: str  # low or high
    wider: float
    is_in_case: bool

    @property
    def sentence(self) -> str:
        setting = shlex.quote(f"{self.key}.{self.end}={spell(self.wider)}")
        fix = (
            f"make {self.end} {spell(self.wider)} in its case"
            if self.is_in_case
            else f"submit with --set {setting}"
        )
        return f"#1 lies at the {self.end} end of the range of {self.key}, so better may lie beyond; {fix}."


def edges(group: Group) -> Iterator[Edge]:
    """The ends of ranges that the winner lies near, where the key could go further."""
    # At a small scale, the best may lie on an edge that the last one does not come near.
    if not group.ranked[1:] or group.results[0].folder.is_standalone or group.is_superseded_in([]):
        return
    result = group.ranked[0].result
    sweep, params = result.sweep.sweep, result.record.params
    for axis in Domain(sweep).axes:
        span = axis if isinstance(axis, Span) else None
        if isinstance(axis, CaseSpan) and (case := axis.cases.index_of(params)) is not None:
            span = axis.span_in(case)
        if span and span.key != "seed" and is_number(params.get(span.key)):
            yield from filter(None, [_edge(span, params[span.key], result, is_in_case=span is not axis)])


def _edge(span: Span, value: float, result: Result, *, is_in_case: bool) -> Edge | None:
    low, high, is_log = span.bounds.low, span.bounds.high, span.bounds.log
    if not low <= value <= high:
        return None
    position = span.locate({span.key: value}) or 0
    is_low, is_high = value == low or position < EDGE, value == high or position > 1 - EDGE
    if not (is_low or is_high):
        return None
    end, sign = (low, -1) if is_low else (high, 1)
    for share in (0.5, 0.1, 0.02):
        wider = end * (high / low) ** (sign * share) if is_log else end + sign * share * (high - low)
        stride = span.bounds.stride
        wider = (
            end + sign * stride * max(1, round(abs(wider - end) / stride)) if stride else round_sampled(wider)
        )
        wider = round(wider) if span.bounds.integer else float(f"{wider:.12g}")
        if validity(result.sweep.sweep, span.key)(wider):
            return Edge(span.key, "low" if is_low else "high", wider, is_in_case)
    return None
