"""What mattered in each sweep. Sweeps are never pooled: each has its own space, and its own length."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from tuner.common.state import State
from tuner.common.wording import count
from tuner.report.analysis.effects.rungs import Run
from tuner.report.analysis.effects.summary import FEWEST_TRIALS, Effects
from tuner.report.load.results import Result, varying
from tuner.report.standings.group import Group
from tuner.report.standings.standings import Standings
from tuner.search.over import Over
from tuner.space import grid

COLUMNS = ("key", "importance", "low", "high", "remark", "best", "trials", "group", "out", "sweep", "metric")


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    trials: list[Result]  # one for each of the effects' runs
    effects: Effects

    @property
    def basis(self) -> str:
        """What the estimates are of, and from."""
        effects = self.effects
        if (used := len(effects.used)) < FEWEST_TRIALS:
            return f"It takes {FEWEST_TRIALS} trials with results to estimate anything; there are {used}."
        states = [run.state for run in effects.used]
        last, done = effects.rungs.shares[-1], states.count(State.COMPLETED)
        source = f"from {count(used, 'trial')}, of which {done:,} completed"
        judge = effects.objective.judge
        which = "last third" if judge == "tail" else f"{judge} {self.trials[0].progress_name}"
        sentences = [f"Estimated for the {which} of a whole training, {source}."]
        if last < 1:
            sentences = [f"Estimated at {last:.0%} of training, {source}. The end may differ."]
        if effects.rungs.shares[1:]:
            sentences.append("The others are compared at equal progress.")
        if diverged := states.count(State.DIVERGED):
            sentences.append(f"{diverged:,} diverged, which counts as the worst result.")
        if effects.rungs.fenced:
            sentences.append(
                f"{count(effects.rungs.fenced, 'extreme value')} counted as the worst of the rest."
            )
        outside = [each for each, inside in zip(self.trials, effects.is_inside, strict=True) if not inside]
        if others := sum(not each.is_baseline for each in outside):
            sentences.append(f"{count(others, 'trial')} outside today's ranges left out.")
        if others < len(outside):
            sentences.append("The baseline is no point of the searched space, and plays no part here.")
        return " ".join(sentences)

    def rows(self) -> list[dict[str, Any]]:
        first = self.trials[0]
        about = {"group": self.name, "out": first.folder.label, "sweep": first.record.sweep}
        about |= {"metric": first.metric}
        return [
            vars(each) | {"best": self.effects.best_of(each), "trials": len(self.effects.used)} | about
            for each in self.effects.importances
        ]


def findings(standings: Standings) -> list[Finding]:
    contests = standings.by_values_only.contests
    return [
        each for contest in contests for each in findings_in(contest.whole, is_union=bool(contest.parts[1:]))
    ]


def findings_in(group: Group, *, is_union: bool = False) -> list[Finding]:
    """A finding for each of the group's sweeps that searches something.

    `is_union` says that the group is several groups as one.
    """
    by_sweep: dict[Hashable, list[Result]] = {}
    for result in group.results:
        if not result.record.confirms:
            # Each folder of `tune train --out` is one trial, so they make a sweep together.
            is_by_hand = result.folder.is_standalone and result.record.sweep == "train"
            by_sweep.setdefault(None if is_by_hand else id(result.sweep), []).append(result)
    found = []
    for runs in by_sweep.values():
        # Further runs go only to the best configurations, so they would bias the estimates.
        over = Over(runs[0].sweep.sweep)
        trials = [each for each in runs if over.is_first(each.record.params)] or runs
        first = trials[0]
        name = group.name
        if len(by_sweep) > 1 or is_union:
            name = " in ".join(dict.fromkeys([first.record.sweep, first.folder.label]))
            name += f", {first.dataset}" if first.dataset and _is_part(runs) else ""
        if (effects := _effects(trials, is_part=_is_part(runs))).space.axes:
            found.append(Finding(name, trials, effects))
    return found


def _is_part(trials: Sequence[Result]) -> bool:
    first = trials[0]
    records = first.folder.snapshot.trials
    return len(trials) < sum(each.sweep == first.record.sweep and not each.confirms for each in records)


def _effects(trials: Sequence[Result], *, is_part: bool) -> Effects:
    first = trials[0]
    sweep, defaults = first.sweep.sweep, first.program.keys.defaults
    keys = {*varying(trials), *grid.varying(sweep)}
    runs = []
    for trial in trials:
        params = {key: value for key, value in {**defaults, **trial.record.params}.items() if key in keys}
        runs.append(Run(params, trial.record.state, trial.curve, trial.planned_epochs))
    return Effects(sweep, runs, first.objective, is_part=is_part)
