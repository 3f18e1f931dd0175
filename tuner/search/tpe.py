"""Proposals from Optuna's TPE, on a study that is rebuilt from the history every time."""

from collections.abc import Iterator

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from tuner.search.curves import broke
from tuner.search.domain import Domain, Options
from tuner.search.situation import Situation
from tuner.space.sweep import Params

_STARTUP = 10  # results before TPE takes over from the quasi-random sequence
_TRIES = 5  # in a small space TPE can keep asking for what has been tried


def proposals(domain: Domain, now: Situation) -> Iterator[Params]:
    placed = [(trial, point) for trial in now.evidence if (point := domain.point_of(trial)) is not None]
    busy = [point for trial, point in placed if trial.state in ("running", "pending")]
    ended = [
        (t, point) for t, point in placed if t.state not in ("running", "pending") and (t.curve or broke(t))
    ]
    if len(ended) < _STARTUP or not domain.axes:
        return

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = (now.search.seed * 1_000_003 + len(now.trials)) % 2**32
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=True, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    space = _distributions(domain)
    # TPE reads only the order of results, so a rank can stand for one that is partial or missing.
    for rank, (_, point) in enumerate(sorted(ended, key=lambda pair: now.merit(pair[0]))):
        study.add_trial(create_trial(params=_to_optuna(domain, point), distributions=space, value=rank))
    for point in busy:
        study.add_trial(
            create_trial(params=_to_optuna(domain, point), distributions=space, state=TrialState.RUNNING)
        )
    for _ in range(_TRIES):
        asked = study.ask(space).params
        yield domain.params_at([asked[name] for name in space])


def _distributions(domain: Domain) -> dict[str, BaseDistribution]:
    return {
        str(number): CategoricalDistribution([(index + 0.5) / axis.count for index in range(axis.count)])
        if isinstance(axis, Options) and not axis.ordered
        else FloatDistribution(0, 1)
        for number, axis in enumerate(domain.axes)
    }


def _to_optuna(domain: Domain, point: list[float]) -> dict[str, float]:
    return {str(number): min(max(position, 0.0), 1.0) for number, position in enumerate(point)}
