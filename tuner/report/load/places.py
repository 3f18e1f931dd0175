"""Where each paused or stopped trial stood among the trials that came as far."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.common.state import State
from tuner.common.wording import value_format
from tuner.search.objective import Objective
from tuner.store.records import TrialRecord

HELD = (State.PAUSED, State.STOPPED)


@dataclass(frozen=True)
class Places:
    """One sweep's trials, judged by the sweep's own metric, whatever is being shown."""

    trials: Sequence[TrialRecord]
    objective: Objective
    progress_name: str

    @cached_property
    def in_words(self) -> dict[str, str]:
        """By trial id, such as ": number 5 of the 9 that reached epoch 3, with loss 0.4"."""
        return _places(self.trials, self.objective, self.progress_name)


def _places(trials: Sequence[TrialRecord], objective: Objective, progress_name: str) -> dict[str, str]:
    import numpy as np

    rivals = [each for each in trials if each.curve and not each.confirms]
    held = [each for each in rivals if each.state in HELD]
    places = np.unique([each.curve[-1][0] for each in held])
    scores = np.full((len(rivals), len(places)), np.nan)
    for row, rival in zip(scores, rivals, strict=True):
        epochs, values = np.transpose(rival.curve)
        reached = places <= epochs[-1]
        row[reached] = objective.sign * values[np.searchsorted(epochs, places[reached])]
    written = value_format(each.curve[-1][1] for each in rivals)
    found = {}
    for trial in held:
        epoch, value = trial.curve[-1]
        there = scores[:, np.searchsorted(places, epoch)]
        place, among = 1 + (there > objective.sign * value).sum(), (~np.isnan(there)).sum()
        found[trial.id] = (
            f": number {place:,} of the {among:,} that reached {progress_name} {epoch:.8g}, "
            f"with {objective.metric} {written(value)}"
        )
    return found
