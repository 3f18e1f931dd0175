"""What the trainings at all scales say of any one scale: where its best values lie, and what diverges."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from tuner.search.scales import valley
from tuner.search.scales.coordinates import Coordinates, Ladder
from tuner.search.scales.valley import Points, Valley
from tuner.space.sweep import Params, Training

_SHOWN = 1.645  # standard errors: chance alone would give more movement than this one time in ten
_CANDIDATES, _DRAWS = 384, 48
_FIRST_GUESSES = 12  # these many trainings set the unit of loss; later ones crowd around the best
_BLOWN_UP = 8  # a loss so many times what was expected counts as a divergence, although it is finite
_LARGEST_LOSS = 1e4
_BAD_LUCK = 0.05  # the chance that a training diverges although its values are safe
_SAFE, _WORTH_A_TRY = 0.92, 0.5  # chances of not diverging, as shares of the best chance


class Model:
    """A fit of where the best values lie at each scale.

    `trainings` has a list for each scale of the ladder, as far as any has been trained.
    """

    def __init__(self, space: Coordinates, ladder: Ladder, trainings: Sequence[Sequence[Training]]) -> None:
        self.space, self.ladder = space, ladder
        placed = [(n, each, space.of(each.params)) for n, some in enumerate(trainings) for each in some]
        known = [(n, np.nan if each.score is None else each.score, *at) for n, each, at in placed if at]
        self.scales = np.array([row[0] for row in known], dtype=int)
        self.scores = np.array([row[1] for row in known], dtype=float)  # NaN where it diverged
        self.rows, self.options = self._arrays([row[2:] for row in known])
        self._is_sound = np.isfinite(self.scores)
        self.trained = sorted(set(self.scales[self._is_sound].tolist()))
        # An option that no training has taken has no weight of its own.
        self._taken = [np.unique(column) for column in self.options.T]

    def _arrays(self, points: Sequence[Sequence[Sequence[float]]]) -> tuple[np.ndarray, np.ndarray]:
        rows = np.array([row for row, _ in points], dtype=float).reshape(len(points), self.space.size)
        options = np.array([options for _, options in points], dtype=int)
        return rows, options.reshape(len(points), len(self.space.choices))

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean place of the trainings."""
        return self.ladder.places[self.scales[self._is_sound]].mean(axis=0)

    def points(self, rows: np.ndarray, options: np.ndarray, places: np.ndarray) -> Points:
        """Configurations at scales, as the fit takes them. `places` is one scale's, or has a row for each."""
        places = np.broadcast_to(places, (len(rows), len(self.ladder.keys)))
        scales = (abs(places[:, None] - self.ladder.places) < 1e-9).all(axis=2).astype(float)
        flags = [column[:, None] == taken for column, taken in zip(options.T, self._taken, strict=True)]
        taken = np.concatenate([np.zeros((len(rows), 0)), *flags], axis=1)
        causes = np.column_stack(
            [np.ones(len(rows)), (places - self.centre) / self.ladder.length, scales, taken]
        )
        return Points(rows, causes, scales, taken)

    def _points_of(self, which: np.ndarray) -> Points:
        return self.points(self.rows[which], self.options[which], self.ladder.places[self.scales[which]])

    @cached_property
    def _gaps(self) -> np.ndarray:
        """How far each sound training is behind the best of its scale."""
        scales, scores = self.scales[self._is_sound], self.scores[self._is_sound]
        best = np.full(len(self.ladder.places), -np.inf)
        np.maximum.at(best, scales, scores)
        return best[scales] - scores

    @cached_property
    def unit(self) -> float:
        """The difference in score that counts as a loss of 1."""
        gaps = self._gaps[self._gaps > 0][:_FIRST_GUESSES]
        return float(np.quantile(gaps, 0.3)) if len(gaps) else 1.0

    @cached_property
    def valley(self) -> Valley:
        points = self._points_of(self._is_sound)
        counts = [1, len(self.ladder.keys), len(self.ladder.places), points.options.shape[1]]
        priors = np.broadcast_arrays(valley.BOTTOM, valley.SLOPE, self.space.shifts, valley.OPTION_SHIFT)
        spreads = np.repeat(np.stack(priors), counts, axis=0)
        return Valley(points, np.minimum(self._gaps / self.unit, _LARGEST_LOSS), spreads)

    def weights_at(self, place: np.ndarray) -> np.ndarray:
        """The fit, without any movement towards that place that could as well be chance."""
        fit = self.valley
        step = np.zeros(self._points_of(np.arange(1)).causes.shape[1])
        step[1 : 1 + len(place)] = (place - self.centre) / self.ladder.length
        moves = fit.gradient_of_bottom(step)
        moves = moves[abs(moves @ fit.weights) < _SHOWN * self._spread(moves)]
        spread = fit.covariance @ moves.T
        return fit.weights - spread @ np.linalg.lstsq(moves @ spread, moves @ fit.weights, rcond=None)[0]

    def _spread(self, gradients: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(0, ((gradients @ self.valley.covariance) * gradients).sum(axis=1)))

    def bottom(
        self, place: np.ndarray, options: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best coordinates, even beyond the ranges, and the two ends of their intervals.

        An interval is for the best that trainings would show, so it includes values that noise may put first.
        """
        fit, points = self.valley, self.points(np.zeros((1, self.space.size)), options[None], place)
        causes = points.causes[0]
        variance = self._spread(fit.gradient_of_bottom(causes)) ** 2
        variance += self.space.shifts**2 * (not points.scales.any())
        variance += fit.errors[0] * np.diag(np.linalg.pinv(fit.curvature)) / 2
        value = fit.bottom(causes, self.weights_at(place) if weights is None else weights)
        free = fit.bottom(causes)
        # The size of the errors is itself estimated, from few trainings and a prior that is worth about one.
        margin = stdtrit(fit.degrees_of_freedom + 1, 0.95) * np.sqrt(variance)
        return value, np.minimum(value, free - margin), np.maximum(value, free + margin)

    def expected(self, rows: np.ndarray, options: np.ndarray, place: np.ndarray) -> np.ndarray:
        """The scores that the fit expects at a trained scale."""
        points = self.points(rows, options, place)
        best = np.nanmax(self.scores[self.scales == points.scales[0].argmax()])
        return best - self.unit * self.valley.losses(points, self.valley.weights)[0]

    def best(self, place: np.ndarray) -> Iterator[Params]:
        """What to train at that scale, the best first."""
        rows, options, points = self._candidates(place)
        return self._in_order(
            rows, options, points, self.valley.heights(points, self.weights_at(place)), _SAFE
        )

    def most_promising(self, place: np.ndarray, pending: Sequence[Params]) -> Iterator[Params]:
        """Configurations in order of how much each should beat all that this scale has begun."""
        fit, generator = self.valley, np.random.default_rng(len(self.scores) + len(pending))
        rows, options, points = self._candidates(place)
        values, vectors = np.linalg.eigh(fit.covariance)
        draws = generator.standard_normal((_DRAWS // 2, len(values))) * np.sqrt(np.maximum(values, 0))
        draws = fit.weights + np.concatenate([draws, -draws]) @ vectors.T
        here = self._is_sound & (self.ladder.places[self.scales] == place).all(axis=1)
        tried = [*zip(self.rows[here], self.options[here], strict=True), *self._placed(pending)]
        if not tried:
            return self.best(place)
        to_beat = fit.heights(self.points(*self._arrays(tried), place), draws).min(axis=1)
        ahead, noise = to_beat[:, None] - fit.heights(points, draws), fit.errors[0] / 2
        gain = (noise * np.logaddexp(0, ahead / noise)).mean(axis=0)  # with noise, a near miss may win too
        return self._in_order(rows, options, points, -gain, _WORTH_A_TRY)

    def most_telling(self, place: np.ndarray, pending: Sequence[Params]) -> Iterator[Params]:
        """Configurations in order of how much training each there would lower the last scale's loss."""
        fit = self.valley
        rows, options, points = self._candidates(place)

        def gradients(of: Points) -> np.ndarray:
            heights = fit.heights(of, fit.weights)
            return fit.losses(of, fit.weights)[1] / fit.error_at(heights - min(0, heights.min()))[:, None]

        leader, covariance = fit.heights(points, fit.weights).argmin(), fit.covariance
        waiting = self._placed(pending)
        if not (waiting or points.scales[0].argmax() in self.trained):
            waiting = [(rows[leader], options[leader])]  # a first training tells only once others follow it
        if waiting:
            coming = gradients(self.points(*self._arrays(waiting), place))
            covariance = np.linalg.inv(np.linalg.inv(covariance) + coming.T @ coming)
        last = self.points(rows[[leader]], options[[leader]], self.ladder.places[-1])
        slopes = gradients(points)
        reach = slopes @ covariance
        shifts = reach @ fit.gradient_of_bottom(last.causes[0]).T
        gain = ((shifts @ fit.curvature) * shifts).sum(axis=1) / (1 + (reach * slopes).sum(axis=1))
        return self._in_order(rows, options, points, -gain, _WORTH_A_TRY)

    def _placed(self, pending: Sequence[Params]) -> list[tuple[list[float], list[int]]]:
        return list(filter(None, map(self.space.of, pending)))

    def _candidates(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray, Points]:
        """The bottom for options that were taken and for random ones, and points ever further around it."""
        generator, size = np.random.default_rng(len(self.scores)), self.space.size
        options = self.options[generator.integers(len(self.options), size=_CANDIDATES)]
        for column, axis in enumerate(self.space.choices.values()):
            is_new = generator.random(_CANDIDATES) < 0.4
            options[is_new, column] = generator.integers(axis.count, size=is_new.sum())
        causes = self.points(np.zeros((_CANDIDATES, size)), options, place).causes
        radii = np.resize([0, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.5], _CANDIDATES)[:, None]
        bottoms = np.clip(self.valley.bottom(causes, self.weights_at(place)), 0, 1)
        rows = self.space.nearest(bottoms + radii * generator.standard_normal((_CANDIDATES, size)))
        distinct = np.unique(np.column_stack([rows, options]), axis=0)
        rows, options = distinct[:, :size], distinct[:, size:].astype(int)
        return rows, options, self.points(rows, options, place)

    def _in_order(
        self, rows: np.ndarray, options: np.ndarray, points: Points, losses: np.ndarray, least: float
    ) -> Iterator[Params]:
        """The configurations with the lowest loss first, but those that may well diverge last."""
        chances = self._chances(points)
        order = np.lexsort([losses, np.maximum(0, least * chances.max() - chances)])
        return (self.space.params(rows[index], options[index]) for index in order)

    def _chances(self, points: Points) -> np.ndarray:
        """For each point, the chance that a training there does not diverge."""
        if self._boundary is None:
            return np.ones(len(points.numbers))
        features, (weights, covariance) = self._features(points), self._boundary
        # The further the scale lies from those that were trained, the less sure is the boundary's place.
        variances = ((features @ covariance) * features).sum(axis=1)
        return _logistic(features @ weights / np.sqrt(1 + np.pi * variances / 8))

    def _features(self, points: Points) -> np.ndarray:
        """The columns that predict divergence, scaled by their priors.

        Unless trainings show otherwise, divergence moves along with the bottom.
        """
        steps = points.numbers - np.clip(self.valley.bottom(points.causes), 0, 1)
        shared = points.causes[:, : 1 + len(self.ladder.keys)]
        return np.column_stack([40 * steps, 10 * steps**2, 3 * shared, points.scales, 3 * points.options])

    @cached_property
    def _boundary(self) -> tuple[np.ndarray, np.ndarray] | None:
        """A logistic regression of which trainings were sound: weights and covariance. None if all were."""
        is_sound = self._is_sound.copy()
        heights = self.valley.heights(self._points_of(is_sound), self.valley.weights)
        is_sound[self._is_sound] = self._gaps / self.unit < _BLOWN_UP * np.maximum(1, heights - heights.min())
        if is_sound.all():
            return None
        features = self._features(self._points_of(np.arange(len(is_sound))))
        weights = np.zeros(features.shape[1])
        for _ in range(20):
            chances = _logistic(features @ weights)
            curvature = (features.T * chances * (1 - chances)) @ features + np.eye(len(weights))
            # A divergence where the others say that it is safe was probably bad luck, and counts as sound.
            sound = np.where(is_sound, 1, _BAD_LUCK * chances / (1 - chances + _BAD_LUCK * chances))
            weights += np.linalg.solve(curvature, features.T @ (sound - chances) - weights)
        return weights, np.linalg.inv(curvature)


def _logistic(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(values / 2)
