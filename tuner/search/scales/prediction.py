"""The best values at a scale, with their intervals, and how far they can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tuner.common.wording import count, listing
from tuner.search.domain import Domain, hashable
from tuner.search.scales.coordinates import Coordinates, Ladder, Number
from tuner.search.scales.model import Model
from tuner.space import grid
from tuner.space.spelling import spell
from tuner.space.stages import at_scale, in_words
from tuner.space.sweep import Params, Sweep, Training

_EDGE, _NEAR_EDGE = 0.02, 0.15  # of a range
_FEWEST = 3  # trainings that show anything of where a scale's best values lie


@dataclass(frozen=True)
class Estimate:
    """A searched key's best value. A choice that is no number has no interval."""

    key: str
    value: Any = None  # None where nothing can be predicted
    low: float | None = None  # also None where the interval has no end within the range
    high: float | None = None
    note: str = ""

    def covers(self, value: Any) -> bool:
        """Whether the value lies in the interval, or without one is the very value that was predicted."""
        if self.low is None and self.high is None:
            return hashable(value) == hashable(self.value)
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)

    @property
    def interval(self) -> str:
        """The interval in words; empty if it has none."""
        if self.low is None:
            return "" if self.high is None else f"{spell(self.high)} or less"
        return f"{spell(self.low)} " + ("or more" if self.high is None else f"to {spell(self.high)}")

    def in_words(self) -> str:
        return f"{self.key}={spell(self.value)}" + f" ({self.interval})" * bool(self.interval)


@dataclass(frozen=True)
class Prediction:
    scale: Params
    estimates: list[Estimate]
    params: Params = field(default_factory=dict)  # all values of that training; empty if it cannot be told
    notes: list[str] = field(default_factory=list)


class Predictor:
    """Predicts the best values at a scale.

    `sweep` is any of the scales' sweeps, and `trainings` has a list for each scale.
    """

    def __init__(self, sweep: Sweep, trainings: Sequence[Sequence[Training]]) -> None:
        self.sweep, self.trainings = sweep, trainings
        self.scales = [scale.set for scale in sweep.search.scales]
        self.ladder = Ladder(self.scales)
        self.model = Model(Coordinates(Domain(sweep)), self.ladder, trainings)
        # One training has no other to be compared with.
        self.searched = [n for n, some in enumerate(trainings) if len(_sound(some)) > 1]

    def predict(self, scale: Params) -> Prediction:
        keys = [key for key in grid.varying(self.sweep) if key != "seed"]
        place = np.array(self.ladder.place(scale))
        if refusal := self._refusal(scale, place):
            return Prediction(scale, [Estimate(key, note=refusal) for key in keys], notes=[refusal])
        domain = Domain(at_scale(self.sweep, scale))
        model = Model(Coordinates(domain), self.ladder, self.trainings)
        best = next(filter(domain.allows, model.best(place)), None)
        if best is None or (point := model.space.of(best)) is None:
            refusal = "Cannot predict: at that scale, search.where rules out all values near the best."
            return Prediction(scale, [Estimate(key, note=refusal) for key in keys], notes=[refusal])
        found = {key: Estimate(key, best[key]) for key in keys if key in best}
        options = np.array(point[1], dtype=int)
        for index, number in enumerate(model.space.numbers):
            found[number.key] = self._estimate(model, number, index, best[number.key], place, options)
        notes = [each.note for each in found.values() if each.note]
        if apart := self.ladder.inseparable(self.searched, place.tolist()):
            notes.append(f"This is partly a guess: {_together(apart)}.")
        return Prediction(scale, list(found.values()), best, notes)

    def _refusal(self, scale: Params, place: np.ndarray) -> str:
        if len(self.model.scores) < _FEWEST or not self.searched:
            return "Cannot predict yet: too few trainings have ended."
        if not self.searched[1:] and scale != (only := self.scales[self.searched[0]]):
            return f"Cannot predict: only one scale has been searched so far, {in_words(only)}."
        for key, value in scale.items():
            known = [self.scales[n].get(key, self.sweep.fixed.get(key)) for n in self.searched]
            if scale not in self.scales and len({*map(hashable, known)}) == 1 and value != known[0]:
                return f"Cannot predict: every scale that was searched has {key}={spell(known[0])}."
        for key in np.array(self.ladder.keys)[np.isnan(place)]:
            return f"Cannot predict: {key}={spell(scale[key])} cannot be placed among the scales' values."
        if scale not in self.scales and (apart := self.ladder.inseparable(self.searched, place.tolist())):
            return f"Cannot predict: {_together(apart)}. Add a scale that changes only one of them."
        return ""

    def _estimate(
        self, model: Model, number: Number, index: int, value: Any, place: np.ndarray, options: np.ndarray
    ) -> Estimate:
        middle, low, high = (each[index] for each in model.bottom(place, options))
        # Where a limit or divergence keeps the value off the bottom, the interval still holds the value.
        here = float(number.coordinate(value))
        ends = [number.trainable(min(low, here)), number.trainable(max(high, here))]
        edges = {n: self._edge_at(model, number, index, n, options) for n in self.searched}
        reached = [(n, end) for n, end in edges.items() if end is not None]
        if reached and len(edges) - len(reached) < 2:  # the others do not show how it moves
            scale, end = reached[-1]
            where = f"at {in_words(self.scales[scale])}, "
            return Estimate(number.key, note=_on_the_edge(number, end, where))
        if (edge := _edge_reached(middle, low, high)) is not None:
            ends[edge] = None
            return Estimate(number.key, value, ends[0], ends[1], _on_the_edge(number, edge))
        return Estimate(number.key, value, ends[0], ends[1])

    def _edge_at(
        self, model: Model, number: Number, index: int, scale: int, options: np.ndarray
    ) -> int | None:
        """The edge of its range that a key's best value lies on, if any.

        A fit may put the bottom beyond an edge that no training came near, as where they diverge.
        """
        end = _edge_reached(*(each[index] for each in model.bottom(self.ladder.places[scale], options)))
        value = self.best_at(scale).get(number.key)
        is_near = end is not None and value is not None and abs(number.coordinate(value) - end) < _NEAR_EDGE
        return end if is_near else None

    def best_at(self, scale: int) -> Params:
        return max(_sound(self.trainings[scale]), key=lambda each: each.score or 0).params

    def check(self) -> str:
        """How well the smaller scales foretold the largest that has been trained, in words."""
        if len(self.model.trained) < 2:
            return ""
        largest = self.model.trained[-1]
        name, trained = in_words(self.scales[largest]), len(_sound(self.trainings[largest]))
        foretold = Predictor(self.sweep, self.trainings[:largest]).predict(self.scales[largest])
        estimates = [each for each in foretold.estimates if each.value is not None]
        if not estimates:
            return (
                f"The prediction is unchecked: the scales below {name} were not enough to foretell that one."
            )
        best, parts = self.best_at(largest), []
        values = in_words({each.key: each.value for each in estimates})
        if trained < _FEWEST:
            return (
                f"For {name}, the smaller scales foretold {values}. With {count(trained, 'training')} there, "
                "it cannot be told how well."
            )
        if all(hashable(best.get(each.key)) == hashable(each.value) for each in estimates):
            # The prediction is always trained, so that it lies within its own interval would say nothing.
            return (
                f"For {name}, the smaller scales foretold {values}. None of {trained} trainings did better."
            )
        for each in estimates:
            if each.key in best:
                verdict = "within" if each.covers(best[each.key]) else "outside"
                judged = f", {verdict} the interval" * bool(each.interval)
                parts.append(f"{each.in_words()}, and got {spell(best[each.key])}{judged}")
        return (
            f"For the best of {trained} trainings at {name}, the smaller scales foretold {'; '.join(parts)}."
        )


def _edge_reached(middle: float, low: float, high: float) -> int | None:
    """0 for a range's low edge and 1 for its high one. None too if the interval spans the whole range."""
    return 0 if middle < _EDGE and high < 1 else 1 if middle > 1 - _EDGE and low > 0 else None


def _on_the_edge(number: Number, end: int, where: str = "") -> str:
    side, limit = ("high", number.high) if end else ("low", number.low)
    return (
        f"Cannot predict {number.key}: {where}its best value lies on the {side} edge of its range, "
        f"{spell(limit)}, or beyond. Widen the range, and submit again with a larger budget."
    )


def _sound(trainings: Sequence[Training]) -> list[Training]:
    return [each for each in trainings if each.score is not None]


def _together(keys: Sequence[str]) -> str:
    if keys[1:]:
        return f"{listing(keys)} always grew together, so their effects cannot be told apart"
    return f"the scales that were searched hardly differ in {keys[0]} by itself"
