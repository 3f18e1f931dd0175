"""A sweep's trials at one moment, sorted into what samplers, stoppers and the budget ask about."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice

from tuner.common.state import State
from tuner.search import pareto, requirements
from tuner.search.baseline import is_baseline
from tuner.search.configurations import Configurations
from tuner.search.history import TrialView
from tuner.search.lengths import Lengths
from tuner.search.objective import Objective
from tuner.search.over import Over
from tuner.space.sweep import Sweep

_ALIVE = (State.COMPLETED, State.RUNNING, State.PAUSED, State.PENDING)
_MOST_LEADERS = 3
_TRIALS_PER_LEADER = 4
_MOST_ON_A_FRONT = 6  # leaders, under a trade-off


class Study:
    def __init__(self, sweep: Sweep, history: Sequence[TrialView]) -> None:
        self.sweep = sweep
        self.search = sweep.search
        self.objective = Objective.of(sweep.search)
        self.over = Over(sweep)
        self.history = history
        self.configurations = Configurations(sweep, history) if sweep.search.over else None
        self._pooled = self.configurations.pooled(history) if self.configurations else history
        self.budget = sweep.search.gpu_hours or math.inf  # less what belongs to another stage
        self.own = [trial for trial in self._pooled if trial.own]
        self.trials: list[TrialView] = []  # one for each configuration: under `search.over`, its first run
        self.further: list[TrialView] = []  # the other runs
        self.repeats: list[TrialView] = []  # confirmations
        for trial in self.own:
            kind = self.trials if self.over.is_first(trial.params) else self.further
            (self.repeats if trial.confirms else kind).append(trial)
        self.waiting = [trial for trial in self.trials if trial.is_waiting]
        self.begun = [trial for trial in self.trials if not trial.is_waiting]
        self.paused = [trial for trial in self.begun if trial.state == State.PAUSED]

    @cached_property
    def running(self) -> list[TrialView]:
        return [trial for trial in self.own if trial.state == State.RUNNING]

    @cached_property
    def due_repetitions(self) -> list[TrialView]:
        """Confirmations and further runs that go on to their end. The race decides for a paused run."""
        further = [trial for trial in self.further if trial.is_under_way]
        return [trial for trial in self.repeats if trial.is_under_way or trial.is_promotable] + further

    @cached_property
    def baseline(self) -> TrialView | None:
        candidates = self.trials if self.search.baseline else []
        return next((trial for trial in candidates if is_baseline(self.sweep, trial.params)), None)

    @cached_property
    def pinned(self) -> list[TrialView]:
        """The trials that go to their end whatever they show: the baseline, and those that the user added."""
        return [trial for trial in self.trials + self.further if trial.is_added or trial is self.baseline]

    @property
    def has_only_pinned(self) -> bool:
        """True if the search has no trial of its own yet to set against the baseline or an added one."""
        going = (State.RUNNING, State.PAUSED, State.COMPLETED)
        pinned = {trial.id for trial in self.pinned}
        return bool(pinned) and all(trial.id in pinned for trial in self.begun if trial.state in going)

    @cached_property
    def ruled_out(self) -> set[str]:
        unmet = [each for each in self.configurations.all if each.is_unmet] if self.configurations else []
        return requirements.ruled_out(self.search, self.trials) | {each.first.id for each in unmet}

    @cached_property
    def second_scores(self) -> dict[str, float]:
        """Each trial's score on the trade-off's second number, by id. Empty without a trade-off."""
        trade_off = self.search.trade_off
        return (
            {t.id: requirements.second_score(trade_off, t.facts) for t in self.observed} if trade_off else {}
        )

    def order(self, scores: Mapping[str, float]) -> list[str]:
        """These ids, the most wanted first: front by front under a trade-off, and the ruled out last."""
        ids = sorted(scores, key=scores.__getitem__, reverse=True)
        if not (self.ruled_out or self.second_scores):
            return ids
        sound = [name for name in ids if name not in self.ruled_out and scores[name] > -math.inf]
        if self.second_scores:
            layers = pareto.layers({name: (scores[name], self.second_scores[name]) for name in sound})
            sound = [name for layer in layers for name in pareto.spread(layer)]
        return list(dict.fromkeys([*sound, *ids]))

    @cached_property
    def observed(self) -> list[TrialView]:
        """What a search may learn from: other sweeps' trials too."""
        return [trial for trial in self.related if not (trial.is_waiting or self.is_repetition(trial))]

    def is_repetition(self, trial: TrialView) -> bool:
        """True for a confirmation or a further run. Neither is ever paused for being behind."""
        return bool(trial.confirms) or not self.over.is_first(trial.params)

    @cached_property
    def lengths(self) -> Lengths:
        return Lengths(self.sweep, self.related)

    @cached_property
    def related(self) -> list[TrialView]:
        """This sweep's trials, and other sweeps' with the same fixed values.

        Another model's results, or a shorter training's, would teach this search the wrong thing.
        """
        fixed = [(key, value) for key, value in self.sweep.fixed.items() if key != "seed"]
        return [t for t in self._pooled if t.own or all(t.params.get(k, v) == v for k, v in fixed)]

    def best_first(self, trials: Iterable[TrialView]) -> list[TrialView]:
        return sorted(trials, key=lambda trial: -trial.score(self.objective))

    def merit(self, trial: TrialView) -> tuple[float, float]:
        """A key to sort by, worst first. Getting further counts most, since early scores mislead."""
        if trial.broke:
            return -math.inf, trial.epochs
        share = (trial.epochs or 1) / self.lengths.of(trial)
        stage = 1 if trial.state == State.COMPLETED else round(math.log(share, self.search.reduction))
        return stage, trial.score(self.objective)

    def by_merit(self, trials: Sequence[TrialView]) -> list[TrialView]:
        """The trials sorted by `merit`, the worst first."""
        ranked = sorted(trials, key=self.merit)
        places = {trial.id: -math.inf if trial.broke else place for place, trial in enumerate(ranked)}
        if not (self.ruled_out or self.second_scores):
            return ranked
        by_id = {trial.id: trial for trial in trials}
        return [by_id[name] for name in reversed(self.order(places))]

    @cached_property
    def spent(self) -> float:
        return sum(trial.gpu_hours for trial in self.own)

    @cached_property
    def usual_rate(self) -> float | None:
        """The usual GPU-hours of one epoch. None until an epoch has been timed."""
        rates = [rate for trial in self.own if (rate := self._rate(trial))]
        return statistics.median(rates) if rates else None

    @cached_property
    def usual_training(self) -> float:
        """GPU-hours to train a trial from start to end; 0 while that is unknown."""
        costs = [self.hours_to_repeat(trial) for trial in self.own if trial.gpu_hours and trial.epochs]
        return statistics.fmean(costs) if costs else 0.0

    @cached_property
    def start_up_epochs(self) -> float:
        """What starting the program costs, from how much dearer an epoch is in the shortest trials."""
        timed = sorted((t.epochs, t.useful_hours) for t in self.own if t.curve and t.state != State.RUNNING)
        if len(timed) < 2:
            return 0.0
        few, their_hours = map(statistics.median, zip(*timed[: len(timed) // 2], strict=True))
        most, its_hours = timed[-1]
        if most < 2 * few or its_hours <= their_hours:
            return 0.0
        return min(most, max(0.0, their_hours * (most - few) / (its_hours - their_hours) - few))

    def hours_for(self, trial: TrialView, epochs: float) -> float:
        """The GPU-hours to train a trial for so many epochs more, with a start unless it is running."""
        start_up = 0 if trial.state == State.RUNNING else self.start_up_epochs
        return (epochs + start_up) * (self._rate(trial) or self.usual_rate or 0.0)

    def hours_to_finish(self, trial: TrialView) -> float:
        if trial.state == State.COMPLETED:
            return 0.0
        return self.hours_for(trial, self.lengths.of(trial) - trial.epochs)

    def hours_to_repeat(self, trial: TrialView) -> float:
        return self.hours_for(trial, self.lengths.of(trial))

    @cached_property
    def leaders(self) -> list[TrialView]:
        """Those to train fully: the pinned, the head of the ranking, and then at most one challenger."""
        pinned = [trial for trial in self.pinned if trial.state in _ALIVE]
        apart = self.ruled_out | {trial.id for trial in pinned}
        alive = {t.id: t for t in self.begun if t.state in _ALIVE and t.curve and t.id not in apart}
        scores = {name: trial.score(self.objective) for name, trial in alive.items()}
        contenders = [alive[name] for name in self.order(scores)]
        count = self._leader_count()
        # The ranking favours whoever has trained longest, so a latecomer needs another way in.
        best_at_epoch = {t.epochs: t for t in reversed(contenders[count:]) if t.state != State.COMPLETED}
        challengers = [best_at_epoch[epoch] for epoch in sorted(best_at_epoch, reverse=True)]
        return [*pinned, *contenders[:count], *islice(filter(self._holds_the_record, challengers), 1)]

    def _holds_the_record(self, trial: TrialView) -> bool:
        """Whether it is ahead of where every other sound trial stood at the same share of its length."""
        share = trial.epochs / self.lengths.of(trial)
        score = self.objective.score_at(trial.curve, trial.epochs)
        for rival in self.observed:
            epoch = share * self.lengths.of(rival)
            epoch = max(1, round(epoch)) if trial.epochs % 1 == 0 else epoch
            has_been_there = rival.id != trial.id and rival.epochs >= epoch and not rival.broke
            if has_been_there and self.objective.score_at(rival.curve, epoch) >= score:
                return False
        return True

    def is_leader(self, trial: TrialView) -> bool:
        return any(leader.id == trial.id for leader in self.leaders)

    @cached_property
    def hours_to_confirm(self) -> float:
        """The GPU-hours for the repeats of today's leaders that have not been added yet."""
        if not self.search.confirm:
            return 0.0
        top, seeds = self.finalist_count, self.repeats_each
        added = Counter(repeat.confirms for repeat in self.repeats)
        leaders = [trial for trial in self.leaders if not trial.is_added][:top]
        known = sum(max(0, seeds - added[trial.id]) * self.hours_to_repeat(trial) for trial in leaders)
        return known + (top - len(leaders)) * seeds * self.usual_training

    @property
    def finalist_count(self) -> int:
        """How many trials must be trained to their end for the search to have its answer."""
        return self.top_count + (self.baseline is not None and self.baseline.state in _ALIVE)

    @property
    def top_count(self) -> int:
        """How many of the best go on to be confirmed, or to the next stage."""
        return self.search.top or 1

    @property
    def repeats_each(self) -> int:
        """How many trainings confirm one finalist."""
        return self.search.confirm.seeds * len(self.over.for_one_seed) if self.search.confirm else 0

    def _leader_count(self) -> int:
        if self.search.top and not self.search.trade_off:
            return self.search.top
        size = float(len(self.begun))
        if self.search.gpu_hours and self.usual_training:
            size = min(size, self.budget / self.usual_training)
        most = _MOST_ON_A_FRONT if self.search.trade_off else _MOST_LEADERS
        return max(self.top_count, min(most, int(size / _TRIALS_PER_LEADER)))

    def _rate(self, trial: TrialView) -> float:
        return trial.useful_hours / (trial.epochs + self.start_up_epochs) if trial.epochs else 0.0
