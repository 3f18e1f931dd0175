"""One row of a ranking: a trial, or all the runs of one configuration, with their repeats."""

import re
import statistics
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from tuner.common.state import State
from tuner.metrics.records import Curve
from tuner.report.load.results import Result, text_of
from tuner.search.domain import hashable
from tuner.search.objective import Estimate, estimate
from tuner.search.over import Over
from tuner.store.sweeps.history import view_of

_PERCENTAGE = re.compile(r"(^|[\W_])(top_?\d+|acc\d*|accuracy)$", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Standing:
    result: Result  # the completed run that stands for it: this one is retrained or exported
    value: float  # the mean, if it has several runs
    runs: Sequence[Result] = ()  # in any state, without the repeats
    merged_over: Sequence[str] = ()  # the keys in which its runs differ; none for a single trial
    seeds: Sequence[float] = ()  # the values that `estimate` is of
    is_fresh: bool = False  # whether those are fresh seeds, which played no part in choosing it
    diverged_seeds: int = 0
    failed_seeds: int = 0
    broken_seeds: int = 0  # those that diverged, or failed in a way that their values may have caused
    open_seeds: int = 0  # repeats that have not ended, or were called off
    estimate: Estimate | None = None
    half_width: float | None = None  # of the interval, before it was kept within 0 to 100
    # Set once the others are known
    group: str = ""  # the name of the group in which `rank` counts
    rank: int = 0
    easy_by: float = 0.0  # what its mean owes to having had other folds or seeds than the best has
    tied: bool | None = None  # with its group's winner; None where the seeds are too few to tell
    overtaken_by: "Standing | None" = field(default=None, repr=False)  # below it, yet ahead of its repeats

    @property
    def score(self) -> float:
        """The best guess of what training it again would give."""
        return self.estimate.mean if self.estimate and self.is_fresh else self.value - self.easy_by

    @property
    def completed(self) -> list[Result]:
        return [run for run in self.runs if run.is_complete]

    @property
    def spread(self) -> float | None:
        """The standard deviation of its completed runs, if they are several."""
        values = _values(self.runs)
        return statistics.stdev(values) if values[1:] else None

    @property
    def is_raced(self) -> bool:
        """True if it is a configuration of a search with `search.over`."""
        over = self.result.sweep.sweep.search.over
        return bool(over) and over.keys() <= set(self.merged_over)

    @property
    def is_baseline(self) -> bool:
        return any(run.is_baseline for run in self.runs)

    @property
    def was_repeated(self) -> bool:
        return any(run.repeats for run in self.runs)

    @property
    def is_confirmed(self) -> bool:
        """True if its repeats all completed, and bore its rank out."""
        doubts = self.diverged_seeds or self.failed_seeds or self.open_seeds or self.overtaken_by
        return self.is_fresh and len(self.seeds) > 1 and not doubts

    @property
    def basis(self) -> str:
        """What each of `seeds` is, as a noun."""
        return "fresh seed" if self.is_fresh else "seed" if [*self.merged_over] == ["seed"] else "run"

    def by_run(self) -> dict[Hashable, float]:
        """The value of each completed run, under the seed or fold that it had."""
        return {
            hashable([run.get(key) for key in self.merged_over]): run.value
            for run in self.completed
            if run.value is not None
        }

    def name_for(self, reader: "Standing") -> str:
        """How to refer to it beside another. A rank means something only within its group."""
        rank = f"#{self.rank}"
        return (
            rank if self.group == reader.group else f"{rank} of {self.group} ({self.result.record.short_id})"
        )

    def curves(self) -> tuple[Curve, Curve, Curve]:
        """The lowest, the mean and the highest of its completed runs, as far as all of them go."""
        import numpy as np

        runs = [np.transpose(run.curve) for run in self.completed]
        shortest = min((places for places, _ in runs), key=lambda places: places[-1])
        table = np.array([np.interp(shortest, *run) for run in runs])
        low, mean, high = (
            list(zip(shortest.tolist(), row.tolist(), strict=True))
            for row in (table.min(axis=0), table.mean(axis=0), table.max(axis=0))
        )
        return low, mean, high

    def as_result(self) -> Result:
        """Its trial as it is drawn: with the mean curve, if it has several runs."""
        if len(self.completed) == 1:
            return self.result
        curve = self.curves()[1]
        place, value = self.result.objective.point(curve)
        return replace(
            self.result, curve=curve, value=value, value_epoch=int(place) if place % 1 == 0 else place
        )


def configurations(trials: Sequence[Result], *, merge_seeds: bool, by: Sequence[str]) -> list[Standing]:
    """A standing for each trial or configuration that may be ranked. Keys in `by` are never merged."""
    alike: dict[Hashable, tuple[list[str], list[Result]]] = {}
    for trial in trials:
        over = trial.sweep.sweep.search.over
        keys = [key for key in dict.fromkeys([*over, *["seed"] * merge_seeds]) if key not in by]
        alike.setdefault(configuration_of(trial, keys) if keys else trial, (keys, []))[1].append(trial)
    return list(filter(None, (_standing(runs, keys) for keys, runs in alike.values())))


def configuration_of(trial: Result, ignored: Sequence[str]) -> Hashable:
    """Equal for the trials of one folder and model that differ only in the `ignored` keys."""
    values = {key: value for key, value in trial.record.params.items() if key not in ignored}
    return id(trial.folder), trial.record.run, hashable(values)


def _standing(runs: list[Result], merged_over: list[str]) -> Standing | None:
    if runs[0].sweep.sweep.search.over:
        over = Over(runs[0].sweep.sweep)
        # A fold that the entry no longer lists would make the means unlike.
        numbers = {run: number for run in runs if (number := over.number(run.record.params)) is not None}
        runs = sorted(numbers, key=numbers.__getitem__)
    complete = [run for run in runs if run.is_complete]
    return measured(runs, merged_over) if complete and not any(run.unmet for run in complete) else None


def measured(runs: list[Result], merged_over: list[str]) -> Standing:
    """The standing of these runs, of which at least one has completed, before it has a rank."""
    complete = [run for run in runs if run.is_complete]
    values = _values(complete)
    is_raced = runs[0].sweep.sweep.search.over
    result = complete[0] if is_raced else min(complete, key=lambda run: run.sort_key)
    standing = Standing(result, statistics.fmean(values), runs, merged_over)
    repeats = [repeat for run in runs for repeat in run.repeats]
    if repeats or merged_over:
        fresh = _fresh_values(repeats)
        standing.is_fresh, standing.seeds = bool(fresh), fresh or (values if merged_over else ())
        states = Counter(each.record.state for each in runs + repeats)
        standing.diverged_seeds, standing.failed_seeds = states[State.DIVERGED], states[State.FAILED]
        standing.broken_seeds = sum(view_of(each.record, 0).broke for each in runs + repeats)
        ended = (State.DIVERGED, State.FAILED)
        standing.open_seeds = sum(not each.is_complete and each.record.state not in ended for each in repeats)
    if standing.seeds:
        standing.estimate = known = estimate(standing.seeds)
        if known.low is not None and known.high is not None:
            standing.half_width = known.high - known.mean
            if _PERCENTAGE.search(result.metric) and all(0 <= value <= 100 for value in standing.seeds):
                standing.estimate = replace(known, low=max(known.low, 0.0), high=min(known.high, 100.0))
    return standing


def _fresh_values(repeats: Sequence[Result]) -> list[float]:
    """A value for each fresh seed. Over folds it is their mean, once that seed has completed all."""
    folds = len(Over(repeats[0].sweep.sweep).for_one_seed) if repeats else 1
    if folds == 1:
        return _values(repeats)
    by_seed: dict[str, list[Result]] = {}
    for repeat in repeats:
        by_seed.setdefault(text_of(repeat.get("seed")), []).append(repeat)
    return [statistics.fmean(values) for values in map(_values, by_seed.values()) if len(values) == folds]


def _values(results: Sequence[Result]) -> list[float]:
    return [each.value for each in results if each.is_complete and each.value is not None]
