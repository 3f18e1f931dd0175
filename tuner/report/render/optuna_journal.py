"""Trials as an Optuna journal, a study for each group, for optuna-dashboard and Optuna's own plots."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from tuner.common.state import State
from tuner.report.load.results import Result, text_of
from tuner.report.standings.group import Group
from tuner.search.domain import is_number
from tuner.space import grid

_STATES = {
    State.COMPLETED: TrialState.COMPLETE,
    State.STOPPED: TrialState.PRUNED,
    State.PAUSED: TrialState.PRUNED,
    State.RUNNING: TrialState.RUNNING,
}  # and FAIL for the rest


class _Collector(BaseJournalBackend):
    """A journal in memory. Optuna's file backend syncs every record, which takes minutes on a cluster."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.records[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.records += logs


def journal(groups: Sequence[Group]) -> str:
    """The text of a journal that holds every trial that has started."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    collector = _Collector()
    storage = JournalStorage(collector)
    for group in groups:
        direction = StudyDirection.MAXIMIZE if group.goal == "max" else StudyDirection.MINIMIZE
        study = optuna.create_study(storage=storage, study_name=group.name, direction=direction)
        study.set_user_attr("metric", group.metric)
        started = [each for each in group.results if each.record.attempts and not each.record.confirms]
        distributions = {key: _distribution(key, started) for key in group.trial_keys if started}
        study.add_trials(_trial(result, distributions) for result in started)
    return "".join(json.dumps(record) + "\n" for record in collector.records)


def _distribution(key: str, results: Sequence[Result]) -> BaseDistribution:
    values = [result.get(key) for result in results]
    declared = grid.range_of(results[0].sweep.sweep, key)
    if not all(map(is_number, values)):
        return CategoricalDistribution(sorted(set(map(text_of, values))))
    low, high = min(values), max(values)
    log = low > 0 and (declared.log if declared else high / low >= 30)
    is_whole = all(isinstance(value, int) for value in values)
    return IntDistribution(low, high, log=log) if is_whole else FloatDistribution(low, high, log=log)


def _trial(result: Result, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    record = result.record
    state = _STATES.get(record.state, TrialState.FAIL)
    if state == TrialState.COMPLETE and result.value is None:
        state = TrialState.FAIL
    params = {key: result.get(key) for key in distributions}
    for key, distribution in distributions.items():
        if isinstance(distribution, CategoricalDistribution):
            params[key] = text_of(params[key])
    trial = optuna.trial.create_trial(
        state=state,
        value=result.value if state in (TrialState.COMPLETE, TrialState.PRUNED) else None,
        params=params,
        distributions=distributions,
        intermediate_values={int(epoch): value for epoch, value in result.curve},
        user_attrs={name: getattr(record, name) for name in ("config", "state", "cause", "gpu_hours")},
    )
    if attempts := result.trial.attempts():
        trial.datetime_start = datetime.fromtimestamp(attempts[0].started)
        if state.is_finished():
            trial.datetime_complete = trial.datetime_start + timedelta(seconds=record.seconds)
    return trial
