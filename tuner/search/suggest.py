"""The next round's space: without the parts that clearly lost, and reaching past an edge that won."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tuner.common.errors import UserError
from tuner.programs.kinds import program_of
from tuner.search.domain import Cases, CaseSpan, Domain, Options, Span, is_number
from tuner.search.history import TrialView
from tuner.search.objective import configuration
from tuner.search.study import Study
from tuner.space import grid
from tuner.space.spelling import round_sampled, spell
from tuner.space.stages import first_name, later_names, own_part
from tuner.space.sweep import Params, Range, Sweep

NEXT = "_next"
_RISK = 0.03  # that luck alone keeps a part of the space out of the top places
_EDGE = 0.1  # of a range
_PADDING = 0.05  # of a range, kept beyond its good trials
_LEAST_ROOM = 0.15  # of a range, on each side of the best: a search that homed in has tried little else
_LEAST_GOOD = 3

IsValid = Callable[[float], bool]


@dataclass(frozen=True)
class Suggestion:
    sweep: Sweep
    reasons: list[str]  # one for each thing that was searched


def suggest(sweep: Sweep, history: Sequence[TrialView]) -> Suggestion:
    if sweep.search.scales:
        if later_names(sweep):
            raise UserError(f"{sweep.name}: is not the last scale, whose best values `tune predict` gives")
        # The next round searches at the last scale alone.
        search = replace(own_part(sweep).search, scales=[])
        sweep = replace(sweep, name=first_name(sweep), search=search, stage=None)
    domain, study = Domain(sweep), Study(sweep, history)
    judged = [t for t in study.observed if t.has_result and not t.is_under_way]
    placed = [trial for trial in judged if domain.point_of(trial) is not None]
    ranked = _best_first(study, [trial for trial in placed if trial.id not in study.ruled_out])
    if not ranked or ranked[0].broke:
        raise UserError(f"{sweep.name}: no trial has a {sweep.search.metric} to go by yet; see `tune status`")

    best = ranked[0].params
    good = min(max(_LEAST_GOOD, len(ranked) // 5), sum(not trial.broke for trial in ranked))
    ranges, choices, cases, reasons = dict(sweep.ranges), dict(sweep.choices), sweep.cases, []
    for number, axis in enumerate(domain.axes):
        ranking = _Ranking([(domain.point_of(trial) or [])[number] for trial in ranked], good)
        if isinstance(axis, Span):
            if axis.key != "seed":
                ranges[axis.key], reason = _next_range(axis, ranking, validity(sweep, axis.key))
                reasons.append(f"{axis.key}: {reason}")
        elif isinstance(axis, CaseSpan):
            reasons.append(f"{axis.key}: kept, as its ranges lie within cases")
        elif isinstance(axis, Cases):
            cases = _surviving(axis, ranking)
            reasons.append(f"cases: {_dropped(axis.count - len(cases))}")
        elif (key := next(iter(axis.options[0]))) != "seed":
            choices[key], reason = _next_choices(key, axis, ranking, validity(sweep, key))
            reasons.append(f"{key}: {reason}")

    pairs = zip(sweep.cases, sweep.case_ranges, strict=False)
    case_ranges = [spans for case, spans in pairs if any(case is kept for kept in cases)]
    searched = [*ranges, *choices, *(key for case in (*cases, *case_ranges) for key in case)]
    is_inside = all(bounds.low <= best[key] <= bounds.high for key, bounds in ranges.items())
    start = [{key: best[key] for key in searched if key in best}] if is_inside and searched else []
    search = replace(sweep.search, start=[] if sweep.search.is_exhaustive else start)
    # An own program's trials carry their entry's name, so under a new one a grid would train them all again.
    name = sweep.name if not program_of(sweep).shares_names and search.is_exhaustive else sweep.name + NEXT
    following = replace(sweep, name=name, ranges=ranges, choices=choices, search=search)
    following = replace(following, cases=cases, case_ranges=case_ranges)
    return Suggestion(following, reasons)


def _best_first(study: Study, trials: Sequence[TrialView]) -> list[TrialView]:
    """The trials by merit, led by the configuration with the best mean over seeds, none of which broke."""
    ranked, alike = sorted(trials, key=study.merit, reverse=True), defaultdict(list)
    for trial in ranked:
        alike[configuration(trial.params)].append(trial)

    def merit(runs: list[TrialView]) -> tuple[bool, float, float]:
        furthest, _ = study.merit(runs[0])
        scores = [run.score(study.objective) for run in runs if study.merit(run)[0] == furthest]
        return not any(run.broke for run in runs), furthest, statistics.fmean(scores)

    winner = max(alike.values(), key=merit, default=[])[:1]
    for best in study.configurations.contenders[:1] if study.configurations else ():
        winner = [trial for trial in ranked if trial.id == best.first.id] or winner
    return winner + [trial for trial in ranked if trial not in winner]


@dataclass(frozen=True)
class _Ranking:
    positions: list[float]  # along one axis, from the best trial to the worst
    good: int  # so many at the head are never ruled out

    def clearly_lost(self, is_within: Callable[[float], bool]) -> bool:
        """Whether the best trial of a part ranks lower than chance would put it."""
        ranks = [rank for rank, position in enumerate(self.positions) if is_within(position)]
        if not ranks or ranks[0] < self.good:
            return False
        total = len(self.positions)
        return math.comb(total - ranks[0], len(ranks)) / math.comb(total, len(ranks)) < _RISK

    def last_lost(self, side: int) -> float | None:
        """How far in from the low end (-1) or the high end (1) everything clearly lost."""
        for limit in sorted({side * position for position in self.positions}):
            if self.clearly_lost(lambda position: side * position >= limit):  # noqa: B023
                return side * limit
        return None


def _next_range(axis: Span, ranking: _Ranking, is_valid: IsValid) -> tuple[Range, str]:
    bounds, best = axis.bounds, ranking.positions[0]
    ends, changes = [bounds.low, bounds.high], []
    for index, (side, word, end) in enumerate([(-1, "low", bounds.low), (1, "high", bounds.high)]):
        if side * (best - 0.5) >= 0.5 - _EDGE or axis.at(best)[axis.key] == end:
            ends[index] = _beyond(bounds, side, is_valid)
            change = "at its limit, though" if ends[index] == end else "widened, as"
            changes.append(f"{change} the best is at the {word} end")
        elif (lost := ranking.last_lost(side)) is not None:
            cut = best + side * max(side * (lost - best) + _PADDING, _LEAST_ROOM)
            ends[index] = axis.at(cut)[axis.key] if 0 < cut < 1 else end
            if ends[index] != end:
                changes.append(f"narrowed, as the {word} end did badly")
    if not changes or ends[0] >= ends[1]:
        return bounds, "kept; no part of it clearly lost"
    return replace(bounds, low=ends[0], high=ends[1]), "; ".join(changes)


def _beyond(bounds: Range, side: int, is_valid: IsValid) -> float:
    """A new end for a range: half its width further out, or as much of that as is allowed."""
    end = bounds.high if side > 0 else bounds.low
    for share in (0.5**power for power in range(1, 8)):
        move = side * share * (bounds.high - bounds.low)
        value = end * (bounds.high / bounds.low) ** (side * share) if bounds.log else end + move
        if bounds.stride:
            value = end + side * bounds.stride * math.ceil(abs(value - end) / bounds.stride)
            value = round(value) if bounds.integer else float(f"{value:.12g}")
        elif side * (round_sampled(value) - end) > 0:
            value = round_sampled(value)
        if is_valid(value) and (value > 0 or not bounds.log):
            return value
    return end


def _surviving(axis: Options, ranking: _Ranking) -> list[Params]:
    lost = [ranking.clearly_lost(lambda at: axis.index_at(at) == n) for n in range(axis.count)]  # noqa: B023
    return [option for option, is_lost in zip(axis.options, lost, strict=True) if not is_lost]


def _next_choices(key: str, axis: Options, ranking: _Ranking, is_valid: IsValid) -> tuple[list[Any], str]:
    if not axis.ordered:
        kept = [option[key] for option in _surviving(axis, ranking)]
        return kept, _dropped(axis.count - len(kept))
    values = [option[key] for option in axis.options]
    low, high = ranking.last_lost(-1), ranking.last_lost(1)
    first = 0 if low is None else axis.index_at(low) + 1
    kept = values[first:] if high is None else values[first : axis.index_at(high)]
    best = axis.index_at(ranking.positions[0])
    if best in (0, axis.count - 1):
        reason = "the best is at an end"
        neighbour = values[1 if best == 0 else -2]
        wanted = [_along(values, neighbour, values[best], share) for share in (2, 1.5, 1.25)]
        added = [value for value in wanted if is_valid(value) and value not in values][:1]
    else:
        reason = "around the best"
        wanted = [_along(values, values[best], values[best + side], 0.5) for side in (-1, 1)]
        added = [value for value in wanted if value not in values]
    changes = [_dropped(len(values) - len(kept))] if kept != values or not added else []
    changes += [f"added {' and '.join(map(spell, added))} ({reason})"] if added else []
    return sorted(kept + added), "; ".join(changes)


def _along(values: Sequence[float], start: float, end: float, share: float) -> float:
    """The value that share of the way from `start` to `end`; by ratio if the list spans a factor of two."""
    by_ratio = min(start, end) > 0 and values[-1] >= 2 * values[0]
    value = start * (end / start) ** share if by_ratio else start + share * (end - start)
    return round(value) if all(isinstance(item, int) for item in values) else round_sampled(value)


def _dropped(count: int) -> str:
    return f"dropped {count} that did badly" if count else "kept; none clearly lost"


def validity(sweep: Sweep, key: str) -> IsValid:
    """A test of whether a value is allowed for the key.

    The trainer's settings know their limits. An own program's are guessed from the values it was given.
    """
    bounds = grid.range_of(sweep, key)
    given = [bounds.low, bounds.high] if bounds else list(filter(is_number, sweep.choices[key]))
    # Such as a momentum or a dropout rate. Values that span powers of ten are more likely a learning rate.
    is_share = bool(given) and min(given) >= 0 and max(given) <= 1 and max(given) < 10 * (min(given) or 1)

    def is_valid(value: float) -> bool:
        if declared := program_of(sweep).keys.declared.get(key):
            with suppress(UserError):
                declared.parse(value)
                return True
            return False
        return (min(given) < 0 or value > 0) and not (is_share and value >= 1)

    return is_valid
