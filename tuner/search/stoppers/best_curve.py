"""`best_curve`: stops a trial that is more than `margin` behind where the best one was at that epoch."""

from tuner.search.history import TrialView, Verdict
from tuner.search.stoppers import Stopper
from tuner.search.study import Study

_DEFAULT_MARGIN = 0.05  # of the best curve's best value
_DEFAULT_GRACE = 0.2  # of the trial's length
# It looks after each epoch. With fewer of them, or with steps, it looks at even shares of the length.
_FEWEST_LOOKS, _MOST_LOOKS = 5, 200


class BestCurveStopper(Stopper):
    def rungs(self, study: Study, trial: TrialView) -> list[float]:
        length = study.lengths.of(trial)
        looks = int(length) if _FEWEST_LOOKS <= length <= _MOST_LOOKS else _MOST_LOOKS
        every = (length * number / looks for number in range(1, looks))
        return [rung for rung in every if rung >= self._grace(study, trial)]

    def _grace(self, study: Study, trial: TrialView) -> float:
        given = self.search.grace
        return _DEFAULT_GRACE * study.lengths.planned(trial.params) if given is None else given

    def judge(self, study: Study, trial: TrialView, may_start: bool) -> Verdict:
        ahead = [other for other in study.observed if not other.broke and other.epochs > trial.epochs]
        ahead = [other for other in ahead if other.id not in study.ruled_out]
        if study.second_scores:  # only one that is as good in the other respect can show it up
            ahead = [
                other for other in ahead if study.second_scores[other.id] >= study.second_scores[trial.id]
            ]
        if not ahead or not self._grace(study, trial) <= trial.epochs < study.lengths.of(trial):
            return "go"
        score, best = study.objective.score, study.best_first(ahead)[0].curve
        margin = _DEFAULT_MARGIN * abs(score(best)) if self.search.margin is None else self.search.margin
        # Both are judged by what they had shown up to that epoch.
        mark = score([(epoch, value) for epoch, value in best if epoch <= trial.epochs])
        return "stop" if score(trial.curve) < mark - margin else "go"
