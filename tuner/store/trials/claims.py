"""Chooses the next trial for a free worker, and claims it so that no other worker runs it."""

import math
from dataclasses import dataclass, replace
from itertools import count

from tuner.common.state import WAITING, State, SweepState
from tuner.search.history import New, Step, TrialView
from tuner.search.policy import Policy
from tuner.space.sweep import Params
from tuner.store.reading import DeadAmong, lost_among
from tuner.store.records import Owner, SweepEnd, TrialRecord
from tuner.store.sweeps.folder import Version
from tuner.store.sweeps.live import LiveSweep
from tuner.store.sweeps.stages import hours_of_other_stages, must_wait_for_later_scale
from tuner.store.trials.attempt import Attempt
from tuner.store.trials.named_checkpoints import named_checkpoints
from tuner.store.trials.trial import Trial, TrialSpec

EVICTED = "Stopped while paused, to keep the checkpoints within resources.paused_space"
_FEW_RUNNING = 4  # with more, the sweep is far from its end


@dataclass(frozen=True)
class Claim:
    spec: TrialSpec
    trial: Trial
    attempt: Attempt
    version: Version

    def hand_over(self) -> Attempt | None:
        parent = Trial(self.trial.out / self.spec.parent) if self.spec.parent else None
        return self.trial.hand_over(self.attempt, parent)


class Claimer:
    """Asks the search what to run, and claims that for the worker `me`. Without `me`, it cannot claim."""

    def __init__(
        self, live: LiveSweep, dead_among: DeadAmong, me: Owner | None = None, memory: float = math.inf
    ) -> None:
        """`memory`: the megabytes that the worker's job has."""
        self._memory = memory
        self.live = live
        self.me = me
        self._dead_among = dead_among
        self._given_up: frozenset[str] = frozenset()
        self._policy: tuple[int, Policy] | None = None

    @property
    def policy(self) -> Policy:
        version = self.live.version
        if self._policy is None or self._policy[0] != version.number:
            shared = version.sweep.resources.trials_per_gpu
            slots, gpus = version.parallel * shared, version.gpus / shared or 1
            elsewhere = hours_of_other_stages(self.live.folder, version.sweep)
            policy = Policy(
                version.sweep,
                slots,
                gpus=gpus,
                only_confirms=version.only_confirms
                or must_wait_for_later_scale(self.live.folder, version.sweep),
                spent_elsewhere=elsewhere,
            )
            self._policy = version.number, policy
        return self._policy[1]

    def look(self, *, thorough: bool = False) -> None:
        """Read what has changed, and find the running trials whose workers are dead."""
        self.live.refresh(thorough=thorough)
        others = [trial for trial in self.live.running() if trial.owner != self.me]
        lost = lost_among(others, self._dead_among, self.live.reread)
        self._given_up = frozenset(trial.id for trial in lost)

    def tell(self, trial_id: str) -> None:
        """Let the other workers know how a trial of ours stands."""
        if trial_id in self.live.specs:
            self.live.reread(trial_id)
            self.live.post()

    def choose(self) -> Step | None:
        """The next step. Before answering None, it checks the trials' own files, and not just the index."""
        step = self.next_step()
        if step is None and len(self.running()) <= _FEW_RUNNING:
            for trial in self.running():
                self.live.reread(trial.id)
            self.look(thorough=not self.running())
            step = self.next_step()
        return step

    def evict(self) -> None:
        """Keeps the paused trials' checkpoints within their limit. Those that lose theirs are stopped."""
        live = self.live
        paused = {trial.id: trial for trial in live.open.values() if trial.state == State.PAUSED}
        limit = live.version.sweep.resources.paused_space * 2**20
        excess = sum(trial.checkpoint_bytes for trial in paused.values()) - limit
        for trial_id in self.policy.dispensable(self.history()) if excess > 0 else ():
            record = live.reread(trial_id)
            if record.state == State.PAUSED and record.checkpoint_bytes:
                trial = Trial(live.folder.out / trial_id)
                trial.mark_stopped(live.specs[trial_id], EVICTED)
                named = named_checkpoints(trial.out, record, live.version.program)
                trial.delete_checkpoints(record.attempts, named)
                self.tell(trial_id)
            excess -= paused[trial_id].checkpoint_bytes
            if excess <= 0:
                return

    def running(self) -> list[TrialRecord]:
        return [trial for trial in self.live.running() if trial.id not in self._given_up]

    def history(self) -> list[TrialView]:
        return self.live.history(self._given_up)

    def _is_unproven(self) -> bool:
        """Whether `tune try` left something for the first trial to show, and none has shown it yet."""
        if not self.live.version.sweep.program.unproven or self.live.has_worked():
            return False
        return not any(trial.curve[1:] and trial.cause is None for trial in self.live.records.values())

    def next_step(self) -> Step | None:
        version = self.live.version
        if self._is_unproven() and self.running():
            return None
        # The same answer, in a time that does not grow with the grid.
        is_in_order = version.sweep.search.is_plain_grid and not version.only_confirms
        step = self._step_after(self.live.front(self._given_up)) if is_in_order else None
        return step or self._step_after(self.history())

    def too_large(self) -> set[str]:
        """The ids of the waiting trials that need more memory than this worker has."""
        waiting = (
            each for each in self.live.open.values() if each.state in WAITING or each.id in self._given_up
        )
        return {trial.id for trial in waiting if trial.memory_needed > self._memory}

    def _step_after(self, history: list[TrialView]) -> Step | None:
        """The search's next step. A trial that is left to a larger job is told to it as running."""
        if left := self.too_large():
            history = [replace(each, state=State.RUNNING) if each.id in left else each for each in history]
        return self.policy.next_step(history)

    def demand(self) -> int:
        """How many trials could start now."""
        demand = self.policy.demand(self.history())
        return min(demand, int(not self.running())) if self._is_unproven() else demand

    def finish(self) -> SweepEnd | None:
        """The sweep's end, if at the last look nothing ran and nothing could start."""
        if self.running() or self.demand():
            return None
        return SweepEnd(SweepState.FINISHED, self.policy.shortfall(self.history()))

    def params_of(self, step: Step) -> Params:
        return step.params if isinstance(step, New) else self.live.specs[step.id].params

    def take(self, step: Step) -> Claim | None:
        """Claim the step's trial. None if another worker was quicker; then look and choose again."""
        assert self.me
        live = self.live
        if isinstance(step, New):
            names = map(TrialSpec.of(live.version.program, step.params, step.confirms).again, count(1))
            records, counts = live.records, live.version.counts
            spec = next(each for each in names if each.id not in records or counts(records[each.id]))
            if spec.id in live.specs:
                raise RuntimeError(f"the search proposed {spec.id} twice")
            if not live.folder.propose(live.proposed + 1, spec):
                live.folder.forget_missing_proposals()
                return None
            live.note_proposal(spec)
            number = 1  # fails, rightly, where another sweep in this folder has run it
        else:
            spec, number = live.specs[step.id], live.records[step.id].attempts + 1
        trial, version = Trial(live.folder.out / spec.id), live.version
        axis = version.axis(spec.params, live.counting)
        why = step.why if isinstance(step, New) else ""
        attempt = trial.claim(
            spec, number, self.me, version.sweep.name, version.number, axis, why, version.fingerprint
        )
        self.tell(spec.id)
        return Claim(spec, trial, attempt, version) if attempt else None
