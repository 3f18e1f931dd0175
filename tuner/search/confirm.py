"""Repeating the best configurations on seeds that played no part in choosing them."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from tuner.common.state import State
from tuner.search.baseline import is_baseline
from tuner.search.configurations import Configurations
from tuner.search.domain import has_values, hashable
from tuner.search.history import New, TrialView
from tuner.search.objective import Objective, configuration
from tuner.search.over import Over
from tuner.search.requirements import unmet
from tuner.space.sweep import SearchSpec, Sweep

FIRST_FRESH_SEED = 1001


def finalists(search: SearchSpec, history: Sequence[TrialView]) -> list[TrialView]:
    """A trial for each fully trained configuration that may win, the best first by its mean over seeds."""
    objective, groups = Objective.of(search), defaultdict(list)
    for trial in history:
        if trial.own and not trial.confirms and trial.state == State.COMPLETED and trial.curve:
            groups[configuration(trial.params)].append(trial)
    ranked = sorted(groups.values(), key=lambda g: objective.sort_key(objective.mean(t.curve for t in g)))
    done = [trial for trial in history if trial.own and trial.state == State.COMPLETED and trial.curve]
    broken = {configuration(trial.params) for trial in done if unmet(search, trial.facts)}  # on any seed
    return [group[0] for group in ranked if configuration(group[0].params) not in broken]


def best_configurations(sweep: Sweep, history: Sequence[TrialView]) -> list[tuple[TrialView, float]]:
    """A trial and the value of each fully trained configuration that may win, the best first.

    Under `search.over`, those that have had the most runs, which is all of them unless the budget ran out.
    """
    objective = Objective.of(sweep.search)
    if not sweep.search.over:
        return [(trial, objective.point(trial.curve)[1]) for trial in finalists(sweep.search, history)]
    return [(each.first, each.value) for each in Configurations(sweep, history).contenders]


def confirmations(sweep: Sweep, history: Sequence[TrialView]) -> list[New]:
    """The repeats still missing, a seed at a time, so that a budget that ends early treats all alike."""
    confirm, over = sweep.search.confirm, Over(sweep)
    if confirm is None:
        return []
    searched = [*over.runs, *(trial.params for trial in history if not trial.confirms)]
    seen = {hashable(params.get("seed")) for params in searched}
    unused = (seed for seed in itertools.count(FIRST_FRESH_SEED) if seed not in seen)
    fresh = list(itertools.islice(unused, confirm.seeds))

    def of_any_seed(trial: TrialView) -> Hashable:
        return over.configuration(over.another_run(trial.params, {"seed": 0}))

    repeated = defaultdict(list)
    own = {trial.id for trial in history if trial.own}
    for trial in history:
        if trial.confirms and (trial.own or trial.confirms in own):
            repeated[of_any_seed(trial)].append(trial.params)

    ranked = [trial for trial, _ in best_configurations(sweep, history)]
    searched_apart = [trial for trial in ranked if not _has_baseline_values(sweep, trial)]
    unbound = replace(sweep, search=replace(sweep.search, require=[]))  # it is the yardstick, win or not
    baselines = [t for t, _ in best_configurations(unbound, history) if _has_baseline_values(sweep, t)]
    missing, why = [], "It repeats a finalist on a fresh seed."
    for finalist in searched_apart[: confirm.top] + baselines:
        done = repeated[of_any_seed(finalist)]
        seeds = list(dict.fromkeys([*(params["seed"] for params in done), *fresh]))[: confirm.seeds]
        for values in (run | {"seed": seed} for seed in seeds for run in over.for_one_seed):
            if not any(has_values(params, values) for params in done):
                missing.append(New(over.another_run(finalist.params, values), finalist.id, why))
    return sorted(missing, key=lambda repeat: repeat.params["seed"])


def _has_baseline_values(sweep: Sweep, trial: TrialView) -> bool:
    """Whether the trial has the baseline's values, on whichever seed."""
    seed = {key: value for key, value in (sweep.search.baseline or {}).items() if key == "seed"}
    return is_baseline(sweep, trial.params | seed)
