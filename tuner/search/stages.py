"""What a stage of `search.then` or `search.scales` keeps back for the later ones, and what it hands on."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from tuner.common.state import State
from tuner.search import pareto
from tuner.search.baseline import is_baseline
from tuner.search.configurations import Configurations
from tuner.search.confirm import best_configurations
from tuner.search.domain import Domain, is_number
from tuner.search.history import TrialView
from tuner.search.objective import configuration
from tuner.search.requirements import second_score
from tuner.search.samplers import Sampler, load_scipy_with_one_thread, sampler_for
from tuner.search.study import Study
from tuner.space import grid
from tuner.space.stages import carried_over, later_names, own_part, with_promoted
from tuner.space.sweep import Measured, Params, Promoted, Sweep, Training

_SAFETY = 1.25  # the second stage's cost is only a guess
_MOST_KEPT = 0.8  # of the budget
_KEPT_UNTIMED = 0.5
_KEPT_FOR_SCALES = 0.5  # of what is left. This stops running trials; `scales/shares.py` starts fewer.


def hours_to_keep(sweep: Sweep, study: Study, already_spent: float) -> float:
    """The GPU-hours to keep back for the later stages.

    For `then`, a training's cost is taken to grow with each number that `set` raises, and with area.
    """
    search = sweep.search
    if not (later_names(sweep) and search.gpu_hours):
        return 0.0
    budget = max(0.0, search.gpu_hours - already_spent)  # by the other stages
    if search.then is None:
        return _KEPT_FOR_SCALES * budget
    if search.then.gpu_hours or not study.usual_training:
        return search.then.gpu_hours or _KEPT_UNTIMED * budget
    usual = Domain(sweep).complete({})
    growth = math.prod(
        max(1, value / usual[key]) ** (2 if key == "image_size" else 1)
        for key, value in search.then.set.items()
        if is_number(value) and is_number(usual.get(key)) and usual[key] > 0 and key != "seed"
    )
    extra, confirm = bool(search.baseline), search.confirm
    trainings = (search.then.top + extra) * len(study.over.runs)
    repeats = confirm.seeds * len(study.over.for_one_seed) if confirm else 0
    trainings += (min(confirm.top, search.then.top) + extra) * repeats if confirm else 0
    return min(_SAFETY * trainings * growth * study.usual_training, _MOST_KEPT * budget)


def sampler_of(sweep: Sweep) -> Sampler:
    """The sweep's sampler.

    Under `search.scales`, a method other than `auto` searches only the first scale.
    """
    if not (sweep.search.scales and sweep.search.method == "auto"):
        return sampler_for(sweep)
    load_scipy_with_one_thread()
    from tuner.search.scales.sampler import ScalesSampler

    return ScalesSampler(sweep)


def handed_on(sweep: Sweep, history: Sequence[TrialView], later: Sweep) -> Sweep:
    """The next stage, once it has been given what this one found."""
    assert later.stage
    if then := sweep.search.then:
        return with_promoted(later, promoted(sweep, history, then.top, then.set))
    scales = [
        *(sweep.stage.measured if sweep.stage else []),
        measured(sweep, Study(own_part(sweep), history)),
    ]
    has_result = any(each.score is not None for scale in scales for each in scale.trainings)
    return replace(later, stage=replace(later.stage, measured=scales if has_result else []))


def measured(sweep: Sweep, study: Study) -> Measured:
    """What a scale's ended trainings showed. Stopped and running ones are left out: early scores mislead."""
    keys, trainings = grid.varying(sweep), []
    for trial in study.trials:
        is_whole = trial.state == State.COMPLETED and bool(trial.curve)
        if is_whole or trial.broke:
            params = {key: trial.params[key] for key in keys if key in trial.params}
            trainings.append(Training(params, trial.score(study.objective) if is_whole else None))
    return Measured(trainings, study.usual_training, study.spent)


def shortfall(sweep: Sweep, study: Study) -> str:
    """For a stage that has ended, why the later ones get less than its user will expect."""
    then = sweep.search.then
    if then and (left_out := barred(sweep, study.history, then.set)):
        return f"search.where keeps {len(left_out)} of the completed trials out of the second stage"
    if sweep.search.scales and sweep.search.gpu_hours and not (study.trials or later_names(sweep)):
        return "the gpu_hours budget left nothing for the last scale; `tune resume --gpu-hours N` raises it"
    return ""


def barred(sweep: Sweep, history: Sequence[TrialView], changed: Params) -> list[TrialView]:
    """The finalists that would break `search.where` with the next stage's values."""
    return [
        trial for trial, _ in best_configurations(sweep, history) if not _may_go_on(sweep, trial, changed)
    ]


def _may_go_on(sweep: Sweep, trial: TrialView, changed: Params) -> bool:
    return carried_over(sweep, sweep.fixed | trial.params, changed) is not None


def _in_order(sweep: Sweep, history: Sequence[TrialView]) -> list[tuple[TrialView, float]]:
    """A trial and the value of each configuration that may go on, in the order of `tune best`."""
    if not sweep.search.over:
        return best_configurations(sweep, history)
    raced = Configurations(sweep, history)
    return [(each.first, raced.expected(each)) for each in raced.in_order(sweep.search.top or 1)]


def promoted(sweep: Sweep, history: Sequence[TrialView], top: int, changed: Params) -> list[Promoted]:
    """The best, or under a trade-off the front, and the baseline beside them.

    Of trials that differ only in what is `changed`, the best stands for all.
    """
    best, trade_off = _in_order(sweep, history), sweep.search.trade_off
    ranked = [trial for trial, _ in best if _may_go_on(sweep, trial, changed)]
    distinct: dict[Hashable, TrialView] = {}
    for trial in ranked:
        if not is_baseline(sweep, trial.params):
            distinct.setdefault(
                configuration(carried_over(sweep, sweep.fixed | trial.params, changed) or {}), trial
            )
    chosen = list(distinct.values())
    if trade_off:
        pairs = {n: (-n, second_score(trade_off, trial.facts)) for n, trial in enumerate(chosen)}
        chosen = [chosen[n] for layer in pareto.layers(pairs) for n in pareto.spread(layer)]
    ids = {trial.id for trial in chosen[:top]}
    ids |= {trial.id for trial in ranked if is_baseline(sweep, trial.params)}
    return [Promoted(trial.params, value) for trial, value in best if trial.id in ids]
