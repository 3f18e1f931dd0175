"""Repeating the best configurations on seeds that played no part in choosing them."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence

from tuner.search.curves import best_score, sign_of
from tuner.search.domain import hashable
from tuner.search.history import New, Seen
from tuner.space.sweep import Params, Sweep

FIRST_FRESH_SEED = 1001


def apart_from_seed(params: Params) -> Hashable:
    """Equal for runs that differ only by seed."""
    return hashable({key: value for key, value in params.items() if key != "seed"})


def finalists(sweep: Sweep, history: Sequence[Seen], top: int) -> list[Seen]:
    """One trial for each of the best fully trained configurations, by its mean over any swept seeds."""
    sign = sign_of(sweep.search)
    groups = defaultdict(list)
    for trial in history:
        if trial.own and not trial.confirms and trial.state == "completed" and trial.curve:
            groups[apart_from_seed(trial.params)].append(trial)
    ranked = sorted(groups.values(), key=lambda group: -statistics.fmean(best_score(t, sign) for t in group))
    return [group[0] for group in ranked[:top]]


def confirmations(sweep: Sweep, history: Sequence[Seen], top: int, seeds: int) -> list[New]:
    """The repeats still missing, a seed at a time, so that a budget that ends early treats all alike."""
    searched = {hashable(trial.params.get("seed")) for trial in history if not trial.confirms}
    fresh = list(itertools.islice((n for n in itertools.count(FIRST_FRESH_SEED) if n not in searched), seeds))
    repeated = defaultdict(set)
    own = {trial.id for trial in history if trial.own}
    for trial in history:
        if trial.confirms and (trial.own or trial.confirms in own):
            repeated[apart_from_seed(trial.params)].add(trial.params.get("seed"))

    missing = []
    for finalist in finalists(sweep, history, top):
        done = repeated[apart_from_seed(finalist.params)]
        wanted = [seed for seed in fresh if seed not in done][: max(0, seeds - len(done))]
        missing += [New(sweep.fixed | finalist.params | {"seed": seed}, finalist.id) for seed in wanted]
    return sorted(missing, key=lambda repeat: repeat.params["seed"])
