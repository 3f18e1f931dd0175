"""How short a job may be, and how much memory it asks for, from what the sweep's trials have shown."""

import math
from collections.abc import Collection
from dataclasses import replace

from tuner.cluster.allocation import Need
from tuner.store.profile import JobRequest
from tuner.store.records import TrialRecord
from tuner.store.sweeps.continuing import Continuing
from tuner.store.sweeps.live import LiveSweep

FIRST_MIN_TIME = 600  # seconds, until a start, a stretch between saves and a save have all been timed
MOST_OVERHEAD = 0.1  # of a short job
# A short job spends its place in the queue, and Slurm 22.05's backfill never gives it more than its least.
MOST_WAIT_RATIO = 3
# Minutes. The steps are coarse, so that waiting jobs are not updated after every trial.
_STEPS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 60, 90)


def sized(need: Need, live: LiveSweep) -> Need:
    """`need`, with the range of time and the memory that the sweep's next jobs should ask for."""
    version = live.version
    known = Continuing(live.folder, version).known()
    trials = [trial for trial in live.records.values() if trial.attempts and version.counts(trial)]
    continues = known.continues if known else None
    shortest = shortest_job(version.request, version.profile.min_time, continues, trials)
    memory = max((trial.memory_needed for trial in trials), default=0) if version.request.may_grow else 0
    return replace(
        need,
        min_time=0 if version.rehearsal else shortest,
        memory=memory if memory > (version.request.memory or 0) else 0,
    )


def may_be_cut(request: JobRequest, continues: bool | None) -> bool:
    """Whether trials may run in a job that is shorter than `time`. `continues` is None until it is known."""
    if request.min_time is None:
        return continues is True
    return request.min_time > 0 and continues is not False


def shortest_job(
    request: JobRequest, sites_least: int, continues: bool | None, trials: Collection[TrialRecord]
) -> int:
    """The seconds for `--time-min`, in whole minutes. 0 where a job must have its whole time."""
    if not may_be_cut(request, continues):
        return 0
    if not request.min_time and any(
        each.timing and each.timing.wait_ratio > MOST_WAIT_RATIO for each in trials
    ):
        return 0
    seconds = request.min_time or _worth_having(trials)
    if request.keeps_grace:
        seconds = max(seconds, 2 * request.grace_time)
    seconds = 60 * math.ceil(max(seconds, sites_least) / 60)
    return seconds if seconds < request.time else 0


def _worth_having(trials: Collection[TrialRecord]) -> int:
    """The length of job of which the overhead of the slowest trial is at most a tenth."""
    timings = [trial.timing for trial in trials if trial.timing]
    seconds = max((each.start + each.stretch for each in timings), default=0.0)
    saves = [each.save for each in timings if each.save is not None]
    minutes = (seconds + max(saves, default=0.0)) / MOST_OVERHEAD / 60
    minutes = next((step for step in _STEPS if step >= minutes), 60 * math.ceil(minutes / 60))
    return max(60 * int(minutes), 0 if saves else FIRST_MIN_TIME)
