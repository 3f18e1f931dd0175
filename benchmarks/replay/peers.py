"""Other libraries' searches, set up as their own documentation does."""

import math
from datetime import datetime
from typing import Any

from benchmarks.replay.engine import Recordings, Training
from benchmarks.replay.tasks import Task
from tuner.common.state import State


def _score(training: Training) -> float:
    is_broken = training.ending == State.DIVERGED or math.isnan(training.accuracy)
    return 0.0 if is_broken else training.accuracy


def suggest_all(trial: Any, space: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Have Optuna choose each value of a trial."""
    for key, spec in space.items():
        if "choices" in spec:
            trial.suggest_categorical(key, spec["choices"])
        else:
            suggest = trial.suggest_int if spec.get("type") == "int" else trial.suggest_float
            suggest(key, spec["low"], spec["high"], log=spec.get("log", False))
    return trial.params


class OptunaSearcher:
    """The TPE sampler with the Hyperband pruner."""

    library = "optuna"

    def __init__(self, task: Task, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(
            study_name=f"seed-{seed}",  # Hyperband's brackets are a hash of this name
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed),
            pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=task.longest),
        )
        self._pruned = optuna.trial.TrialState.PRUNED
        self._space = task.space
        self._recordings = Recordings(task)
        self._trials: list[optuna.Trial] = []

    def pick(self) -> Training:
        trial = self._study.ask()
        self._trials.append(trial)
        return self._recordings.start(suggest_all(trial, self._space))

    def report(self, training: Training) -> bool:
        trial = self._trials[training.number]
        if training.ending:
            self._study.tell(trial, _score(training))
            return False
        trial.report(training.accuracy, training.epochs)
        if trial.should_prune():
            self._study.tell(trial, state=self._pruned)
            return False
        return True


class CqrSearcher:
    """Syne Tune's ASHA with conformal quantile regression. It is told the values that were really trained."""

    library = "syne-tune"

    def __init__(self, task: Task, seed: int) -> None:
        from syne_tune.optimizer.baselines import ASHACQR

        space = {key: self._axis(spec) for key, spec in task.space.items()}
        self._scheduler = ASHACQR(space, "score", "epoch", task.longest, do_minimize=False, random_seed=seed)
        self._recordings = Recordings(task)
        self._trials: list[Any] = []

    def pick(self) -> Training:
        from syne_tune.backend.trial_status import Trial

        training = self._recordings.start(self._scheduler.suggest().config)
        self._trials.append(Trial(training.number, training.recording.params, datetime.now()))
        self._scheduler.on_trial_add(self._trials[-1])
        return training

    def report(self, training: Training) -> bool:
        trial, result = self._trials[training.number], {"score": _score(training), "epoch": training.epochs}
        if training.ending:
            self._scheduler.on_trial_complete(trial, result)
            return False
        return self._scheduler.on_trial_result(trial, result) == "CONTINUE"

    @staticmethod
    def _axis(spec: dict[str, Any]) -> Any:
        from syne_tune import config_space

        if "choices" in spec:
            return config_space.choice(spec["choices"])
        if spec.get("type") == "int":
            kind = config_space.lograndint if spec.get("log") else config_space.randint
        else:
            kind = config_space.loguniform if spec.get("log") else config_space.uniform
        return kind(spec["low"], spec["high"])


PEERS: dict[str, type[OptunaSearcher | CqrSearcher]] = {"optuna": OptunaSearcher, "cqr": CqrSearcher}
