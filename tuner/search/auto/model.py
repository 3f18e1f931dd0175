"""What the model makes of one history: the Gittins index of each paused trial, and of a new configuration.

The indices decide, within two guards against the model's being wrong. The best few at each stage
always go on. And first looks get a fixed share of the epochs at most: the best of many untried
configurations is always flattered, so starting one more would otherwise always seem better than finishing.
The less of the results the values explain, the closer all this comes to random sampling with ASHA.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from tuner.search.auto.acquisition import expected_improvement, gittins_index
from tuner.search.auto.fitting import Fit
from tuner.search.auto.gaussian_process import Kernel, Posterior
from tuner.search.auto.stages import CurveCache, StageTable, stage_epochs
from tuner.search.domain import Domain
from tuner.search.history import TrialView
from tuner.search.samplers.features import Array
from tuner.search.samplers.survival import Survival
from tuner.search.situation import Situation
from tuner.space.sweep import Params

_STARTUP = 8  # quasi-random trials before the model has a say
_SCATTERED, _NEARBY = 96, 64  # configurations considered for each start: anywhere, and near the leaders
_REFINED = 48  # the best of those, and as many again around the very best
_SHORTLIST = 12  # paused trials whose index is worked out in full
_DRAW_WEIGHT = 0.6  # how far a proposal follows one draw from the model: 0 is its mean, 1 Thompson sampling
_LEAST_GAP = 0.2  # of the distance between trials, were they spread evenly
_LEAST_RESTART = 0.01  # of a training
_SCARCE_START = 0.5  # of a training: what using up one of `trials` is taken to cost
# A short training is cheaper, but its gains tend to be overtaken later, so length counts by this power.
_LENGTH_POWER = 0.25
_FRONT = 1 / 6  # of those that reach a stage; twice that where results are all luck
_FIRST_LOOKS = 1 / 3  # of all epochs


@dataclass(frozen=True)
class Candidate:
    trial: TrialView
    index: float
    index_in_place: float  # if it need not be restarted
    chance: float  # of beating the best that is finished or running


@dataclass(frozen=True)
class Proposals:
    points: list[list[float]]  # in order of preference; none when the next should be drawn at random
    index: float


class Valuation:
    def __init__(self, cache: CurveCache, now: Situation, table: StageTable, kernel: Kernel) -> None:
        self._domain, self._features = cache.domain, cache.features
        self._now, self.table = now, table
        self._survival = Survival(self._domain, now)
        rows, data = table.for_predicting()
        self._posterior = Posterior(kernel, data)
        # The share of the differences between trials that their values do not explain.
        unexplained = kernel.residual + kernel.noise
        self._unexplained = unexplained / (unexplained + kernel.explained_variance(data.x))
        self._length = float(table.ends[:, -1].mean())
        self._restart = max(_LEAST_RESTART * self._length, now.start_up_epochs)

        self._alive = np.flatnonzero((table.done[rows] > 0) & ~table.broke[rows])
        self._rows = rows[self._alive]
        self._finals = self._posterior.predict(data.x[self._alive], self._alive, stages=False)
        # The mark to beat is what is in hand or on its way. A paused trial is neither, however good.
        in_hand = data.y[data.stage[: len(data.y)] == len(data.times) - 1]
        on_its_way = self._finals.mean[table.busy[self._rows]]
        self._target = np.concatenate([in_hand, on_its_way, self._finals.mean - self._finals.std]).max()

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The most promising paused trials, best first."""
        table = self.table
        picks = np.flatnonzero([table.trials[row].is_promotable for row in self._rows])
        if not len(picks):
            return []
        shares = table.done[self._rows] / table.ends[self._rows, -1]
        survives = self._survival.chance(table.points[self._rows]) ** (1 - np.sqrt(shares))
        improvements = expected_improvement(self._finals.mean - self._target, self._finals.std)
        rough = survives * improvements / (1.1 - shares)
        picks = picks[np.argsort(-rough[picks], kind="stable")[:_SHORTLIST]]
        rows, survives = self._rows[picks], survives[picks]

        final = self._posterior.predict(table.x[rows], self._alive[picks])
        costs = self._costs(table.ends[rows], table.done[rows, None])
        in_place = survives * gittins_index(final, self._target, costs)
        restarted = survives * gittins_index(final, self._target, costs + (costs > 0) * self._restart)
        chances = survives * ndtr((final.mean - self._target) / final.std)
        trials = [table.trials[row] for row in rows]
        return sorted(map(Candidate, trials, restarted, in_place, chances), key=lambda each: -each.index)

    @cached_property
    def proposals(self) -> Proposals:
        """Many trials start before any ends. Taking the single best guess each time would crowd them all
        into whatever starts fastest, so each follows its own draw of what the final results may be."""
        now = self._now
        rng = np.random.default_rng([now.search.seed % 2**32, len(now.trials)])
        points = self._points_to_consider(rng)
        x, survives = self._features.of(points), self._survival.chance(points)
        finals = self._posterior.predict(x, stages=False)
        # What is learned with the last of the budget comes too late to use, so the draw fades.
        drawn = finals.mean + _DRAW_WEIGHT * (1 - now.budget_used) * self._posterior.deviations(x, rng)
        is_risky = survives < survives.max() * rng.uniform(0.2, 0.8)
        preferred = np.lexsort([-drawn, is_risky])

        improvements = survives * expected_improvement(finals.mean - self._target, finals.std)
        best = np.argsort(-improvements, kind="stable")[:4]
        lengths = [now.lengths.planned(self._domain.params_at(point)) for point in points[best].tolist()]
        ends = np.array([stage_epochs(length, now.search.grace) for length in lengths])
        costs = self._costs(ends[:, self.table.stages], np.zeros(1)) + self._restart
        costs += _scarcity(now) * self._length
        indices = survives[best] * gittins_index(self._posterior.predict(x[best]), self._target, costs)
        is_blind = rng.random() < self._unexplained
        return Proposals([] if is_blind else points[preferred].tolist(), float(indices.max()))

    def front_runners(self) -> list[TrialView]:
        """Those that wait at a stage where their score alone is among the best, latest stage first."""
        table, share, front = self.table, _FRONT * (1 + self._unexplained), []
        for stage in reversed(range(len(table.stages) - 1)):
            rows = table.standings(stage)
            best = rows[: round(share * len(rows) + 1e-6)]
            front += [table.trials[row] for row in best if table.reached[row] == stage + 1]
        return [trial for trial in front if trial.is_promotable]

    def beats_a_new_start(self, index: float) -> bool:
        own = [trial.own for trial in self.table.trials]
        done, ends = self.table.done[own], self.table.ends[own]
        # Half a training is allowed on top, or the guard would bind from the very first epoch.
        allowance = _FIRST_LOOKS * done.sum() + ends[:, -1].mean() / 2
        return done.clip(max=ends[:, 0]).sum() > allowance or index >= self.proposals.index

    def is_crowded(self, params: Params) -> bool:
        """Whether a trial has nearly these values, so that another would only draw its luck again."""
        tried, point = self.table.x, self._domain.locate(params)
        if point is None:
            return False
        gaps = np.linalg.norm(tried - self._features.of([point]), axis=1)
        return bool(gaps.min() < _LEAST_GAP * len(tried) ** (-1 / len(self._domain.axes)))

    def _points_to_consider(self, rng: np.random.Generator) -> Array:
        leaders = self.table.points[self._rows[np.argsort(-self._finals.mean, kind="stable")[:5]]]
        nearby = leaders[rng.integers(len(leaders), size=_NEARBY)]
        # Steps of mixed sizes: the short ones refine a peak, the long ones find a better one next to it.
        nearby = nearby + rng.uniform(0.05, 0.3, (_NEARBY, 1)) * rng.standard_normal(nearby.shape)
        points = np.vstack([rng.random((_SCATTERED, nearby.shape[1])), np.clip(nearby, 0, 1)])
        if self.table.starts_slowly:
            return points  # early results say too little about the end to narrow these down
        points = points[np.argsort(-self._improvement_at(points), kind="stable")[:_REFINED]]
        closer = points[rng.integers(4, size=_REFINED)] + 0.12 * rng.standard_normal(points.shape)
        return np.vstack([points, np.clip(closer, 0, 1)])

    def _improvement_at(self, points: Array) -> Array:
        finals = self._posterior.predict(self._features.of(points), stages=False)
        return self._survival.chance(points) * expected_improvement(finals.mean - self._target, finals.std)

    def _costs(self, ends: np.ndarray, done: np.ndarray) -> Array:
        return np.maximum(ends - done, 0) * (self._length / ends[:, -1:]) ** (1 - _LENGTH_POWER)


def _scarcity(now: Situation) -> float:
    """Nothing without a `trials` budget, and little where the hours would run out long before it."""
    trials, hours = now.search.trials, now.search.gpu_hours
    if trials and hours and now.usual_training:
        return min(_SCARCE_START, hours / now.usual_training / trials)
    return _SCARCE_START if trials else 0.0


class Model:
    """Fits the process to a history, and keeps what the next decision can use again."""

    def __init__(self, domain: Domain) -> None:
        self._curves = CurveCache(domain)
        self._fitted: tuple[bytes, Kernel] | None = None
        self._latest: tuple[list[TrialView], Valuation] | None = None

    def valuation(self, now: Situation, may_start: bool) -> Valuation | None:
        """None while too little is known. Once no trial may start, any result will do."""
        wanted = min(_STARTUP, now.search.trials // 3) if now.search.trials else _STARTUP
        is_starting_up = may_start and sum(trial.has_result for trial in now.observed) < wanted
        if is_starting_up or not self._curves.domain.axes:
            return None
        if self._latest and self._latest[0] == list(now.history):
            return self._latest[1]
        table = StageTable(self._curves, now)
        if not table.reached[~table.broke].any():
            return None
        data = table.for_fitting()
        digest = b"".join(part.tobytes() for part in (data.x, data.times, data.trial, data.stage, data.y))
        if self._fitted is None or self._fitted[0] != digest:
            self._fitted = digest, Fit(data, self._curves.features).best()
        self._latest = list(now.history), Valuation(self._curves, now, table, self._fitted[1])
        return self._latest[1]
