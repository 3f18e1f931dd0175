"""Under `search.over`, trials gathered into the configurations that they are runs of."""

import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tuner.common.state import State
from tuner.search.history import TrialView
from tuner.search.objective import Objective
from tuner.search.over import Over, pool
from tuner.search.requirements import unmet
from tuner.space.sweep import Sweep

_MAY_COMPLETE = (State.PENDING, State.RUNNING, State.PAUSED)


@dataclass(eq=False)
class Configuration:
    size: int  # how many runs the entry lists
    runs: dict[int, TrialView] = field(default_factory=dict)  # by their numbers, in any state
    scores: dict[int, float] = field(default_factory=dict)  # of those that completed
    value: float = 0.0  # their mean, in the metric's own units
    estimate: float = 0.0  # its pooled score, which is comparable whichever runs it has had
    is_unmet: bool = False  # a completed run, or a confirmation, breaks `search.require`

    @property
    def has_all_runs(self) -> bool:
        return len(self.scores) == self.size

    @property
    def first(self) -> TrialView:
        """The completed run that stands for it."""
        return self.runs[min(self.scores)]

    @property
    def has_lost_a_run(self) -> bool:
        """Whether one of its runs has ended without a result, so that it can never have all."""
        return any(run.state not in _MAY_COMPLETE for n, run in self.runs.items() if n not in self.scores)

    @property
    def is_out(self) -> bool:
        """Whether the configuration can no longer win."""
        return self.is_unmet or self.has_lost_a_run


class Configurations:
    """The configurations with a completed run, best estimate first, and the noise that runs have shown."""

    def __init__(self, sweep: Sweep, history: Sequence[TrialView]) -> None:
        search, over, objective = sweep.search, Over(sweep), Objective.of(sweep.search)
        found: dict[Hashable, Configuration] = {}
        unfinished, unmet_on_fresh_seeds = [], set()
        for trial in (trial for trial in history if trial.own):
            has_score = trial.state == State.COMPLETED and bool(trial.curve)
            if trial.confirms:
                unmet_on_fresh_seeds |= (
                    {trial.confirms} if has_score and unmet(search, trial.facts) else set()
                )
            elif not has_score and over.is_first(trial.params):
                unfinished.append(trial)
            elif (number := over.number(trial.params)) is not None:
                each = found.setdefault(over.configuration(trial.params), Configuration(len(over.runs)))
                each.runs[number] = trial
                if has_score:
                    each.scores[number] = objective.score(trial.curve)
                    each.is_unmet |= bool(unmet(search, trial.facts))
        # They are most of a search, and belong here only if the user added a later run by hand.
        for trial in unfinished if any(0 not in each.runs for each in found.values()) else ():
            found.get(over.configuration(trial.params), Configuration(0)).runs[0] = trial
        scored = [each for each in found.values() if each.scores]
        pooled = pool([each.scores for each in scored])
        for each, estimate in zip(scored, pooled.scores, strict=True):
            each.estimate, each.value = estimate, objective.sign * statistics.fmean(each.scores.values())
            each.is_unmet |= each.first.id in unmet_on_fresh_seeds
        self.all = sorted(scored, key=lambda each: -each.estimate)
        self.noise, self.freedom, self._sign = pooled.noise, pooled.freedom, objective.sign

    @property
    def contenders(self) -> list[Configuration]:
        """Those that the winner is one of, the best first: they have had all their runs.

        Until one has, or if the budget ran out first, they are those that have had the most.
        """
        sound = [each for each in self.all if not each.is_out]
        most = max((len(each.scores) for each in sound), default=0)
        return [each for each in sound if len(each.scores) == most]

    def in_order(self, top: int) -> list[Configuration]:
        """The `top` contenders, and then all others that are not out, by `expected`.

        A baseline or an early leader has had all its runs, which does not make it better than the rest.
        """
        leaders = self.contenders[:top]
        others = (each for each in self.all if not each.is_out and each not in leaders)
        return [*leaders, *sorted(others, key=lambda each: -self._sign * self.expected(each))]

    def expected(self, each: Configuration) -> float:
        """Its `value` as if it had had all the best one's runs, going by those that both have had.

        `estimate` also draws on the others' runs, so one that is at chance on every fold would shift it.
        """
        best = self._best
        if each.scores.keys() == best.scores.keys():
            return each.value
        gaps = [score - best.scores[number] for number, score in each.scores.items() if number in best.scores]
        return best.value + self._sign * statistics.fmean(gaps or [each.estimate - best.estimate])

    @cached_property
    def _best(self) -> Configuration:
        return (self.contenders or self.all)[0]

    def pooled(self, history: Sequence[TrialView]) -> list[TrialView]:
        """The history, with each first run bearing its configuration's score, or the loss of another run."""
        changed = {}
        for each in self.all:
            if len(each.runs) > 1:
                state = State.STOPPED if each.has_lost_a_run else State.COMPLETED
                state = State.DIVERGED if any(run.broke for run in each.runs.values()) else state
                changed[each.first.id] = replace(each.first, state=state, pooled_score=each.estimate)
        return [changed.get(trial.id, trial) for trial in history]
