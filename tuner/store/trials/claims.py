"""What a free worker does next, and making it that worker's alone."""

from dataclasses import dataclass, replace
from itertools import count

from tuner.common.state import State, SweepState
from tuner.search.history import New, Step, TrialView
from tuner.search.policy import Policy
from tuner.space.sweep import Params
from tuner.store.reading import DeadAmong, lost_among
from tuner.store.records import Owner, SweepEnd, TrialRecord
from tuner.store.sweeps.folder import Version
from tuner.store.sweeps.ledger import Ledger
from tuner.store.sweeps.stages import hours_of_other_stage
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
    """Without `me` it only looks, as the local scheduler and the user's commands do."""

    def __init__(self, ledger: Ledger, dead_among: DeadAmong, me: Owner | None = None) -> None:
        self.ledger = ledger
        self.me = me
        self._dead_among = dead_among
        self._given_up: frozenset[str] = frozenset()
        self._policy: tuple[int, Policy] | None = None

    @property
    def policy(self) -> Policy:
        version = self.ledger.version
        if self._policy is None or self._policy[0] != version.number:
            shared = version.sweep.resources.trials_per_gpu
            slots, gpus = version.parallel * shared, version.gpus / shared or 1
            elsewhere = hours_of_other_stage(self.ledger.folder, version.sweep)
            policy = Policy(
                version.sweep,
                slots,
                gpus=gpus,
                only_confirms=version.only_confirms,
                spent_elsewhere=elsewhere,
            )
            self._policy = version.number, policy
        return self._policy[1]

    def look(self, *, thorough: bool = False) -> None:
        """Read what has changed, and find the running trials whose workers are dead."""
        self.ledger.refresh(thorough=thorough)
        others = [trial for trial in self.ledger.running() if trial.owner != self.me]
        lost = lost_among(others, self._dead_among, self.ledger.reread)
        self._given_up = frozenset(trial.id for trial in lost)

    def tell(self, trial_id: str) -> None:
        """Let the other workers know how a trial of ours stands."""
        if trial_id in self.ledger.specs:
            self.ledger.reread(trial_id)
            self.ledger.post()

    def choose(self) -> Step | None:
        """The next step, after a look. That nothing is left is never taken on the index's word."""
        step = self.next_step()
        if step is None and len(self.running()) <= _FEW_RUNNING:
            for trial in self.running():
                self.ledger.reread(trial.id)
            self.look(thorough=not self.running())
            step = self.next_step()
        return step

    def evict(self) -> None:
        """Keeps the paused trials' checkpoints within their limit. Those that lose theirs are stopped."""
        ledger = self.ledger
        paused = {trial.id: trial for trial in ledger.open.values() if trial.state == State.PAUSED}
        limit = ledger.version.sweep.resources.paused_space * 2**20
        excess = sum(trial.checkpoint_bytes for trial in paused.values()) - limit
        for trial_id in self.policy.dispensable(self.history()) if excess > 0 else ():
            record = ledger.reread(trial_id)
            if record.state == State.PAUSED and record.checkpoint_bytes:
                trial = Trial(ledger.folder.out / trial_id)
                trial.mark_stopped(ledger.specs[trial_id], EVICTED)
                named = named_checkpoints(trial.out, record, ledger.version.program)
                trial.delete_checkpoints(record.attempts, named)
                self.tell(trial_id)
            excess -= paused[trial_id].checkpoint_bytes
            if excess <= 0:
                return

    def running(self) -> list[TrialRecord]:
        return [trial for trial in self.ledger.running() if trial.id not in self._given_up]

    def history(self) -> list[TrialView]:
        return self.ledger.history(self._given_up)

    def next_step(self) -> Step | None:
        version = self.ledger.version
        # The same answer, in a time that does not grow with the grid.
        is_in_order = version.sweep.search.is_plain_grid and not version.only_confirms
        step = self.policy.next_step(self.ledger.front(self._given_up)) if is_in_order else None
        return step or self.policy.next_step(self.history())

    def demand(self) -> int:
        """How many trials could start now."""
        return self.policy.demand(self.history())

    def finish(self) -> SweepEnd | None:
        """The sweep's end, if at the last look nothing ran and nothing could start."""
        if self.running() or self.demand():
            return None
        return SweepEnd(SweepState.FINISHED, self.policy.shortfall(self.history()))

    def params_of(self, step: Step) -> Params:
        return step.params if isinstance(step, New) else self.ledger.specs[step.id].params

    def take(self, step: Step) -> Claim | None:
        """None when another worker was quicker; look again and ask again."""
        assert self.me
        ledger = self.ledger
        if isinstance(step, New):
            names = map(TrialSpec.of(ledger.version.program, step.params, step.confirms).again, count(1))
            records, counts = ledger.records, ledger.version.counts
            spec = next(each for each in names if each.id not in records or counts(records[each.id]))
            if spec.id in ledger.specs:
                raise RuntimeError(f"the search proposed {spec.id} twice")
            if not ledger.folder.propose(ledger.proposed + 1, spec):
                ledger.folder.forget_missing_proposals()
                return None
            ledger.note_proposal(spec)
            number = 1  # fails, rightly, where another sweep in this folder has run it
        else:
            spec, number = ledger.specs[step.id], ledger.records[step.id].attempts + 1
        trial, version = Trial(ledger.folder.out / spec.id), ledger.version
        axis = version.program.axis(spec.params)
        axis = replace(axis, counting=axis.counting.filled(ledger.counting))
        why = step.why if isinstance(step, New) else ""
        attempt = trial.claim(
            spec, number, self.me, version.sweep.name, version.number, axis, why, version.fingerprint
        )
        self.tell(spec.id)
        return Claim(spec, trial, attempt, version) if attempt else None
