"""Trials that are listed together: the ranked, the others, the worst and the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.common.state import State
from tuner.report.load.results import Result, varying
from tuner.report.standings.equal_progress import HELD, places
from tuner.report.standings.standing import Standing, measured
from tuner.search.objective import Estimate, Objective, difference
from tuner.space import grid
from tuner.space.stages import later_names

# Of the trials that are not ranked, the order in which they are listed.
_UNFINISHED = (State.RUNNING, State.PAUSED, State.STOPPED)
_APART = (*_UNFINISHED, State.COMPLETED, State.CANCELLED, State.DIVERGED, State.FAILED, State.PENDING)


@dataclass(frozen=True)
class Worst:
    """The trials of a search that stops early, the worst first."""

    trials: list[Result]
    progress: float | None  # that all have reached, but for the diverged
    values: dict[Result, float]  # at that progress


@dataclass(eq=False)
class Group:
    name: str
    results: list[Result]  # every trial of it, confirmations included; they share an objective
    ranked: list[Standing]

    @property
    def objective(self) -> Objective:
        return self.results[0].objective

    @property
    def metric(self) -> str:
        return self.objective.metric

    @property
    def goal(self) -> str:
        return self.objective.goal

    @property
    def stage(self) -> str:
        return self.results[0].stage

    @cached_property
    def merged_over(self) -> list[str]:
        """The keys over which its ranked values are means."""
        return list(dict.fromkeys(key for each in self.ranked for key in each.merged_over))

    @cached_property
    def trial_keys(self) -> list[str]:
        """What tells its trials apart: the hyperparameters that vary, and the folder if they are several."""
        keys = varying(self.results)
        if self.stage:  # what was searched is the answer, also where this stage has only one value left
            sweep = self.results[0].sweep.sweep
            in_cases = (key for case in sweep.cases for key in case)
            keys = list(dict.fromkeys([*in_cases, *grid.varying(sweep), *keys]))
        if len({id(result.folder) for result in self.results}) > 1:
            keys = ["out", *(key for key in keys if key != "out")]
        if "model" not in keys and len({result.record.run for result in self.results}) > 1:
            keys = ["run", *(key for key in keys if key != "run")]
        return keys

    @cached_property
    def keys(self) -> list[str]:
        """What tells its ranked rows apart."""
        return [key for key in self.trial_keys if key not in self.merged_over]

    @cached_property
    def apart(self) -> list[Result]:
        """The trials that count in no rank, by state and then by what they reached."""
        counted = {run for each in self.ranked for run in each.completed}
        others = [each for each in self.results if each not in counted and not each.record.confirms]
        return sorted(others, key=lambda each: (_APART.index(each.record.state), each.sort_key))

    @cached_property
    def standing_of(self) -> dict[Result, Standing]:
        """For each run of a ranked row, that row."""
        return {run: each for each in self.ranked for run in each.runs}

    def in_order(self, top: int | None = None) -> list[Result]:
        """Every trial: the runs of the ranked, those apart, and the confirmations. Or only the `top`."""
        ranked = [run for each in self.ranked[:top] for run in (each.result, *each.completed)]
        return list(dict.fromkeys(ranked if top else [*ranked, *self.apart, *self.results]))

    def is_superseded_in(self, groups: Sequence["Group"]) -> bool:
        """Whether the winner is a later stage's: one that has a result, or the last scale in any case."""
        sweep, names = self.results[0].sweep.sweep, {result.record.sweep for result in self.results}
        if sweep.search.scales:
            return bool(later_names(sweep))
        later = (each for each in groups if each.stage and any(result.is_complete for result in each.results))
        stages = (each.results[0].sweep.sweep.stage for each in later if each.stage != self.stage)
        return any(stage and stage.after in names and not self.stage for stage in stages)

    @cached_property
    def baseline(self) -> Standing | None:
        return next((each for each in self.ranked if each.is_baseline), None) or self._unranked_baseline

    @property
    def _unranked_baseline(self) -> Standing | None:
        """A baseline that breaks `search.require` cannot win, and is the yardstick all the same."""
        runs = [each for each in self.apart if each.is_complete and each.is_baseline]
        return measured(runs, list(runs[0].sweep.sweep.search.over)) if runs else None

    @property
    def gain(self) -> Estimate | None:
        """The winner's value less the baseline's. It has an interval where both were repeated."""
        if not (self.ranked and (baseline := self.baseline)):
            return None
        winner = self.ranked[0]
        if winner is not baseline and all(each.is_fresh and each.seeds[1:] for each in (winner, baseline)):
            return difference(winner.seeds, baseline.seeds)
        return Estimate(winner.value - baseline.value, None, None, 1)

    @cached_property
    def worst(self) -> Worst | None:
        """The worst trials at equal progress; None if none was left unfinished, so the ranking tells it.

        The diverged go first. The others are compared at the progress that all of them reached. A slow
        starter that caught up later moves up to the place that it then had.
        """
        left = [each for each in self.apart if each.may_be_stopped and each not in self.standing_of]
        diverged = [each for each in left if each.record.state == State.DIVERGED]
        held = [each for each in left if each.record.state in HELD and each.curve]
        if not (diverged or held):
            return None
        diverged.sort(key=lambda each: each.record.epochs)
        ranked = [each.result for each in reversed(self.ranked)]
        if not (others := held + ranked):
            return Worst(diverged, None, {})
        found = dict(zip(others, places([each.curve for each in others], self.objective.sign), strict=True))
        others.sort(key=lambda each: (found[each].merit, self.objective.sign * found[each].first_value))
        in_turn = iter(ranked)  # among themselves, the ranked keep the order that `tune best` gives them
        trials = [next(in_turn) if each.is_complete else each for each in others]
        values = {each: place.first_value for each, place in found.items()}
        return Worst(diverged + trials, min(each.curve[-1][0] for each in others), values)
