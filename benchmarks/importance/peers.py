"""Optuna's evaluators on the same trials. Its fANOVA needs scikit-learn."""

import warnings
from collections.abc import Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.importance import FanovaImportanceEvaluator, PedAnovaImportanceEvaluator, get_param_importances

from tuner.common.state import State
from tuner.report.analysis.effects.rungs import Run
from tuner.search.objective import Objective
from tuner.space.sweep import Sweep


def peer_shares(sweep: Sweep, runs: Sequence[Run]) -> dict[str, dict[str, float]]:
    """On the completed trials, as Optuna does it, and then also with the stopped at what they reached."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    objective, found = Objective.of(sweep.search), {}
    distributions: dict[str, BaseDistribution] = {
        key: FloatDistribution(bounds.low, bounds.high, log=bounds.log)
        for key, bounds in sweep.ranges.items()
    }
    distributions |= {key: CategoricalDistribution(values) for key, values in sweep.choices.items()}
    for key in dict.fromkeys(key for case in sweep.cases for key in case):
        distributions[key] = CategoricalDistribution(
            sorted({case[key] for case in sweep.cases if key in case})
        )
    completed = [run for run in runs if run.state == State.COMPLETED]
    for which, chosen in (("completed", completed), ("all", [run for run in runs if run.curve])):
        study = optuna.create_study(direction="maximize")
        for run in chosen:
            given = {key: each for key, each in distributions.items() if key in run.params}
            params, value = {key: run.params[key] for key in given}, objective.score(run.curve)
            study.add_trial(optuna.trial.create_trial(params=params, distributions=given, value=value))
        with warnings.catch_warnings(action="ignore"):
            for name, evaluator in (
                ("fANOVA", FanovaImportanceEvaluator(seed=0)),
                ("PED-ANOVA", PedAnovaImportanceEvaluator()),
            ):
                try:
                    found[f"{name}, {which}"] = get_param_importances(study, evaluator=evaluator)
                except (ValueError, RuntimeError):  # too few trials, or all level: it gives no answer
                    found[f"{name}, {which}"] = {}
    return found
