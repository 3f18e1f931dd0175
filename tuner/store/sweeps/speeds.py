"""Speeds are compared only where they were measured on one type of GPU."""

from collections.abc import Iterable, Mapping, Sequence

from tuner.search.requirements import may_be_a_speed
from tuner.space import grid
from tuner.space.sweep import Sweep
from tuner.store.profile import JobRequest
from tuner.store.records import TrialRecord


def speeds_of(sweep: Sweep) -> list[str]:
    """The reported numbers in `search.require` and `search.trade_off` that may depend on the GPU."""
    names = [name for name in sweep.search.numbers if may_be_a_speed(name)]
    keys = {*sweep.fixed, *sweep.formulas, *grid.varying(sweep)} if names else set()
    return [name for name in names if name not in keys]


def speed_gpu(request: JobRequest, trials: Iterable[TrialRecord]) -> str:
    """The type of GPU whose speeds count: the first that the sweep asks for, or else that it got."""
    first = min((trial for trial in trials if trial.gpu), key=lambda trial: trial.first_started, default=None)
    return request.gpu_type or (first.gpu if first else "")


def is_on(gpu: str, trial: TrialRecord) -> bool:
    """Whether the trial's speeds were measured on that type, as far as is known."""
    return not gpu or trial.gpu in ("", gpu)


def without(speeds: Sequence[str], numbers: Mapping[str, float] | None) -> dict[str, float]:
    return {name: value for name, value in (numbers or {}).items() if name not in speeds}
