"""`asha` (Li et al. 2020): at each rung, the best one in `reduction` goes on and the others wait."""

import math

from tuner.search.history import TrialView, Verdict
from tuner.search.stoppers import Stopper
from tuner.search.study import Study
from tuner.space.sweep import SearchSpec

_MOST_RUNGS = 3


class AshaStopper(Stopper):
    pauses = True

    def __init__(self, search: SearchSpec) -> None:
        super().__init__(search)
        self._scores: dict[str, tuple[TrialView, float, list[float]]] = {}  # by trial, with its length

    def rungs(self, study: Study, trial: TrialView) -> list[float]:
        factor, length = self.search.reduction, study.lengths.declared(trial.params)
        if self.search.grace or length is None:
            first = self.search.grace or 1
            count = math.floor(math.log(max(1, study.lengths.of(trial) / first), factor)) + 2
            return [first * factor**power for power in range(count)]
        # Shares of its own length, so that trials of different lengths meet at the same stage.
        shares = [length / factor**power for power in range(_MOST_RUNGS, 0, -1)]
        # A training of one or two epochs can only be judged by the reports from within them.
        return shares if length < factor else [max(1, round(rung)) for rung in shares]

    def judge(self, study: Study, trial: TrialView, may_start: bool) -> Verdict:
        level = self._level(study, trial)
        if level < 0:
            return "go"
        standings = _standings(
            study, {other.id: self._scores_of(study, other) for other in study.observed}, level
        )
        if trial.id in standings[: len(standings) // self.search.reduction]:
            return "go"
        if trial.pausable:
            return "pause"
        # Stopping cannot be undone, so it waits for enough rivals.
        return "stop" if len(standings) >= self.search.reduction else "go"

    def promotions(self, study: Study, may_start: bool) -> list[TrialView]:
        levels: dict[int, dict[str, TrialView]] = {}
        table = {trial.id: self._scores_of(study, trial) for trial in study.observed}
        for trial in study.paused:
            levels.setdefault(len(table[trial.id]) - 1, {})[trial.id] = trial
        promoted = list(levels.pop(-1, {}).values())
        for level, paused in sorted(levels.items(), reverse=True):
            standings = _standings(study, table, level)
            best = standings[: len(standings) // self.search.reduction]
            promoted += [paused[name] for name in best if name in paused]
        return promoted

    def _level(self, study: Study, trial: TrialView) -> int:
        return len(self._scores_of(study, trial)) - 1

    def _scores_of(self, study: Study, trial: TrialView) -> list[float]:
        """A trial's score at each rung that it reached. One that broke is last there, and at the next."""
        length, known = study.lengths.of(trial), self._scores.get(trial.id)
        if known is None or known[0] is not trial or known[1] != length:
            rungs = self.rungs(study, trial)
            scores = [study.objective.score_at(trial.curve, rung) for rung in rungs if rung <= trial.epochs]
            if trial.broke:
                scores = [-math.inf] * min(len(scores) + 1, len(rungs))
            known = self._scores[trial.id] = trial, length, scores
        return known[2]


def _standings(study: Study, table: dict[str, list[float]], level: int) -> list[str]:
    """Who has reached the rung, best first."""
    return study.order({name: scores[level] for name, scores in table.items() if level < len(scores)})
