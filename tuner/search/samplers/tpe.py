"""`tpe`: proposals from Optuna's TPE, on a study that is rebuilt from the history every time."""

from collections.abc import Iterator

from tuner.search.domain import Options
from tuner.search.history import TrialView
from tuner.search.samplers.random import RandomSampler
from tuner.search.study import Study
from tuner.space.sweep import Params

_STARTUP = 10  # results before TPE takes over from the quasi-random sequence
_TRIES = 5  # in a small space TPE can keep asking for what has been tried


class TpeSampler(RandomSampler):
    learns = True

    def proposals(self, study: Study) -> Iterator[Params]:
        placed = [trial for trial in study.observed if self.domain.point_of(trial) is not None]
        ended = [trial for trial in placed if trial.has_result and not trial.is_under_way]
        if len(ended) < _STARTUP or not self.domain.axes:
            return
        import optuna
        from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
        from optuna.trial import TrialState, create_trial

        space: dict[str, BaseDistribution] = {}
        for number, axis in enumerate(self.domain.axes):
            if isinstance(axis, Options) and not axis.ordered:
                middles = [(index + 0.5) / axis.count for index in range(axis.count)]
                space[str(number)] = CategoricalDistribution(middles)
            else:
                space[str(number)] = FloatDistribution(0, 1)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = (self.search.seed * 1_000_003 + len(study.trials)) % 2**32
        tpe = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=True, constant_liar=True)
        theirs = optuna.create_study(direction="maximize", sampler=tpe)
        # TPE reads only the order of results, so a rank can stand for one that is partial or missing.
        for rank, trial in enumerate(study.by_merit(ended)):
            theirs.add_trial(create_trial(params=self._positions(trial), distributions=space, value=rank))
        for positions in (self._positions(trial) for trial in placed if trial.is_under_way):
            theirs.add_trial(create_trial(params=positions, distributions=space, state=TrialState.RUNNING))
        for _ in range(_TRIES):
            asked = theirs.ask(space).params
            yield self.domain.params_at([asked[name] for name in space])

    def _positions(self, trial: TrialView) -> dict[str, float]:
        point = self.domain.point_of(trial) or []
        return {str(number): min(max(position, 0.0), 1.0) for number, position in enumerate(point)}
