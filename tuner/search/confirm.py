"""Repeating the best configurations on seeds that played no part in choosing them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tuner.common.state import State
from tuner.search.baseline import is_baseline
from tuner.search.domain import hashable
from tuner.search.history import New, TrialView
from tuner.search.objective import Objective, configuration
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


def confirmations(sweep: Sweep, history: Sequence[TrialView]) -> list[New]:
    """The repeats still missing, a seed at a time, so that a budget that ends early treats all alike."""
    confirm = sweep.search.confirm
    if confirm is None:
        return []
    searched = {hashable(trial.params.get("seed")) for trial in history if not trial.confirms}
    unused = (seed for seed in itertools.count(FIRST_FRESH_SEED) if seed not in searched)
    fresh = list(itertools.islice(unused, confirm.seeds))
    repeated = defaultdict(set)
    own = {trial.id for trial in history if trial.own}
    for trial in history:
        if trial.confirms and (trial.own or trial.confirms in own):
            repeated[configuration(trial.params)].add(trial.params.get("seed"))

    ranked = finalists(sweep.search, history)
    searched_apart = [trial for trial in ranked if not _has_baseline_values(sweep, trial)]
    unbound = finalists(replace(sweep.search, require=[]), history)  # it is the yardstick, win or not
    baselines = [trial for trial in unbound if _has_baseline_values(sweep, trial)]
    missing = []
    for finalist in searched_apart[: confirm.top] + baselines:
        done = repeated[configuration(finalist.params)]
        wanted = [seed for seed in fresh if seed not in done][: max(0, confirm.seeds - len(done))]
        why = "It repeats a finalist on a fresh seed."
        missing += [New(sweep.fixed | finalist.params | {"seed": seed}, finalist.id, why) for seed in wanted]
    return sorted(missing, key=lambda repeat: repeat.params["seed"])


def _has_baseline_values(sweep: Sweep, trial: TrialView) -> bool:
    """On whichever seed."""
    seed = {key: value for key, value in (sweep.search.baseline or {}).items() if key == "seed"}
    return is_baseline(sweep, trial.params | seed)
