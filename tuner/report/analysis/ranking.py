"""Completed trials in order of merit, group by group, and how sure that order is."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tuner.common.state import State
from tuner.report.analysis.reasons import why
from tuner.report.load.filters import known_key
from tuner.report.load.results import Result, text_of, varying
from tuner.search.objective import Estimate, Objective, configuration, estimate, tied_with_best
from tuner.space import grid
from tuner.space.stages import later_names, number_of
from tuner.store.sweeps.history import view_of

# Of the trials that are not ranked, the order in which they are listed.
_UNFINISHED = (State.RUNNING, State.PAUSED, State.STOPPED)
_APART = (*_UNFINISHED, State.COMPLETED, State.CANCELLED, State.DIVERGED, State.FAILED, State.PENDING)
_PERCENTAGE = re.compile(r"(^|[\W_])(top_?\d+|acc\d*|accuracy)$", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Standing:
    """A ranked trial, or with merged seeds all the completed runs of one configuration."""

    result: Result
    value: float
    seeds: Sequence[float] = ()  # the values that the mean is of
    is_fresh: bool = False  # whether those are fresh seeds, which played no part in choosing it
    diverged_seeds: int = 0
    failed_seeds: int = 0
    broken_seeds: int = 0  # those that diverged, or failed in a way that their values may have caused
    open_seeds: int = 0  # repeats that have not ended, or were called off
    overtaken_by: "Standing | None" = None  # the best of those below it that did better than its repeats
    estimate: Estimate | None = None
    half_width: float | None = None  # of the interval, before it was kept within 0 to 100
    tied: bool | None = None  # with the winner; None where the seeds are too few to tell
    rank: int = 0

    @property
    def score(self) -> float:
        """The best guess of what training it again would give."""
        return self.estimate.mean if self.estimate else self.value

    @property
    def was_repeated(self) -> bool:
        return self.is_fresh or bool(self.result.repeats)

    @property
    def is_confirmed(self) -> bool:
        """Its repeats all completed, and bore its rank out."""
        doubts = self.diverged_seeds or self.failed_seeds or self.open_seeds or self.overtaken_by
        return self.is_fresh and len(self.seeds) > 1 and not doubts

    def to_json(self) -> dict[str, Any]:
        known = self.estimate
        return {
            "rank": self.rank,
            **trial_json(self.result),
            "value": self.value,
            "mean": known and known.mean,
            "low": known and known.low,
            "high": known and known.high,
            "seeds": known and known.seeds,
            "diverged_seeds": self.diverged_seeds,
            "failed_seeds": self.failed_seeds,
            "confirmed": self.is_confirmed,
            "tied": self.tied,
            "baseline": self.result.is_baseline,
        }


@dataclass
class Group:
    name: str
    results: list[Result]  # every trial of it, confirmations included; they share an objective
    merge_seeds: bool = False
    is_union: bool = False  # of several groups
    ranked: list[Standing] = field(init=False)

    def __post_init__(self) -> None:
        self.objective = self.results[0].objective
        self.metric, self.goal = self.objective.metric, self.objective.goal
        trials = [result for result in self.results if not result.record.confirms]
        alike = _by_configuration(trials) if self.merge_seeds else [[trial] for trial in trials]
        standings = [_standing(runs, self.merge_seeds) for runs in alike]
        self.ranked = _in_order([each for each in standings if each], self.objective)

    @cached_property
    def keys(self) -> list[str]:
        """What tells its trials apart: the hyperparameters that vary, and the folder if they are several."""
        keys = [key for key in varying(self.results) if not (self.merge_seeds and key == "seed")]
        if self.stage and not keys[1:] and set(keys) <= {"seed"}:  # one configuration, which is the answer
            sweep = self.results[0].sweep.sweep
            keys = list(
                dict.fromkeys([*(key for case in sweep.cases for key in case), *grid.varying(sweep), *keys])
            )
        if len({id(result.folder) for result in self.results}) > 1:
            keys = ["out", *(key for key in keys if key != "out")]
        if "model" not in keys and len({result.record.run for result in self.results}) > 1:
            keys = ["run", *(key for key in keys if key != "run")]
        return keys

    @cached_property
    def apart(self) -> list[Result]:
        """The trials that cannot be ranked, by state and then by what they reached."""
        others = [
            each for each in self.results if (not each.is_complete or each.unmet) and not each.record.confirms
        ]
        return sorted(others, key=lambda each: (_APART.index(each.record.state), each.sort_key))

    @property
    def stage(self) -> str:
        return self.results[0].stage

    def is_superseded_in(self, groups: Sequence["Group"]) -> bool:
        """Whether the winner is a later stage's: one that has a result, or the last scale in any case."""
        sweep, names = self.results[0].sweep.sweep, {result.record.sweep for result in self.results}
        if sweep.search.scales:
            return bool(later_names(sweep))
        later = (each for each in groups if each.stage and any(result.is_complete for result in each.results))
        stages = (each.results[0].sweep.sweep.stage for each in later if each.stage != self.stage)
        return any(stage and stage.after in names and not self.stage for stage in stages)

    def standing(self, result: Result) -> Standing | None:
        return next((each for each in self.ranked if each.result is result), None)

    def in_order(self, top: int | None = None) -> list[Result]:
        """Every trial: the ranked, those shown apart, and then the confirmations. Or only the `top`."""
        if top:
            return [each.result for each in self.ranked[:top]]
        return list(dict.fromkeys([*(each.result for each in self.ranked), *self.apart, *self.results]))


def trial_json(result: Result) -> dict[str, Any]:
    record = result.record
    return {
        "id": record.short_id,
        "out": result.folder.label,
        "run": record.run,
        "config": record.config,
        "params": record.params,
        "sweep": record.sweep,
        "state": str(record.state),
        "metric": result.metric,
        "value": result.value,
        "epochs": record.epochs,
        "attempts": record.attempts,
        "cause": record.cause and str(record.cause),
        "gpu_hours": record.gpu_hours,
        "confirms": record.confirms,
        "why": why(result),
        "unmet": result.unmet if result.is_complete else [],
    }


def rank(results: Sequence[Result], *, by: Sequence[str] = (), merge_seeds: bool = False) -> list[Group]:
    """A group for each model or entry in each folder, or for each value of the keys `by`; the best first."""
    by = [known_key(key.strip(), results, "--by") for keys in by for key in keys.split(",")]
    several = len({id(result.folder) for result in results}) > 1
    original = {repeat: result for result in results for repeat in result.repeats}
    sweeps = {id(result.sweep): result.sweep.sweep for result in results}
    searches_model = {key: "model" in grid.varying(sweep) for key, sweep in sweeps.items()}
    members: dict[str, dict[tuple[str, Objective], list[Result]]] = {}
    for result in results:
        if by:
            name = " ".join(f"{key}={text_of(original.get(result, result).get(key))}" for key in by)
        else:
            name = _group_name(result, searches_model[id(result.sweep)])
            name += f"@{result.folder.label}" if several else ""
        name += f" with {result.stage}" if result.stage else ""
        dataset = "" if by else result.dataset  # the user's own grouping may cross datasets
        members.setdefault(name, {}).setdefault((dataset, result.objective), []).append(result)
    groups = []
    for name, parts in members.items():
        datasets, objectives = map(set, zip(*parts, strict=True))
        for (dataset, objective), found in parts.items():
            on = f" on {dataset}" if dataset and len(datasets) > 1 else ""
            measure = f" ({_label(objective)})" if len(objectives) > 1 else ""
            groups.append(Group(name + on + measure, found, merge_seeds))
    return sorted(groups, key=_place)


def contests(groups: Sequence[Group]) -> list[tuple[Group, list[Group]]]:
    """Groups with one objective on one dataset compete. For each such set: all as one, and its parts."""
    rivals: dict[tuple[str, Objective], list[Group]] = {}
    for group in groups:
        dataset = ", ".join(sorted({result.dataset for result in group.results}))
        dataset += f" with {group.stage}" if group.stage else ""
        rivals.setdefault((dataset, group.objective), []).append(group)
    found = []
    for (dataset, objective), parts in rivals.items():
        label = objective.metric + f" by {objective.judge}" * (objective.judge != "best")
        label = f"{label} on {dataset}".replace("on  with", "with") if dataset else label
        name = "all groups" if len(rivals) == 1 else f"all groups ({label})"
        results = [result for part in parts for result in part.results]
        whole = Group(name, results, parts[0].merge_seeds, is_union=True) if parts[1:] else parts[0]
        found.append((whole, parts))
    return found


def _label(objective: Objective) -> str:
    return f"{objective.goal} {objective.metric}" + f", by {objective.judge}" * (objective.judge != "best")


def _group_name(result: Result, searches_model: bool) -> str:
    run = result.record.run
    if result.program.shares_names and searches_model:
        return f"{result.dataset} ({result.record.sweep})"
    if result.program.shares_names and not result.record.params.get("dataset"):
        return result.dataset + run.removeprefix(run.partition("_")[0]).replace("_timm%3A", "_timm:")
    return run


def _place(group: Group) -> tuple[int, str, str, float, str]:
    best = group.ranked[0].score if group.ranked else None
    return (
        -number_of(group.results[0].sweep.sweep),
        group.metric,
        group.goal,
        group.objective.sort_key(best),
        group.name,
    )


def _by_configuration(trials: Sequence[Result]) -> list[list[Result]]:
    alike: dict[Hashable, list[Result]] = {}
    for trial in trials:
        key = (id(trial.folder), trial.record.run, configuration(trial.record.params))
        alike.setdefault(key, []).append(trial)
    return list(alike.values())


def _standing(runs: list[Result], is_merged: bool) -> Standing | None:
    complete = [run for run in runs if run.is_complete]
    if not complete or any(run.unmet for run in complete):
        return None
    best = min(complete, key=lambda run: run.sort_key)
    values = _values(complete)
    standing = Standing(best, best.objective.mean(run.curve for run in complete) if values[1:] else values[0])
    repeats = [repeat for run in runs for repeat in run.repeats]
    if repeats or is_merged:
        standing.is_fresh = bool(_values(repeats))
        standing.seeds = _values(repeats) or (values if is_merged else ())
        states = Counter(each.record.state for each in runs + repeats)
        standing.diverged_seeds, standing.failed_seeds = states[State.DIVERGED], states[State.FAILED]
        standing.broken_seeds = sum(view_of(each.record, 0).broke for each in runs + repeats)
        ended = (State.DIVERGED, State.FAILED)
        standing.open_seeds = sum(not each.is_complete and each.record.state not in ended for each in repeats)
    if standing.seeds:
        standing.estimate = known = estimate(standing.seeds)
        if known.low is not None and known.high is not None:
            standing.half_width = known.high - known.mean
            if _PERCENTAGE.search(best.metric) and all(0 <= value <= 100 for value in standing.seeds):
                standing.estimate = replace(known, low=max(known.low, 0.0), high=min(known.high, 100.0))
    return standing


def _values(results: Sequence[Result]) -> list[float]:
    return [each.value for each in results if each.is_complete and each.value is not None]


def _confirmed_ahead_on_average(standings: Sequence[Standing], objective: Objective) -> set[Standing]:
    """With swept seeds, finalists were chosen by their means, and no lucky single run may stand over them."""
    if not any(each.is_fresh for each in standings):
        return set()
    finalists: dict[Standing, float] = {}
    best_other = math.inf
    by_result = {each.result: each for each in standings}
    for runs in _by_configuration(list(by_result)):
        key = objective.sort_key(statistics.fmean(by_result[run].value for run in runs))
        confirmed = {by_result[run]: key for run in runs if by_result[run].is_fresh}
        finalists |= confirmed
        best_other = best_other if confirmed else min(best_other, key)
    return {each for each, key in finalists.items() if key <= best_other}


def _in_order(standings: list[Standing], objective: Objective) -> list[Standing]:
    sort_key = objective.sort_key
    standings.sort(key=lambda each: (sort_key(each.value), not each.is_fresh, each.result.record.id))
    finalists = _confirmed_ahead_on_average(standings, objective)
    standings.sort(key=lambda each: each not in finalists)
    # Those that were repeated share out the places that they hold. A mean is not compared with the
    # lucky single runs below it, and a mean over only the seeds that survived counts for less.
    places = [n for n, each in enumerate(standings) if each.estimate or each.broken_seeds]
    repeated = sorted(
        (standings[n] for n in places),
        key=lambda each: (each.broken_seeds > 0, not each.is_fresh, sort_key(each.score)),
    )
    for place, standing in zip(places, repeated, strict=True):
        standings[place] = standing
    for number, standing in enumerate(standings, 1):
        standing.rank = number
    if standings and (winner := standings[0]).seeds:
        alike = [each for each in repeated if each.seeds and each.is_fresh == winner.is_fresh]
        rivals = [each for each in alike if winner.broken_seeds or not each.broken_seeds]
        verdicts = tied_with_best([each.seeds for each in rivals], objective)
        for standing, tied in zip(rivals, verdicts, strict=True):
            standing.tied = tied
    _note_overtaken(standings, objective)
    return standings


def _note_overtaken(standings: Sequence[Standing], objective: Objective) -> None:
    """A rival counts with its repeats, or else with its mean over any swept seeds."""
    fresh = [each for each in standings if each.is_fresh]
    if not fresh:
        return
    by_result = {each.result: each for each in standings}
    rivals = []
    for runs in _by_configuration(list(by_result)):
        alike = [by_result[run] for run in runs]
        counted = [each for each in alike if each.is_fresh] or alike
        if not any(each.broken_seeds for each in alike):
            rivals.append((objective.sort_key(statistics.fmean(each.score for each in counted)), counted[0]))
    rivals.sort(key=lambda rival: rival[0])
    for standing in fresh:
        better = (rival for key, rival in rivals if key < objective.sort_key(standing.score))
        standing.overtaken_by = next((rival for rival in better if rival.rank > standing.rank), None)
