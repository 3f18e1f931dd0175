"""`search.from`: the best trials of earlier sweeps, which `auto` starts with."""

from collections.abc import Sequence

from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.study import Study
from tuner.space.sweep import EarlierSweep, EarlierTrial, Params, Sweep

MOST_TRIALS = 2  # that are taken from one earlier sweep
FEWEST_TRIALS = 3  # that it must have, for its best to mean anything


def summarise(name: str, theirs: Sweep, history: Sequence[TrialView], ours: Sweep) -> EarlierSweep:
    """An earlier sweep's trials that have a result, best first by its metric, with the keys we search."""
    study, keys = Study(theirs, history), Domain(ours).keys
    ranked = reversed(study.by_merit([trial for trial in study.begun if trial.has_result]))
    return EarlierSweep(
        name, [EarlierTrial({k: v for k, v in t.params.items() if k in keys}) for t in ranked]
    )


def best_points(sweep: Sweep, domain: Domain) -> list[Params]:
    """The earlier sweeps' best, moved into our ranges. A key that they lack gets the middle of its range."""
    trials = (
        trial for place in range(MOST_TRIALS) for each in sweep.earlier for trial in each.trials[place:][:1]
    )
    found = ([axis.locate(trial.params) for axis in domain.axes] for trial in trials)
    return [domain.params_at([0.5 if at is None else min(max(at, 0), 1) for at in point]) for point in found]


def shared_keys(trials: Sequence[Params], ours: Sweep) -> list[str]:
    """The keys that we search, and of which the trials have several values that we can place."""
    shared = []
    for axis in Domain(ours).axes:
        if len({axis.locate(params) for params in trials} - {None}) > 1:
            shared += axis.keys
    return list(dict.fromkeys(shared))
