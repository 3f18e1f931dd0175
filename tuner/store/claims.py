"""What a free worker does next, and making it that worker's alone."""

from dataclasses import dataclass

from tuner.search.history import New, Run, Step, TrialView
from tuner.search.policy import Policy
from tuner.space.sweep import Params
from tuner.state import SweepState
from tuner.store.attempt import Attempt
from tuner.store.ledger import Ledger
from tuner.store.reading import DeadAmong, lost_among
from tuner.store.records import Owner, SweepEnd, TrialRecord
from tuner.store.sweeps import Version
from tuner.store.trial import Trial, TrialSpec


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
    """Without `me` it only looks, as the keeper and the user's commands do."""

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
            policy = Policy(version.sweep, slots, gpus=gpus, only_confirms=version.only_confirms)
            self._policy = version.number, policy
        return self._policy[1]

    def look(self) -> None:
        """Read what has changed, and find the running trials whose workers are dead."""
        self.ledger.refresh()
        others = [trial for trial in self.ledger.running() if trial.owner != self.me]
        lost = lost_among(others, self._dead_among, self.ledger.reread)
        self._given_up = frozenset(trial.id for trial in lost)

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
            spec = TrialSpec.of(ledger.version.program, step.params, step.confirms)
            if spec.id in ledger.specs:
                raise RuntimeError(f"the search proposed {spec.id} twice")
            if not ledger.folder.propose(ledger.proposed + 1, spec):
                return None
            number = 1  # fails, rightly, where another sweep in this folder has run it
        else:
            spec, number = ledger.specs[step.id], ledger.records[step.id].attempts + 1
        trial, version = Trial(ledger.folder.out / spec.id), ledger.version
        axis = version.program.axis(spec.params)
        attempt = trial.claim(spec, number, self.me, version.sweep.name, version.number, axis)
        if attempt is None and isinstance(step, Run):
            ledger.reread(spec.id)  # it may have been started out of its turn, where no refresh looks
        return Claim(spec, trial, attempt, version) if attempt else None
