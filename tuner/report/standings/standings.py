"""From folders and options to groups, ranks, ties, winners and each trial's reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tuner.common.errors import UserError
from tuner.common.wording import listing
from tuner.report.load.filters import about_values, known_key, select, why_none
from tuner.report.load.folders import Folder
from tuner.report.load.results import Result, collect, text_of
from tuner.report.standings.group import Group
from tuner.report.standings.order import in_order, ties
from tuner.report.standings.reasons import Reasons
from tuner.report.standings.standing import Standing, configurations
from tuner.search.objective import Objective
from tuner.space import grid
from tuner.space.spelling import unescape
from tuner.space.stages import number_of


@dataclass(frozen=True)
class Options:
    """How trials are chosen, grouped and measured. The fields are the flags of `tune best`."""

    by: Sequence[str] = ()
    where: Sequence[str] = ()
    last: bool = False
    merge_seeds: bool = False
    metric: str | None = None
    goal: str | None = None
    judge: str | None = None


@dataclass(frozen=True)
class Contest:
    """Groups that compete, since they have one objective, dataset and stage."""

    whole: Group  # all of them as one; each row keeps the rank that it has in its own group
    parts: list[Group]  # the winner's first

    @cached_property
    def ties(self) -> dict[Standing, bool | None]:
        """Whether the winner of each other group is within seed noise of the overall winner."""
        winners = [part.ranked[0] for part in self.parts if part.ranked]
        found = ties(winners, self.whole.objective)
        return {each: found.get(each) for each in winners[1:]}


class Standings:
    """The ranking of some folders' trials.

    There is one order of merit in each contest. A group, or a sweep, is a part of that order.
    """

    def __init__(self, folders: Sequence[Folder], options: Options | None = None) -> None:
        self.folders, self.options = folders, options or Options()
        given = self.options
        self.results = collect(
            folders, last=given.last, judge=given.judge, metric=given.metric, goal=given.goal
        )
        self.chosen = select(self.results, given.where)  # those that meet `where`
        self._by = [
            known_key(key.strip(), self.chosen, "--by") for keys in given.by for key in keys.split(",")
        ]
        self.why = Reasons(self.results).why

    @property
    def why_empty(self) -> str:
        """Why no trial is chosen."""
        return why_none(self.results, self.options.where) if self.results else "There are no trials yet."

    @cached_property
    def contests(self) -> list[Contest]:
        """The sets of groups that compete, the latest stage first."""
        rivals: dict[tuple[str, Objective], list[Group]] = {}
        for group in _grouped(self.chosen, self._by):
            dataset = ", ".join(sorted({result.dataset for result in group.results}))
            about = f" on {dataset}" * bool(dataset) + f" with {group.stage}" * bool(group.stage)
            rivals.setdefault((about, group.objective), []).append(group)
        found = []
        for (about, objective), parts in rivals.items():
            label = objective.metric + f" by {objective.judge}" * (objective.judge != "best") + about
            found.append(self._contest("all groups" + f" ({label})" * (len(rivals) > 1), parts))
        return sorted(found, key=lambda contest: _place(contest.parts[0]))

    def _contest(self, name: str, parts: list[Group]) -> Contest:
        objective, home = parts[0].objective, {result: part for part in parts for result in part.results}
        trials = [result for result in home if not result.record.confirms]
        ranked = in_order(
            configurations(trials, merge_seeds=self.options.merge_seeds, by=self._by), objective
        )
        for standing in ranked:
            part = home[standing.result]
            part.ranked.append(standing)
            standing.group, standing.rank = part.name, len(part.ranked)
        for part in parts:
            for standing, tied in ties(part.ranked, objective).items():
                standing.tied = tied
        unranked = sorted(parts, key=lambda part: part.name)
        parts = list(dict.fromkeys([*(home[each.result] for each in ranked), *unranked]))
        return Contest(Group(name, list(home), ranked) if parts[1:] else parts[0], parts)

    @property
    def groups(self) -> list[Group]:
        return [part for contest in self.contests for part in contest.parts]

    @property
    def finals(self) -> list[Contest]:
        """The contests that name a winner: all but those of a stage that a later one supersedes."""
        groups = self.groups
        return [each for each in self.contests if not each.whole.is_superseded_in(groups)]

    @property
    def final_groups(self) -> list[Group]:
        """The groups whose winners may stand side by side."""
        return [part for contest in self.finals for part in contest.parts]

    def group_of(self, result: Result) -> Group:
        return next(group for group in self.groups if result in group.results)

    def part(self, name: str, results: Sequence[Result]) -> Group:
        """Some of the chosen trials, such as one sweep's, in the order that they have among all."""
        wanted = set(results)
        ranked = (each for contest in self.contests for each in contest.whole.ranked)
        return Group(name, list(results), [each for each in ranked if each.result in wanted])

    def sweep(self, name: str) -> Group | None:
        """The chosen trials of the sweep with this name; None if there are none."""
        results = [each for each in self.chosen if each.record.sweep == name]
        return self.part(name, results) if results else None

    @cached_property
    def by_values_only(self) -> "Standings":
        """These standings without the conditions on how a trial did, which would bias importances."""
        where = about_values(self.options.where, self.results)
        is_same = len(where) == len(self.options.where)
        return self if is_same else Standings(self.folders, replace(self.options, where=where))

    @cached_property
    def unfiltered(self) -> "Standings":
        return Standings(self.folders, replace(self.options, where=())) if self.options.where else self

    def winner(self, place: int = 1) -> Result:
        """The trial at this place, over all groups that compete."""
        ranked, groups = [each.whole for each in self.finals if each.whole.ranked], self.groups
        if not ranked and any(each.ranked and each.results[0].sweep.sweep.search.scales for each in groups):
            raise UserError("the last scale has no ranked trial yet; name one of a smaller scale by its id")
        if not ranked and any(result.is_complete for group in groups for result in group.apart):
            raise UserError("no completed trial meets search.require, so there is no winner; see `tune best`")
        if not ranked:
            raise UserError("no trial has completed, so none is ranked; `tune status` shows how far they are")
        if ranked[1:]:
            winners = [whole.ranked[0].result for whole in ranked]
            key = max(("run", "sweep", "out"), key=lambda key: len({each.get(key) for each in winners}))
            names = listing(each.get(key) for each in winners)
            raise UserError(f"{names} differ in dataset or metric; choose one with --where {key}=NAME")
        if not 1 <= place <= len(ranked[0].ranked):
            raise UserError(f"there is no rank {place}; the ranks go from 1 to {len(ranked[0].ranked)}")
        return ranked[0].ranked[place - 1].result

    def trial_json(self, result: Result) -> dict[str, Any]:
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
            "why": self.why(result),
            "unmet": result.unmet if result.is_complete else [],
        }

    def row_json(self, standing: Standing) -> dict[str, Any]:
        known, merged = standing.estimate, standing.merged_over
        each_run = [
            {"id": run.record.short_id, "state": str(run.record.state), "value": run.value}
            | {"params": {key: run.get(key) for key in merged}}
            for run in (standing.runs if merged else ())
        ]
        return {
            "group": standing.group,
            "rank": standing.rank,
            **self.trial_json(standing.result),
            "params": {
                key: value for key, value in standing.result.record.params.items() if key not in merged
            },
            "value": standing.value,
            "runs": len(standing.completed),
            "mean": known and known.mean,
            "low": known and known.low,
            "high": known and known.high,
            "seeds": known and known.seeds,
            "diverged_seeds": standing.diverged_seeds,
            "failed_seeds": standing.failed_seeds,
            "confirmed": standing.is_confirmed,
            "tied": standing.tied,
            "baseline": standing.is_baseline,
        } | ({"each_run": each_run} if merged else {})


def _grouped(results: Sequence[Result], by: Sequence[str]) -> list[Group]:
    """A group, not yet ranked, for each model or entry in each folder, or for each value of `by`."""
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
            judge = f", by {objective.judge}" * (objective.judge != "best")
            measure = f" ({objective.goal} {objective.metric}{judge})" if len(objectives) > 1 else ""
            groups.append(Group(name + on + measure, found, []))
    return groups


def _group_name(result: Result, searches_model: bool) -> str:
    run = unescape(result.record.run)
    if result.program.shares_names and searches_model:
        return f"{result.dataset} ({result.record.sweep})"
    if result.program.shares_names and not result.record.params.get("dataset"):
        return result.dataset + run.removeprefix(run.partition("_")[0])
    return run


def _place(group: Group) -> tuple[int, str, str, float, str]:
    best = group.objective.sort_key(group.ranked[0].score if group.ranked else None)
    return -number_of(group.results[0].sweep.sweep), group.metric, group.goal, best, group.name
