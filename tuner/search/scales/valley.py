"""A valley whose bottom moves, fitted to losses by least squares with priors.

    loss = level[scale] + depth[scale] * (|shape(numbers - bottom)|^2 + the effects of the options)
    bottom = a constant + slopes * the scale's place + the scale's own shift + the options' shifts

The shape has a steepness and a skew for each number, and a tilt for each pair. Numbers run from 0 to 1, and
a loss of 1 is what a middling guess loses against the best. The posterior is taken to be normal.
"""

from dataclasses import dataclass

import numpy as np

# The priors' standard deviations.
BOTTOM, SLOPE, OPTION_SHIFT = 0.4, 0.3, 0.15
_LEVEL, _LOG_DEPTH, _EFFECT, _LOG_STEEPNESS, _SKEW, _TILT = 10.0, 0.5, 3.0, 1.2, 1.5, 0.4
_USUAL_STEEPNESS = 4.0  # a quarter of the range away from the bottom, the loss is 1
# A loss's error is noise, and a misfit that grows faster than its height above the bottom.
_USUAL_ERRORS, _LOG_ERRORS = np.array([0.1, 0.25]), np.array([1.2, 0.6])
_ERRORS = _USUAL_ERRORS * np.exp(_LOG_ERRORS * (np.mgrid[-3:3:13j, -2:1:4j].reshape(2, -1).T))
_ROUNDS, _STEPS = 3, 12


@dataclass(frozen=True)
class Points:
    numbers: np.ndarray  # a row for each point
    causes: np.ndarray  # of the bottom's place: 1, the scale's place, and a 0 or 1 for each scale and option
    scales: np.ndarray  # a 0 or 1 for each
    options: np.ndarray  # likewise


class Valley:
    def __init__(self, points: Points, losses: np.ndarray, spreads: np.ndarray) -> None:
        """`losses` are counted from the best of their scale. `spreads` has the priors, cause by number."""
        self._size = size = points.numbers.shape[1]
        self._pairs = np.triu_indices(size, 1)
        scales, options = points.scales.shape[1], points.options.shape[1]
        priors = [
            spreads.ravel(),
            *map(np.full, (size, size, len(self._pairs[0])), (_LOG_STEEPNESS, _SKEW, _TILT)),
            *map(np.full, (scales, scales, options), (_LEVEL, _LOG_DEPTH, _EFFECT)),
        ]
        ends = np.cumsum([0, *map(len, priors)])
        self._parts = list(map(slice, ends, ends[1:]))
        self._prior = np.concatenate(priors) ** -2.0
        self._usual = np.zeros(ends[-1])
        self._usual[:size], self._usual[self._parts[1]] = 0.5, np.log(_USUAL_STEEPNESS)
        self.errors = _USUAL_ERRORS
        self.weights = self._usual.copy()
        self.weights[self._parts[0]] = _near_the_best(
            points, losses, spreads.max(axis=1, initial=1e-3)
        ).ravel()
        heights = losses
        for turn in range(_ROUNDS):
            errors = self.error_at(heights)
            misses, slopes = self._descend(points, losses, errors)
            self.covariance = np.linalg.inv(slopes.T @ slopes + np.diag(self._prior))
            heights = np.maximum(0, losses - points.scales @ self.weights[self._parts[4]])
            freedom = np.maximum(1e-3, 1 - ((slopes @ self.covariance) * slopes).sum(axis=1))
            if turn < _ROUNDS - 1:
                self.errors = _likeliest_errors(misses * errors, heights, freedom)
        self.degrees_of_freedom = float(freedom.sum())  # the losses that the weights have not used up

    def error_at(self, heights: np.ndarray) -> np.ndarray:
        return np.hypot(self.errors[0], self.errors[1] * _misfit(heights))

    @property
    def curvature(self) -> np.ndarray:
        """The matrix H by which a small step u from the bottom costs u H u."""
        shape = self._tilts(self.weights) * np.exp(self.weights[self._parts[1]])
        return shape.T @ shape

    def bottom(self, causes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The coordinates of the lowest loss. With several rows of weights, one answer for each."""
        moves = (self.weights if weights is None else weights)[..., self._parts[0]]
        return causes @ moves.reshape(*moves.shape[:-1], causes.shape[-1], self._size)

    def gradient_of_bottom(self, causes: np.ndarray) -> np.ndarray:
        """The gradient of `bottom` by the weights, with a row for each number."""
        rows = np.zeros((self._size, len(self.weights)))
        rows[:, self._parts[0]] = np.kron(causes, np.eye(self._size))
        return rows

    def heights(self, points: Points, weights: np.ndarray) -> np.ndarray:
        """Each point's loss above its scale's lowest.

        Only the bottom and options' effects come from `weights`.
        """
        fitted = self.weights
        bent = _skewed(points.numbers - self.bottom(points.causes, weights), fitted[self._parts[2]])[0]
        tilted = (bent * np.exp(fitted[self._parts[1]])) @ self._tilts(fitted).T
        effects = weights[..., self._parts[6]] @ points.options.T
        return np.exp(points.scales @ fitted[self._parts[5]]) * ((tilted**2).sum(axis=-1) + effects)

    def losses(self, points: Points, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The losses, and their gradients by the weights."""
        _, steepness, skew, _, levels, depths, effects = (weights[part] for part in self._parts)
        bent, by_step, by_skew = _skewed(points.numbers - self.bottom(points.causes, weights), skew)
        steepness, tilts, depth = np.exp(steepness), self._tilts(weights), np.exp(points.scales @ depths)
        steep = bent * steepness
        tilted = steep @ tilts.T
        heights = depth * ((tilted**2).sum(axis=1) + points.options @ effects)
        by_tilted = 2 * depth[:, None] * tilted
        by_bent = by_tilted @ tilts * steepness
        gradients = [
            -(points.causes[:, :, None] * (by_bent * by_step)[:, None, :]).reshape(len(depth), -1),
            by_bent * bent,
            by_bent * by_skew,
            by_tilted[:, self._pairs[0]] * steep[:, self._pairs[1]],
            points.scales,
            points.scales * heights[:, None],
            points.options * depth[:, None],
        ]
        return points.scales @ levels + heights, np.concatenate(gradients, axis=1)

    def _tilts(self, weights: np.ndarray) -> np.ndarray:
        tilts = np.eye(self._size)
        tilts[self._pairs] = weights[self._parts[3]]
        return tilts

    def _descend(self, points: Points, losses: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, ...]:
        """Levenberg-Marquardt. Returns the misses and their gradients, both in units of the errors."""

        def assess(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            with np.errstate(all="ignore"):  # a step that overflows is simply not taken
                fitted, gradients = self.losses(points, weights)
                misses = (losses - fitted) / errors
                cost = misses @ misses + self._prior @ (weights - self._usual) ** 2
                return cost, misses, gradients / errors[:, None]

        damping, (cost, misses, slopes) = 1.0, assess(self.weights)
        for _ in range(_STEPS):
            pull = slopes.T @ misses - self._prior * (self.weights - self._usual)
            step = np.linalg.solve(slopes.T @ slopes + np.diag(self._prior * (1 + damping)), pull)
            after = assess(self.weights + step)
            if not after[0] < cost:
                damping = 8 * damping + 1
                continue
            gain, self.weights, damping = cost - after[0], self.weights + step, damping / 4
            cost, misses, slopes = after
            if gain < 0.03:
                break
        return misses, slopes


def _misfit(heights: np.ndarray) -> np.ndarray:
    """The error of the quadratic form.

    It grows with the cube of the distance: the height to the power 1.5.
    """
    return heights * np.sqrt((1 + abs(heights)) / 2)


def _skewed(steps: np.ndarray, skew: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps that count more on one side than on the other, and their gradients by the step and the skew."""
    skew = np.where(abs(skew) < 1e-4, 1e-4, skew)
    growth = np.exp(skew * steps)
    bent = (growth - 1) / skew
    return bent, growth, (steps * growth - bent) / skew


def _near_the_best(points: Points, losses: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Where the descent starts: with each scale's bottom among its best points."""
    weighted = points.causes.T / (0.1 + 0.3 * np.minimum(losses, 1e6)) ** 2
    moves = np.linalg.solve(
        weighted @ points.causes + np.diag(spreads**-2.0), weighted @ (points.numbers - 0.5)
    )
    moves[0] += 0.5
    return moves


def _likeliest_errors(misses: np.ndarray, heights: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The likeliest error sizes under Student's t, so that a training that blew up counts little.

    So does one that the fit follows.
    """
    variances = _ERRORS[:, :1] ** 2 + (_ERRORS[:, 1:] * _misfit(heights)) ** 2
    surprise = 0.5 * np.log(variances) + 2.5 * np.log1p(misses**2 / (4 * freedom * variances))
    unusual = 0.5 * ((np.log(_ERRORS / _USUAL_ERRORS) / _LOG_ERRORS) ** 2).sum(axis=1)
    return _ERRORS[np.argmin(surprise @ freedom + unusual)]
