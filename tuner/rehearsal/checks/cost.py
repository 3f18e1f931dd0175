"""The time and memory of one training, and what the sweep will cost."""

from tuner.cluster.backend import backend_of
from tuner.common.wording import duration, hours, spell_bytes
from tuner.control.submission.submit import Setup
from tuner.rehearsal.checks.check import Check
from tuner.rehearsal.run import Run
from tuner.search.budget import most_cost, most_trainings
from tuner.space.sweep import Sweep


def full_seconds(run: Run, length: float | None) -> float | None:
    """How long the run would have taken to reach `length`, at its pace."""
    if run.is_complete:
        return run.seconds
    if not (run.timeline and length):
        return None
    (first_time, first), (last_time, last) = run.timeline[0], run.timeline[-1]
    pace = (last_time - first_time) / (last - first) if last > first else last_time / last
    return last_time + pace * max(0, length - last)


def sweep_cost(setup: Setup, sweep: Sweep, seconds: float) -> str:
    """The end of a sentence about one training of so many seconds. Empty if the sweep has no known size."""
    request = backend_of(setup.profile).resolve(setup.profile, sweep.resources, None)
    gpus, trainings = request.gpus * request.nodes, most_trainings(sweep)
    if (cost := most_cost(sweep, seconds / 3600 * max(gpus, 1))) is None:
        return ""
    parallel = min(request.parallel, trainings or 10**9)
    return (
        f"; at that pace the sweep{f' of {trainings} trainings' * bool(trainings)} takes at most "
        f"{hours(cost)} {'GPU-hours' if gpus else 'hours'}, or "
        f"{duration(3600 * cost / max(gpus, 1) / parallel)} with "
        f"{parallel} at a time and no queue"
    )


def cost_check(setup: Setup, sweep: Sweep, run: Run, seconds: float | None, *, continues: bool) -> Check:
    received = run.received
    peaks = {
        "memory": max([run.record.peak_memory * 2**20, *received.all("memory")]),
        "GPU memory": max([0, *received.all("gpu_memory")]),
    }
    memory = " and ".join(f"{spell_bytes(peak)} of {name}" for name, peak in peaks.items() if peak)
    memory = f", with {memory} at its peak" * bool(memory)
    if seconds is None:
        return Check("cost", None, f"a training takes more than {duration(run.seconds)}{memory}")
    detail = f"a full training takes about {duration(seconds)}{memory}{sweep_cost(setup, sweep, seconds)}"
    limit = backend_of(setup.profile).resolve(setup.profile, sweep.resources, None).time
    if seconds > limit and not continues:
        return Check("cost", False, f"{detail}. A job lasts only {duration(limit)}, so raise resources.time")
    return Check("cost", True, detail)
