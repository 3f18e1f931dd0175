"""Racing: which configurations get their further runs under `search.over`."""

import math
import statistics
from collections.abc import Iterator
from functools import cached_property

from tuner.common.state import State
from tuner.search.configurations import Configuration
from tuner.search.history import New, Run, Step
from tuner.search.objective import critical_t
from tuner.search.requirements import second_score
from tuner.search.study import Study

_SHARE = 1 / 3  # of `gpu_hours`, kept for racing as far as it is needed
_RISK = 0.05  # that a configuration which is left behind would have won
_SAFETY = 1.1  # on the hours that a challenger must leave to the finalists
_COMPLETED_PER_EARLY_RUN = 3


class Race:
    """Decides who gets further runs.

    The best so far, or finalists, get all theirs. A challenger that may overtake gets one more.
    """

    def __init__(self, study: Study) -> None:
        self._study, self._size = study, len(study.over.runs)
        found = study.configurations
        self._entrants = [each for each in found.all if not each.is_out] if found else []
        # A coarse metric may tie on the first few runs, which does not show that the others have no noise.
        is_measured = found and (found.noise or found.freedom >= self._size - 1)
        self._freedom = found.freedom if found and is_measured else 0

    @property
    def early_runs(self) -> int:
        """How many may start while the search goes on, so that one lucky run does not steer it."""
        return max(0, len(self._entrants) // _COMPLETED_PER_EARLY_RUN - len(self._study.further))

    def lacks_runs(self, has_more_to_try: bool) -> bool:
        """True if no configuration that may win has had all its runs, and one still could."""
        could = bool(self._entrants) or (has_more_to_try and bool(self._study.further))
        return could and not any(each.has_all_runs for each in self._entrants)

    def steps(self, hours: float) -> Iterator[Step]:
        """The runs that may start now within so many GPU-hours, the most telling first."""
        to_spend = hours - self._study.hours_to_confirm
        entrants = [each for each in self._entrants if self._hours_to_fill(each) <= max(0, to_spend)]
        if any(each not in entrants for each in self._essential(hours)):
            kept = [*entrants, *self._essential(hours)]
            entrants, to_spend = [each for each in self._entrants if each in kept], hours
        finalists, challengers = self._field(entrants)
        to_spare = to_spend - _SAFETY * sum(map(self._hours_to_fill, finalists))
        missing = {each: self._missing(each) for each in (*finalists, *challengers)}
        # A challenger gets one run at a time, and few are tried at once until the noise is known.
        idle = [each for each in challengers if len(each.scores) + len(missing[each]) == self._size]
        room = self._freedom + 2 - (len(challengers) - len(idle))
        turns = [(each, turn) for each in finalists for turn in range(len(missing[each]))]
        turns += [(each, 0) for each in idle]

        def promise(turn: tuple[Configuration, int]) -> float:
            return turn[0].estimate + self._error(self._size - len(missing[turn[0]]) + turn[1])

        for each, turn in sorted(turns, key=promise, reverse=True):
            cost = self._hours_per_run(each)
            if each in challengers:
                if room <= 0 or cost > to_spare:
                    continue
                room, to_spare = room - 1, to_spare - cost
            if cost <= hours:
                hours -= cost
                yield self._step(each, missing[each][turn])

    def hours_to_keep(self) -> float:
        """The GPU-hours to keep back for the race.

        That is a third of the budget, but no more than could be used, and enough for the finalists.
        """
        study = self._study
        if self._size == 1:
            return 0.0
        finalists, challengers = self._field(self._entrants)
        newcomers = sum(leader.state != State.COMPLETED for leader in study.leaders)
        usable = sum(map(self._hours_to_fill, [*finalists, *challengers])) + newcomers * self._hours_per_set
        share = _SHARE * study.budget - sum(run.gpu_hours for run in study.further)
        return max(min(share, usable), self.hours_for_best(study.finalist_count))

    def hours_for_best(self, count: int) -> float:
        """The hours to give so many of the best all their runs, counting those whose first has yet to end."""
        best = self._entrants[:count]
        return sum(map(self._hours_to_fill, best)) + (count - len(best)) * self._hours_per_set

    def _field(self, entrants: list[Configuration]) -> tuple[list[Configuration], list[Configuration]]:
        """The finalists, with the baseline, and the challengers."""
        study, search = self._study, self._study.search
        top = study.top_count
        finalists, challengers = [], []
        for place, each in enumerate(entrants):
            ahead = entrants[:place] if search.trade_off else entrants[: min(place, top)]
            if search.trade_off:  # only one that is as good in the other respect can beat it
                second = second_score(search.trade_off, each.first.facts)
                ahead = [c for c in ahead if second_score(search.trade_off, c.first.facts) >= second]
            if len(ahead) < top or self._is_baseline(each):
                finalists.append(each)
            elif not each.has_all_runs and self._may_overtake(each, ahead[top - 1]):
                challengers.append(each)
        return finalists, challengers

    def _essential(self, hours: float) -> list[Configuration]:
        """Those whose runs matter more than any confirmation: a winner, and the baseline if it also fits."""
        rivals = [each for each in self._entrants if not self._is_baseline(each)]
        furthest = sorted(rivals, key=lambda each: -len(each.scores))[:1]
        both = furthest + [each for each in self._entrants if self._is_baseline(each)]
        return both if sum(map(self._hours_to_fill, both)) <= hours else both[:1]

    def _is_baseline(self, each: Configuration) -> bool:
        baseline = self._study.baseline
        return baseline is not None and each.first.id == baseline.id

    def _may_overtake(self, each: Configuration, rival: Configuration) -> bool:
        error = math.hypot(self._error(len(each.scores)), self._error(len(rival.scores)))
        return not self._freedom or rival.estimate - each.estimate < self._critical * error

    @cached_property
    def _critical(self) -> float:
        return critical_t(self._freedom, 2 * _RISK)

    def _error(self, runs: int) -> float:
        """The standard error of a mean of so many runs, as an estimate of the mean of all."""
        return self._noise * math.sqrt(1 / runs - 1 / self._size)

    @cached_property
    def _noise(self) -> float:
        """The noise of one run. Until it is measured, all differences between configurations may be noise."""
        if self._study.configurations and self._freedom:
            return self._study.configurations.noise
        return statistics.pstdev(each.estimate for each in self._entrants)

    def _missing(self, each: Configuration) -> list[int]:
        """The numbers of its runs that are neither complete nor running."""
        started = {number for number, run in each.runs.items() if run.state == State.RUNNING}
        return [number for number in range(self._size) if number not in each.scores and number not in started]

    def _hours_per_run(self, each: Configuration) -> float:
        return self._study.hours_to_repeat(each.first)

    def _hours_to_fill(self, each: Configuration) -> float:
        return len(self._missing(each)) * self._hours_per_run(each)

    @property
    def _hours_per_set(self) -> float:
        return (self._size - 1) * self._study.usual_training

    def _step(self, each: Configuration, number: int) -> Step:
        if number in each.runs:
            return Run(each.runs[number].id)
        params = self._study.over.another_run(each.first.params, self._study.over.runs[number])
        return New(params, why="It is a further run of a configuration that may win.")
