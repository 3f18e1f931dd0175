"""What goes on. For `asha` in `space.sweep.STOPPINGS`, `asha.py` holds `AshaStopper`, and so on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module

from tuner.search.history import TrialView, Verdict
from tuner.search.study import Study
from tuner.space.sweep import SearchSpec


class Stopper(ABC):
    """Decides which trials go on. `may_start` says whether a freed worker could start a new trial."""

    pauses = False  # True: a trial is paid for from rung to rung, not to its end

    def __init__(self, search: SearchSpec) -> None:
        self.search = search

    @abstractmethod
    def rungs(self, study: Study, trial: TrialView) -> Sequence[float]:
        """The progress from which on the trial is judged once more, in order."""

    @abstractmethod
    def judge(self, study: Study, trial: TrialView, may_start: bool) -> Verdict:
        """The verdict on a running trial that has passed a rung. In `study` it is paused."""

    def promotions(self, study: Study, may_start: bool) -> list[TrialView]:
        """The paused trials that go on before another starts, the most deserving first."""
        return study.best_first(study.paused)


def stopper_for(search: SearchSpec) -> Stopper:
    module = import_module(f"{__name__}.{search.stopping}")
    return getattr(module, search.stopping.title().replace("_", "") + "Stopper")(search)
