"""`search.from`: an earlier sweep, cut down to what `auto` can learn from it."""

import math
from collections.abc import Sequence

from tuner.common.state import State
from tuner.search.auto.looks import BROKE, look_points, read_row
from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.study import Study
from tuner.space.sweep import EarlierSweep, EarlierTrial, Params, Sweep

MOST_TRIALS = 300  # of one earlier sweep; they are frozen with ours
FEWEST_TRIALS = 3


def summarise(name: str, theirs: Sweep, history: Sequence[TrialView], ours: Sweep) -> EarlierSweep:
    """By its own metric and its own lengths. Of too many trials, those that came furthest are kept."""
    study, keys = Study(theirs, history), Domain(ours).keys
    trials = []
    for trial in study.begun:
        points = look_points(study.lengths.of(trial), None)
        is_complete = trial.state == State.COMPLETED
        if row := read_row(
            trial.curve, study.objective.sign, points, is_complete=is_complete, broke=trial.broke
        ):
            scores = [score for score in row.scores if math.isfinite(score)]
            params = {key: value for key, value in trial.params.items() if key in keys}
            trials.append(EarlierTrial(params, scores, BROKE in row.scores))
    furthest = sorted(range(len(trials)), key=lambda index: -len(trials[index].scores))[:MOST_TRIALS]
    return EarlierSweep(name, [trials[index] for index in sorted(furthest)])


def shared_keys(trials: Sequence[Params], ours: Sweep) -> list[str]:
    """Those that we search, and of which the trials have several values that we can place."""
    shared = []
    for axis in Domain(ours).axes:
        if len({axis.locate(params) for params in trials} - {None}) > 1:
            shared += axis.keys
    return list(dict.fromkeys(shared))
