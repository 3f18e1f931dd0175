"""`search.then`: what the first stage keeps back for the second, and what it hands on."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from tuner.search import pareto
from tuner.search.baseline import baseline_params, is_baseline
from tuner.search.confirm import finalists
from tuner.search.domain import Domain, is_number
from tuner.search.history import TrialView
from tuner.search.objective import Objective, configuration
from tuner.search.requirements import second_score
from tuner.search.study import Study
from tuner.space.conditions import allows
from tuner.space.sweep import Params, Promoted, Sweep

_SAFETY = 1.25  # the second stage's cost is only a guess
_MOST_KEPT = 0.8  # of the budget
_KEPT_UNTIMED = 0.5


def hours_to_keep(sweep: Sweep, study: Study, already_spent: float) -> float:
    """A training's cost is taken to grow with each number that `set` raises, and with an image's area."""
    search = sweep.search
    if not (search.then and search.gpu_hours):
        return 0.0
    budget = max(0.0, search.gpu_hours - already_spent)  # by the second stage, before the first went on
    if search.then.gpu_hours or not study.usual_training:
        return search.then.gpu_hours or _KEPT_UNTIMED * budget
    usual = Domain(sweep).complete({})
    growth = math.prod(
        max(1, value / usual[key]) ** (2 if key == "image_size" else 1)
        for key, value in search.then.set.items()
        if is_number(value) and is_number(usual.get(key)) and usual[key] > 0 and key != "seed"
    )
    extra, confirm = bool(search.baseline), search.confirm
    trainings = search.then.top + extra
    trainings += (min(confirm.top, search.then.top) + extra) * confirm.seeds if confirm else 0
    return min(_SAFETY * trainings * growth * study.usual_training, _MOST_KEPT * budget)


def first_stage(sweep: Sweep) -> Sweep:
    """Confirming is the last stage's."""
    return replace(sweep, search=replace(sweep.search, confirm=None)) if sweep.search.then else sweep


def barred(sweep: Sweep, history: Sequence[TrialView], changed: Params) -> list[TrialView]:
    """The finalists that would break `search.where` with the next stage's values."""
    return [trial for trial in finalists(sweep.search, history) if not _may_go_on(sweep, trial, changed)]


def _may_go_on(sweep: Sweep, trial: TrialView, changed: Params) -> bool:
    return allows(sweep.search.where, trial.params | changed)


def promoted(sweep: Sweep, history: Sequence[TrialView], top: int, changed: Params) -> list[Promoted]:
    """The best, or under a trade-off the front, and the baseline beside them.

    Of trials that differ only in what is `changed`, the best stands for all.
    """
    objective, trade_off = Objective.of(sweep.search), sweep.search.trade_off
    ranked = [trial for trial in finalists(sweep.search, history) if _may_go_on(sweep, trial, changed)]
    distinct: dict[Hashable, TrialView] = {}
    for trial in ranked:
        if not is_baseline(sweep, trial.params):
            distinct.setdefault(configuration(trial.params | changed), trial)
    chosen = list(distinct.values())
    if trade_off:
        pairs = {n: (-n, second_score(trade_off, trial.facts)) for n, trial in enumerate(chosen)}
        chosen = [chosen[n] for layer in pareto.layers(pairs) for n in pareto.spread(layer)]
    ids = {trial.id for trial in chosen[:top]}
    kept = (t for t in ranked if t.id in ids or (baseline_params(sweep) and is_baseline(sweep, t.params)))
    return [Promoted(trial.params, objective.point(trial.curve)[1]) for trial in kept]
