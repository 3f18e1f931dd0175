"""What the model makes of one history: what each paused trial, and a new configuration, is worth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from tuner.search.auto.evidence import Evidence, Reader, stage_epochs
from tuner.search.auto.kernel import Kernel
from tuner.search.auto.posterior import Posterior
from tuner.search.auto.worth import improvement, worth
from tuner.search.curves import can_go_on
from tuner.search.features import Array
from tuner.search.history import Seen
from tuner.search.situation import Situation
from tuner.search.survival import Survival
from tuner.space.sweep import Params

_SCATTERED, _NEARBY = 96, 64  # configurations considered for each start: anywhere, and near the leaders
_REFINED = 48  # the best of those, and as many again around the very best
_SHORTLIST = 12  # paused trials whose worth is worked out in full
_DARING = 0.6  # how far a proposal follows one draw from the model: 0 is its mean, 1 Thompson sampling
_ELBOW_ROOM = 0.2  # of the distance between trials, were they spread evenly
_LEAST_RESTART = 0.01  # of a training
_SCARCE_START = 0.5  # of a training: what using up one of `trials` is taken to cost
# A short training is cheaper, but its gains tend to be overtaken later, so length counts by this power.
_THRIFT = 0.25


@dataclass(frozen=True)
class Prospect:
    trial: Seen
    worth: float
    worth_in_place: float  # if it need not be restarted
    chance: float  # of beating the best that is finished or running


@dataclass(frozen=True)
class Newcomers:
    points: list[list[float]]  # in order of preference; none when the next should be drawn at random
    worth: float


class Belief:
    def __init__(self, reader: Reader, now: Situation, evidence: Evidence, kernel: Kernel) -> None:
        self._domain, self._features = reader.domain, reader.features
        self._now, self.evidence = now, evidence
        self._survival = Survival(self._domain, now)
        rows, data = evidence.for_predicting()
        self._posterior = Posterior(kernel, data)
        # The share of the differences between trials that their values do not explain.
        unexplained = kernel.own + kernel.noise
        self.luck = unexplained / (unexplained + kernel.spread(data.x))
        self._length = float(evidence.ends[:, -1].mean())
        self._restart = max(_LEAST_RESTART * self._length, now.start_up_epochs)

        self._alive = np.flatnonzero((evidence.done[rows] > 0) & ~evidence.broke[rows])
        self._rows = rows[self._alive]
        self._finals = self._posterior.outlook(data.x[self._alive], self._alive, stages=False)
        # The mark to beat is what is in hand or on its way. A paused trial is neither, however good.
        in_hand = data.y[data.stage[: len(data.y)] == len(data.times) - 1]
        on_its_way = self._finals.mean[evidence.busy[self._rows]]
        self._target = float(
            np.concatenate([in_hand, on_its_way, self._finals.mean - self._finals.doubt]).max()
        )

    @cached_property
    def prospects(self) -> list[Prospect]:
        """The most promising paused trials, best first."""
        evidence = self.evidence
        picks = np.flatnonzero([can_go_on(evidence.trials[row]) for row in self._rows])
        if not len(picks):
            return []
        shares = evidence.done[self._rows] / evidence.ends[self._rows, -1]
        survives = self._survival.chance(evidence.points[self._rows]) ** (1 - np.sqrt(shares))
        rough = survives * improvement(self._finals.mean - self._target, self._finals.doubt) / (1.1 - shares)
        picks = picks[np.argsort(-rough[picks], kind="stable")[:_SHORTLIST]]
        rows, survives = self._rows[picks], survives[picks]

        outlook = self._posterior.outlook(evidence.x[rows], self._alive[picks])
        costs = self._costs(evidence.ends[rows], evidence.done[rows, None])
        in_place = survives * worth(outlook, self._target, costs)
        restarted = survives * worth(outlook, self._target, costs + (costs > 0) * self._restart)
        chances = survives * ndtr((outlook.mean - self._target) / outlook.doubt)
        trials = [evidence.trials[row] for row in rows]
        return sorted(map(Prospect, trials, restarted, in_place, chances), key=lambda each: -each.worth)

    @cached_property
    def newcomers(self) -> Newcomers:
        """Many trials start before any ends. Taking the single best guess each time would crowd them all
        into whatever starts fastest, so each follows its own draw of what the final results may be."""
        now = self._now
        rng = np.random.default_rng([now.search.seed % 2**32, len(now.trials)])
        points = self._candidates(rng)
        x, survives = self._features.of(points), self._survival.chance(points)
        finals = self._posterior.outlook(x, stages=False)
        # What is learned with the last of the budget comes too late to use, so daring fades.
        imagined = finals.mean + _DARING * (1 - now.budget_used) * self._posterior.deviations(x, rng)
        is_risky = survives < survives.max() * rng.uniform(0.2, 0.8)
        preferred = np.lexsort([-imagined, is_risky])

        promise = survives * improvement(finals.mean - self._target, finals.doubt)
        best = np.argsort(-promise, kind="stable")[:4]
        lengths = [now.lengths.planned(self._domain.params_at(point)) for point in points[best].tolist()]
        ends = np.array([stage_epochs(length, now.search.grace) for length in lengths])
        costs = self._costs(ends[:, self.evidence.stages], np.zeros(1)) + self._restart
        costs += _scarcity(now) * self._length
        worths = survives[best] * worth(self._posterior.outlook(x[best]), self._target, costs)
        is_blind = rng.random() < self.luck
        return Newcomers([] if is_blind else points[preferred].tolist(), float(worths.max()))

    def is_crowded(self, params: Params) -> bool:
        """Whether a trial has nearly these values, so that another would only draw its luck again."""
        tried, point = self.evidence.x, self._domain.locate(params)
        if point is None:
            return False
        gaps = np.linalg.norm(tried - self._features.of([point]), axis=1)
        return bool(gaps.min() < _ELBOW_ROOM * len(tried) ** (-1 / len(self._domain.axes)))

    def _candidates(self, rng: np.random.Generator) -> Array:
        leaders = self.evidence.points[self._rows[np.argsort(-self._finals.mean, kind="stable")[:5]]]
        nearby = leaders[rng.integers(len(leaders), size=_NEARBY)]
        # Steps of mixed sizes: the short ones refine a peak, the long ones find a better one next to it.
        nearby = nearby + rng.uniform(0.05, 0.3, (_NEARBY, 1)) * rng.standard_normal(nearby.shape)
        points = np.vstack([rng.random((_SCATTERED, nearby.shape[1])), np.clip(nearby, 0, 1)])
        if self.evidence.starts_slowly:
            return points  # early results say too little about the end to narrow these down
        points = points[np.argsort(-self._promise(points), kind="stable")[:_REFINED]]
        closer = points[rng.integers(4, size=_REFINED)] + 0.12 * rng.standard_normal(points.shape)
        return np.vstack([points, np.clip(closer, 0, 1)])

    def _promise(self, points: Array) -> Array:
        finals = self._posterior.outlook(self._features.of(points), stages=False)
        return self._survival.chance(points) * improvement(finals.mean - self._target, finals.doubt)

    def _costs(self, ends: np.ndarray, done: np.ndarray) -> Array:
        return np.maximum(ends - done, 0) * (self._length / ends[:, -1:]) ** (1 - _THRIFT)


def _scarcity(now: Situation) -> float:
    """Nothing without a `trials` budget, and little where the hours would run out long before it."""
    trials, hours = now.search.trials, now.search.gpu_hours
    if trials and hours and now.usual_training:
        return min(_SCARCE_START, hours / now.usual_training / trials)
    return _SCARCE_START if trials else 0.0
