"""Reading one trial's curve. Scores are signed so that higher is better, whatever the goal."""

from bisect import bisect_left
from collections.abc import Iterable
from operator import itemgetter

from tuner.errors import did_you_mean
from tuner.search.history import Seen
from tuner.space.sweep import SearchSpec

# A lost node or a full disk says nothing about the values that were being tried.
_CAUSES_IN_THE_VALUES = ("gpu_memory", "host_memory", "program", None)


def sign_of(search: SearchSpec) -> int:
    return 1 if search.goal == "max" else -1


def epochs_done(trial: Seen) -> int:
    return trial.curve[-1][0] if trial.curve else 0


def best_score(trial: Seen, sign: int) -> float:
    """Of the best epoch, which is what `tune best` ranks by."""
    return sign * (max if sign > 0 else min)(map(itemgetter(1), trial.curve))


def score_at(trial: Seen, epoch: int, sign: int) -> float:
    """At the first report from that epoch on (a program may skip some), or else at the last."""
    index = bisect_left(trial.curve, epoch, key=itemgetter(0))
    return sign * trial.curve[min(index, len(trial.curve) - 1)][1]


def broke(trial: Seen) -> bool:
    """Whether it ended badly in a way that similar values would repeat."""
    return trial.state == "diverged" or (trial.state == "failed" and trial.cause in _CAUSES_IN_THE_VALUES)


def can_go_on(trial: Seen) -> bool:
    """Whether a free worker could take it up from where it stands."""
    return trial.own and trial.state == "paused"


def missing_metric(metric: str, reported: Iterable[str]) -> str:
    """What to tell someone whose program finished without ever reporting the search's metric."""
    keys = sorted(set(reported) - {"epoch"})
    if not keys:
        example = f'{{"epoch": 1, "{metric}": 0.5}}'
        return f"the program reported no metric; have it append lines such as {example} to $TUNE_METRICS"
    return (
        f"the program never reported {metric}, only {', '.join(keys)}; "
        f"set search.metric to one of those{did_you_mean(metric, keys)}"
    )
