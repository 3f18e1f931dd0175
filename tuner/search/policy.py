"""What a worker asks of a search. Every answer follows from the history and the seed alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.common.state import WAITING, State
from tuner.search.baseline import baseline_params, is_baseline
from tuner.search.budget import Budget, Pool, hours_left, most_workers
from tuner.search.confirm import confirmations
from tuner.search.history import New, Run, Step, TrialView, Verdict
from tuner.search.race import Race
from tuner.search.stages import hours_to_keep, sampler_of, shortfall
from tuner.search.study import Study
from tuner.space.stages import own_part
from tuner.space.sweep import Sweep


class Policy:
    """Joins the sweep's sampler and stopper to its budget, and ends with the leaders and their repeats."""

    def __init__(
        self,
        sweep: Sweep,
        workers: int,
        *,
        gpus: float = 1,
        only_confirms: bool = False,
        spent_elsewhere: float = 0,
    ) -> None:
        """With `only_confirms` the search is closed: it finishes its leaders and repeats them.

        `gpus` is what one trial is charged for. `spent_elsewhere` are the hours of its other stages.
        """
        self._whole = sweep
        self._sweep = sweep = own_part(sweep)
        self._spent_elsewhere = spent_elsewhere
        self._only_confirms = only_confirms
        self._search = sweep.search
        self._pool = Pool(workers, gpus)
        self._sampler = sampler_of(sweep)
        self._stopper = self._sampler.stopper()
        self._latest = Study(sweep, ())

    def next_step(self, history: Sequence[TrialView]) -> Step | None:
        """What a free worker should do. None with nothing running means that the sweep is finished."""
        study, budget = self._assess(history)
        if budget.left <= 0 or budget.free_workers <= 0:
            return None
        if step := self._pinned_step(study):
            return step
        for trial in self._unfinished(study, budget):
            return Run(trial.id)
        if step := self._explore(study, budget):
            return step
        for trial in _leaders_to_finish(study, budget):
            return Run(trial.id)
        return next(self._further_runs(study, budget), None) or next(self._repeats(study, budget), None)

    def is_due(self, trial: TrialView, reviewed_epoch: float) -> bool:
        """Whether a running trial has passed a rung since it was last reviewed."""
        if self._latest.is_repetition(trial) or trial.epochs <= reviewed_epoch:
            return False
        return any(reviewed_epoch < rung <= trial.epochs for rung in self._stopper.rungs(self._latest, trial))

    def review(self, history: Sequence[TrialView], id: str, *, pausable: bool = True) -> Verdict:
        """Whether a running trial keeps its worker. The question is put as if it had just been paused."""
        trial = next(trial for trial in history if trial.id == id)
        verdict = self._verdict(history, replace(trial, pausable=pausable))
        return verdict if verdict in trial.allowed else "go"

    def _verdict(self, history: Sequence[TrialView], trial: TrialView) -> Verdict:
        id = trial.id
        is_pinned = trial.is_added or is_baseline(self._sweep, trial.params)
        if is_pinned or self._latest.is_repetition(trial) or not trial.curve:
            return "go"
        trial = replace(trial, state=State.PAUSED)
        study, budget = self._assess([trial if other.id == id else other for other in history])
        if _is_at_its_end(study, trial):
            return "go"  # it is about to exit by itself

        may_start = self._may_start(study, budget)
        is_affordable = self._is_affordable(study, budget, trial)
        verdict = self._stopper.judge(study, trial, may_start) if is_affordable else "pause"
        if verdict != "go" and not trial.pausable:
            best = [leader.id for leader in study.leaders if leader not in study.pinned][:1]
            is_level = is_affordable and _is_level_with_the_best(study, trial)
            return "go" if (best == [id] or is_level) and budget.left > 0 else "stop"
        if verdict == "pause" and not may_start and study.is_leader(trial) and budget.can_finish(trial):
            return "go"  # it would have to be finished anyway
        return verdict

    def demand(self, history: Sequence[TrialView]) -> int:
        """How many more workers could be given a step now."""
        study, budget = self._assess(history)
        if budget.left <= 0 or budget.free_workers <= 0:
            return 0
        may_start = self._may_start(study, budget)
        ready = {trial.id for trial in self._unfinished(study, budget)}
        ready |= {trial.id for trial in self._promotions(study, budget, may_start)}
        ready |= {trial.id for trial in study.pinned if trial.state in WAITING}
        if may_start:
            # A grid counts the trials that wait among those that it has left, the added ones too.
            unready = self._sampler.most_left(study) - sum(trial.id in ready for trial in study.waiting)
            return int(min(len(ready) + min(self._starts_left(study, budget), unready), budget.free_workers))
        ready |= {trial.id for trial in _leaders_to_finish(study, budget)}
        count = len(ready) + isinstance(self._pinned_step(study), New)
        count = count or len(list(self._further_runs(study, budget)))
        return int(min(count, budget.free_workers)) or len(list(self._repeats(study, budget)))

    def over_budget(self, history: Sequence[TrialView], id: str) -> bool:
        """Whether a running trial must stop now: at the cap, or while too many have yet to report at all."""
        study = self._study(history)
        if hours_left(study, self._pool) <= 0:
            return True
        if study.usual_training or any(trial.state == State.COMPLETED for trial in study.own):
            return False
        # The earliest are kept: the hours of trials that began together may swap places between two beats.
        return id in [trial.id for trial in study.running[most_workers(study, self._pool) :]]

    def seconds_left(self, history: Sequence[TrialView]) -> float:
        """The seconds until the budget's cap is reached, if all the trials that may run do."""
        study = self._study(history)
        running = max(len(study.running), most_workers(study, self._pool))
        return 3600 * max(0.0, study.budget - study.spent) / (running * self._pool.gpus)

    def shortfall(self, history: Sequence[TrialView]) -> str:
        """For a sweep that has ended, why it did less than its user will expect; otherwise empty."""
        study = self._study(history)
        if history and not study.trials and not self._only_confirms and not self._sampler.has_untried(study):
            return "other sweeps in this folder have tried every configuration"
        return "; ".join(filter(None, [shortfall(self._whole, study), self._budget_shortfall(study)]))

    def _budget_shortfall(self, study: Study) -> str:
        if self._search.gpu_hours is None:
            return ""
        advice = "`tune resume --gpu-hours N` raises it"
        if study.paused and all(trial.state != State.COMPLETED for trial in study.trials):
            if study.usual_training > study.spent:
                cost = f"about {study.usual_training:.3g} GPU-hours"
                return f"the gpu_hours budget did not cover one whole training, which takes {cost}; {advice}"
            return f"the gpu_hours budget ran out before any trial reached its end; {advice}"
        starts = min((self._search.trials or math.inf) - len(study.begun), self._sampler.most_left(study))
        if Race(study).lacks_runs(has_more_to_try=starts > 0 or bool(study.paused)):
            return f"the gpu_hours budget ran out before any configuration had all its runs; {advice}"
        if study.baseline and study.has_only_pinned and starts > 0 and not self._only_confirms:
            return f"the gpu_hours budget left nothing to set against the baseline; {advice}"
        wanted = study.trials if self._sweep.stage else study.pinned
        if untrained := sum(trial.state in WAITING for trial in wanted):
            return f"the gpu_hours budget left {untrained} of the chosen trials unfinished; {advice}"
        if self._search.is_exhaustive and not self._only_confirms and (cut := self._cut_from_grid(study)):
            return f"the gpu_hours budget left {cut} of the grid's trials unfinished; {advice}"
        if self._is_winner_behind(study):
            return f"the gpu_hours budget left a trial unfinished that was ahead of the winner; {advice}"
        undone = sum(trial.state in WAITING for trial in study.repeats)
        undone += len(confirmations(self._sweep, study.history))
        advice = "`tune confirm --gpu-hours N` raises it"
        return f"the gpu_hours budget left {undone} of the confirmations undone; {advice}" if undone else ""

    def _cut_from_grid(self, study: Study) -> int:
        if len(study.begun) >= (self._search.trials or math.inf):
            return 0
        return len(study.waiting) + (0 if self._search.stops_early else len(study.paused))

    def _is_winner_behind(self, study: Study) -> bool:
        """Whether the best of the leaders is one that could not be paid for."""
        leaders = study.best_first(trial for trial in study.leaders if trial.curve)
        return bool(leaders) and leaders[0].state == State.PAUSED

    def dispensable(self, history: Sequence[TrialView]) -> list[str]:
        """The paused trials that the answer does not need, the least promising first."""
        study = self._study(history)
        needed = {trial.id for trial in [*study.leaders, *study.pinned]}
        due = {trial.id for trial in self._stopper.promotions(study, may_start=True)}
        others = [
            trial.id
            for trial in study.by_merit(study.paused)
            if trial.id not in needed and "stop" in trial.allowed
        ]
        return sorted(others, key=due.__contains__)

    def workers_allowed(self, history: Sequence[TrialView]) -> int:
        return most_workers(self._study(history), self._pool)

    def _study(self, history: Sequence[TrialView]) -> Study:
        study = Study(self._sweep, history)
        study.budget -= self._spent_elsewhere + hours_to_keep(self._whole, study, self._spent_elsewhere)
        return study

    def _assess(self, history: Sequence[TrialView]) -> tuple[Study, Budget]:
        self._latest = self._study(history)
        return self._latest, Budget(self._latest, self._stopper, self._pool)

    def _pinned_step(self, study: Study) -> Step | None:
        params = baseline_params(self._sweep)
        if params is not None and study.baseline is None and not self._only_confirms:
            return New(params, why="It is search.baseline.")
        return next((Run(trial.id) for trial in study.pinned if trial.state in WAITING), None)

    def _is_affordable(self, study: Study, budget: Budget, trial: TrialView) -> bool:
        return self._may_explore(budget, trial) or (study.is_leader(trial) and budget.can_finish(trial))

    def _may_explore(self, budget: Budget, trial: TrialView) -> bool:
        is_out = self._search.stops_early and trial.id in self._latest.ruled_out
        return not (self._only_confirms or is_out) and budget.can_explore(trial)

    def _unfinished(self, study: Study, budget: Budget) -> Iterator[TrialView]:
        """Trials that were interrupted, and repeats that wait for a worker."""
        for trial in study.begun:
            # A pause that came in its last epoch: only the program's own exit can tell that it is complete.
            is_unjudged = trial.state == State.PAUSED and (not trial.curve or _is_at_its_end(study, trial))
            if (trial.state == State.PENDING or is_unjudged) and self._is_affordable(study, budget, trial):
                yield trial
        for trial in study.due_repetitions:
            if trial.state != State.RUNNING and budget.can_repeat(study.hours_to_finish(trial)):
                yield trial

    def _promotions(self, study: Study, budget: Budget, may_start: bool) -> list[TrialView]:
        promoted = self._stopper.promotions(study, may_start) if study.paused else []
        return [trial for trial in promoted if self._may_explore(budget, trial)]

    def _explore(self, study: Study, budget: Budget) -> Step | None:
        may_start = self._may_start(study, budget)
        if may_start and (first := self._sampler.starting_point(study)):
            return first
        for trial in self._promotions(study, budget, may_start):
            return Run(trial.id)
        if not may_start:
            return None
        is_early_run_due = self._sampler.learns and budget.race.early_runs
        early = next(budget.race.steps(budget.unpromised), None) if is_early_run_due else None
        return early or self._sampler.next_step(study)

    def _further_runs(self, study: Study, budget: Budget) -> Iterator[Step]:
        """The race's next runs. It waits for the first runs, any of which may change who is in it."""
        if all(trial.state != State.RUNNING for trial in study.begun):
            yield from budget.race.steps(budget.unpromised)

    def _may_start(self, study: Study, budget: Budget) -> bool:
        if self._only_confirms or self._starts_left(study, budget) <= 0:
            return False
        return bool(study.waiting) or self._sampler.has_untried(study)

    def _starts_left(self, study: Study, budget: Budget) -> int:
        searched = len(study.begun) - sum(trial.is_extra for trial in study.begun)
        left = min((self._search.trials or math.inf) - searched, self._sampler.most_left(study))
        if self._search.gpu_hours is not None:
            typical = TrialView("", self._sampler.domain.complete({}), State.PENDING)
            cost = budget.hours_to_next_stop(study.waiting[0] if study.waiting else typical)
            left = min(left, budget.spare // cost if cost else self._pool.workers * (budget.spare > 0))
        return self._pool.workers if left == math.inf else max(0, int(left))

    def _repeats(self, study: Study, budget: Budget) -> Iterator[New]:
        """The next confirmations. They wait until no running trial can change who the finalists are."""
        if any(not trial.confirms for trial in study.running):
            return
        by_id = {trial.id: trial for trial in study.own}
        cost = 0.0
        for repeat in confirmations(self._sweep, study.history):
            original = by_id[repeat.confirms or ""]
            cost += study.hours_for(original, original.epochs)
            if not budget.can_repeat(cost):
                return
            yield repeat


def _leaders_to_finish(study: Study, budget: Budget) -> list[TrialView]:
    leaders = study.leaders if study.paused else []
    return [leader for leader in leaders if leader.is_promotable and budget.can_finish(leader)]


def _is_level_with_the_best(study: Study, trial: TrialView) -> bool:
    """As trials are while they are all still at chance. Stopping one then would be a toss of a coin."""
    score_at, epoch = study.objective.score_at, trial.epochs
    rivals = (each for each in study.observed if each.id != trial.id and each.epochs >= epoch)
    best = max((score_at(each.curve, epoch) for each in rivals if not each.broke), default=None)
    return trial.id not in study.ruled_out and best == score_at(trial.curve, epoch)


def _is_at_its_end(study: Study, trial: TrialView) -> bool:
    return trial.epochs == study.lengths.planned_for(trial) and study.lengths.is_known(trial.params)
