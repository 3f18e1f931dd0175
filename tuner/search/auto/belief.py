"""What the model makes of one history: which paused trial, and which new configuration, is worth most."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from tuner.search.auto.evidence import Evidence, stage_epochs
from tuner.search.auto.model import Kernel, Posterior
from tuner.search.auto.worth import improvement, worth
from tuner.search.curves import broke, can_go_on
from tuner.search.domain import Domain
from tuner.search.features import Array, Features
from tuner.search.history import Seen
from tuner.search.situation import Situation
from tuner.search.survival import Survival

import os

KNOB = {"restart": 0.01, "margin": 0.0, "share": 1.0, "price": 0.2, "edge": 0.0}
KNOB |= eval(os.environ.get("KNOB", "{}"))
_SCATTERED, _NEARBY, _SHORTLIST = 96, 64, 12


class Belief:
    def __init__(
        self,
        domain: Domain,
        features: Features,
        now: Situation,
        evidence: Evidence,
        kernel: Kernel,
        start_price: float,
        focus: str | None,
    ) -> None:
        self._domain, self._features, self._now, self._evidence = domain, features, now, evidence
        self._start_price = start_price
        self._survival = Survival(domain, now)
        rows, data = evidence.for_predicting([n for n, t in enumerate(evidence.trials) if t.id == focus])
        self._posterior = Posterior(kernel, data)

        alive = np.array(
            [
                n
                for n, row in enumerate(rows)
                if evidence.trials[row].curve and not broke(evidence.trials[row])
            ],
            dtype=int,
        )
        self._rows = rows[alive]
        self._trials = [evidence.trials[row] for row in self._rows]
        self._means = self._posterior.outlook(data.x[alive], alive, stages=False)
        self._alive = alive
        ended = evidence.reached[self._rows] == len(evidence.stages)
        finals = np.where(ended, evidence.latest[self._rows], self._means.mean)
        self._finals = finals
        self._target = float(finals.max()) + KNOB["margin"]
        self._best_ended = float(finals[ended].max(initial=-np.inf))
        self._length = float(evidence.ends[:, -1].mean())

    def paused(
        self, allowed: Callable[[Seen], bool], in_place: str | None = None
    ) -> list[tuple[Seen, float, float]]:
        """The most promising, with their worth and their chance to beat the best finished trial."""
        evidence = self._evidence
        picks = np.array([n for n, t in enumerate(self._trials) if can_go_on(t) and allowed(t)], dtype=int)
        if not len(picks):
            return []
        rough = improvement(self._means.mean[picks] - self._target, self._means.doubt[picks])
        rough[[self._trials[n].id == in_place for n in picks]] = np.inf
        picks = picks[np.argsort(-rough, kind="stable")[:_SHORTLIST]]
        rows = self._rows[picks]
        outlook = self._posterior.outlook(evidence.x[rows], self._alive[picks])
        epochs = np.maximum(evidence.ends[rows] - evidence.done[rows, None], 0)
        restart = KNOB["restart"] * self._length * np.array([self._trials[n].id != in_place for n in picks])
        costs = np.where(epochs > 0, epochs + restart[:, None], 0)
        survives = self._survival.chance(evidence.points[rows]) ** (
            1 - np.sqrt(evidence.done[rows] / evidence.ends[rows, -1])
        )
        worths = survives * worth(outlook, self._target, costs)
        chances = survives * ndtr((outlook.mean - self._best_ended) / outlook.doubt)
        return [(self._trials[picks[n]], worths[n], chances[n]) for n in np.argsort(-worths, kind="stable")]

    @cached_property
    def newcomers(self) -> tuple[Array, Array]:
        """Points and their worth, best first."""
        rng = np.random.default_rng([self._now.search.seed % 2**32, len(self._now.trials)])
        axes = len(self._domain.axes)
        leaders = self._evidence.points[self._rows[np.argsort(-self._finals, kind="stable")[:5]]]
        points = np.vstack([rng.random((_SCATTERED, axes)), self._near(leaders, 0.2, rng)])
        promise = self._promise(points)
        for radius in (0.15,):
            closer = self._near(points[np.argsort(-promise)[:4]], radius, rng)
            points, promise = np.vstack([points, closer]), np.append(promise, self._promise(closer))
        points = points[np.argsort(-promise, kind="stable")[:_SHORTLIST]]

        params = [self._domain.params_at(point) for point in points]
        ends = [stage_epochs(self._now.lengths.planned(p), self._now.search.grace) for p in params]
        costs = (
            np.array(ends)[:, self._evidence.stages] + (KNOB["restart"] + self._start_price) * self._length
        )
        worths = self._survival.chance(points) * worth(
            self._posterior.outlook(self._features.of(points)), self._target, costs
        )
        order = np.argsort(-worths, kind="stable")
        return points[order], worths[order]

    def _promise(self, points: Array) -> Array:
        outlook = self._posterior.outlook(self._features.of(points), stages=False)
        return self._survival.chance(points) * improvement(outlook.mean - self._target, outlook.doubt)

    def _near(self, centres: Array, radius: float, rng: np.random.Generator) -> Array:
        points = centres[rng.integers(len(centres), size=_NEARBY)]
        moved = points + radius * rng.standard_normal(points.shape)
        return np.clip(moved, KNOB["edge"], 1 - KNOB["edge"])
