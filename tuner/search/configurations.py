"""Under `search.over`, trials gathered into the configurations that they are runs of."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from tuner.common.state import State
from tuner.search.history import TrialView
from tuner.search.objective import Objective
from tuner.search.over import Over, pool
from tuner.search.requirements import unmet
from tuner.space.sweep import Sweep

_MAY_COMPLETE = (State.PENDING, State.RUNNING, State.PAUSED)


@dataclass(eq=False)
class Configuration:
    runs: dict[int, TrialView] = field(default_factory=dict)  # by their numbers, in any state
    scores: dict[int, float] = field(default_factory=dict)  # of those that completed
    estimate: float = 0.0  # its pooled score
    is_unmet: bool = False  # a completed run breaks `search.require`

    @property
    def first(self) -> TrialView:
        """The completed run that stands for it."""
        return self.runs[min(self.scores)]

    @property
    def is_out(self) -> bool:
        """It cannot win, since a run has broken a requirement or has ended without a result."""
        unscored = (run for number, run in self.runs.items() if number not in self.scores)
        return self.is_unmet or any(run.state not in _MAY_COMPLETE for run in unscored)


class Configurations:
    """Those with a completed run, the best estimate first, and the noise that their runs have shown."""

    def __init__(self, sweep: Sweep, history: Sequence[TrialView]) -> None:
        over, objective = Over(sweep), Objective.of(sweep.search)
        found: dict[Hashable, Configuration] = {}
        unfinished = []
        for trial in (trial for trial in history if trial.own and not trial.confirms):
            if trial.state != State.COMPLETED and over.is_first(trial.params):
                unfinished.append(trial)
            elif (number := over.number(trial.params)) is not None:
                each = found.setdefault(over.configuration(trial.params), Configuration())
                each.runs[number] = trial
                if trial.state == State.COMPLETED and trial.curve:
                    each.scores[number] = objective.score(trial.curve)
                    each.is_unmet |= bool(unmet(sweep.search, trial.facts))
        # They are most of a search, and belong here only if the user added a later run by hand.
        for trial in unfinished if any(0 not in each.runs for each in found.values()) else ():
            found.get(over.configuration(trial.params), Configuration()).runs[0] = trial
        scored = [each for each in found.values() if each.scores]
        pooled = pool([each.scores for each in scored])
        for each, estimate in zip(scored, pooled.scores, strict=True):
            each.estimate = estimate
        self.all = sorted(scored, key=lambda each: -each.estimate)
        self.noise, self.freedom = pooled.noise, pooled.freedom

    def pooled(self, history: Sequence[TrialView]) -> list[TrialView]:
        """The history, with each first run bearing its configuration's score, or any run's divergence."""
        changed = {}
        for each in self.all:
            if len(each.runs) > 1:
                state = State.DIVERGED if any(run.broke for run in each.runs.values()) else State.COMPLETED
                changed[each.first.id] = replace(each.first, state=state, pooled_score=each.estimate)
        return [changed.get(trial.id, trial) for trial in history]
