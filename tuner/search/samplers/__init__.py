"""What to try. For `tpe` in `space.sweep.METHODS`, `tpe.py` holds `TpeSampler`, and so on."""

import os
from abc import ABC, abstractmethod
from importlib import import_module

from tuner.search.domain import Domain
from tuner.search.history import Step
from tuner.search.stoppers import Stopper, stopper_for
from tuner.search.study import Study
from tuner.space.sweep import Sweep

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


class Sampler(ABC):
    """Proposes trials. Every worker has its own, so what one remembers must never change its answers."""

    learns = False  # True: what it proposes depends on the scores

    def __init__(self, sweep: Sweep) -> None:
        self.search = sweep.search
        self.domain = Domain(sweep)

    def stopper(self) -> Stopper:
        return stopper_for(self.search)

    @abstractmethod
    def starting_point(self, study: Study) -> Step | None:
        """What goes before any promotion, such as an untried point of `search.start`."""

    @abstractmethod
    def next_step(self, study: Study) -> Step | None:
        """The next trial to start. Asked while one may."""

    @abstractmethod
    def has_untried(self, study: Study) -> bool:
        """Whether it would add another trial. Asked often, so it must be cheap."""

    @abstractmethod
    def most_left(self, study: Study) -> float:
        """How many more trials it could start, budgets apart."""


def sampler_for(sweep: Sweep) -> Sampler:
    if not sweep.search.is_exhaustive:
        load_scipy_with_one_thread()
    module = import_module(f"{__name__}.{sweep.search.method}")
    return getattr(module, sweep.search.method.title().replace("_", "") + "Sampler")(sweep)


def load_scipy_with_one_thread() -> None:
    """Import SciPy with one thread. The worker's cores are the trial's, which must not inherit the limit."""
    before = {name: os.environ[name] for name in _THREADS if name in os.environ}
    os.environ.update(dict.fromkeys(_THREADS, "1"))
    try:
        import_module("scipy.linalg")  # NumPy and SciPy each read these once, as they are loaded
    finally:
        for name in _THREADS:
            del os.environ[name]
        os.environ.update(before)
