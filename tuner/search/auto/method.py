"""`auto` as a rule that the policy can ask: start a new trial, or continue a paused one, and which.

The model's valuations decide, within two guards against its being wrong. The best few at each stage
always go on. And first looks get a fixed share of the epochs at most: the best of many untried
configurations is always flattered, so starting one more would otherwise always seem better than finishing.
The less of the results the values explain, the closer all this comes to random sampling with ASHA.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse

from tuner.search.auto.belief import Belief
from tuner.search.auto.evidence import Evidence, Reader, stage_epochs
from tuner.search.auto.fitting import Fit
from tuner.search.auto.kernel import Kernel
from tuner.search.curves import broke, can_go_on, epochs_done
from tuner.search.domain import Domain
from tuner.search.history import Seen, Verdict
from tuner.search.lengths import Lengths
from tuner.search.situation import Situation
from tuner.search.stopping import NoStopping
from tuner.space.sweep import Params, SearchSpec

_FIRST_SURVEY = 8  # quasi-random trials before the model has a say
_FRONT = 1 / 6  # of those that reach a stage; twice that where results are all luck
_FIRST_LOOKS = 1 / 3  # of all epochs
_LEAST_CHANCE = 0.15  # of winning, for a paused trial to go on once no more can be started


class Auto(NoStopping):
    def __init__(self, search: SearchSpec, domain: Domain) -> None:
        super().__init__(search)
        self._reader = Reader(domain)
        self._fitted: tuple[bytes, Kernel] | None = None
        self._believed: tuple[list[Seen], Belief] | None = None

    def rungs(self, trial: Seen, lengths: Lengths) -> Sequence[int]:
        if not lengths.is_known(trial.params):
            return [2**power for power in range(30) if 2**power >= (self.search.grace or 1)]
        return stage_epochs(lengths.of(trial), self.search.grace)[:-1]

    def next_stop(self, trial: Seen, lengths: Lengths) -> int:
        ahead = [epoch for epoch in self.rungs(trial, lengths) if epoch > epochs_done(trial)]
        return min([*ahead, lengths.of(trial)])

    def choose(self, now: Situation, is_allowed: Callable[[Seen], bool]) -> Seen | Iterable[Params]:
        """A paused trial to continue, or else proposals for a new one. None of those: sample at random."""
        belief = self._believe(now) if self._has_surveyed(now) else None
        if belief is None:
            return ()
        for trial in filter(is_allowed, _front_runners(belief)):
            return trial
        best = next((prospect for prospect in belief.prospects if is_allowed(prospect.trial)), None)
        if best and _beats_a_new_start(belief, best.worth):
            return best.trial
        return filterfalse(belief.is_crowded, map(self._reader.domain.params_at, belief.newcomers.points))

    def weigh(self, now: Situation, trial: Seen, may_start: bool) -> Verdict:
        """What `choose`, or else `promotions`, would say of a trial that needs no restart."""
        belief = self._believe(now) if self._has_surveyed(now) or not may_start else None
        if belief is None:
            return "pause" if trial.pausable else "go"
        if belief.evidence.is_too_young(trial) or (may_start and trial in _front_runners(belief)):
            return "go"
        own = next((prospect for prospect in belief.prospects if prospect.trial.id == trial.id), None)
        if own is None:
            return "pause"
        if not may_start or not trial.pausable:
            return "go" if own.chance >= _LEAST_CHANCE else "pause"
        is_best = own.worth_in_place >= belief.prospects[0].worth
        return "go" if is_best and _beats_a_new_start(belief, own.worth_in_place) else "pause"

    def promotions(self, now: Situation) -> list[Seen]:
        belief = self._believe(now)
        return [each.trial for each in belief.prospects if each.chance >= _LEAST_CHANCE] if belief else []

    def _has_surveyed(self, now: Situation) -> bool:
        wanted = min(_FIRST_SURVEY, self.search.trials // 3) if self.search.trials else _FIRST_SURVEY
        return sum(bool(trial.curve) or broke(trial) for trial in now.evidence) >= wanted

    def _believe(self, now: Situation) -> Belief | None:
        if not self._reader.domain.axes:
            return None
        if self._believed and self._believed[0] == list(now.history):
            return self._believed[1]
        evidence = Evidence(self._reader, now)
        if not evidence.reached[~evidence.broke].any():
            return None
        data = evidence.for_fitting()
        digest = b"".join(part.tobytes() for part in (data.x, data.times, data.trial, data.stage, data.y))
        if self._fitted is None or self._fitted[0] != digest:
            self._fitted = digest, Fit(data, self._reader.features).best()
        self._believed = list(now.history), Belief(self._reader, now, evidence, self._fitted[1])
        return self._believed[1]


def _front_runners(belief: Belief) -> list[Seen]:
    """Those that wait at a stage where they are among the best by their score alone, latest stage first."""
    evidence, share, front = belief.evidence, _FRONT * (1 + belief.luck), []
    for stage in reversed(range(len(evidence.stages) - 1)):
        rows = evidence.standings(stage)
        front += [
            row for row in rows[: round(share * len(rows) + 1e-6)] if evidence.reached[row] == stage + 1
        ]
    return [evidence.trials[row] for row in front if can_go_on(evidence.trials[row])]


def _beats_a_new_start(belief: Belief, worth: float) -> bool:
    evidence = belief.evidence
    own = [trial.own for trial in evidence.trials]
    done, ends = evidence.done[own], evidence.ends[own]
    # Half a training is allowed on top, or the guard would bind from the very first epoch.
    allowance = _FIRST_LOOKS * done.sum() + ends[:, -1].mean() / 2
    return done.clip(max=ends[:, 0]).sum() > allowance or worth >= belief.newcomers.worth
