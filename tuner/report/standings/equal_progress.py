"""Comparisons of trials that came unequally far, made only where both have a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tuner.common.state import State
from tuner.metrics.records import Curve

if TYPE_CHECKING:
    import numpy as np

HELD = (State.PAUSED, State.STOPPED)  # that a trial was cancelled says nothing of its values


@dataclass(frozen=True)
class Place:
    """Where a curve stood at its last point, among those that came as far."""

    number: int
    among: int
    first_value: float  # its value at the progress that all the curves reached
    merit: float  # its score there, or that of the place to which it later moved up


def places(curves: Sequence[Curve], sign: int) -> list[Place]:
    """Each curve's place among those that came as far. `sign` is 1 where higher is better."""
    import numpy as np

    ends, column_of = np.unique([curve[-1][0] for curve in curves], return_inverse=True)
    scores = np.array([sign * _values_at(curve, ends) for curve in curves])
    found: dict[int, Place] = {}
    for column, there in enumerate(scores.T):
        reached, ending = column_of >= column, np.flatnonzero(column_of == column)
        ahead = np.searchsorted(np.sort(-there[reached]), -there[ending])
        merits = np.maximum(scores[ending, 0], np.sort(scores[reached, 0])[::-1][ahead])
        for row, number, merit in zip(ending.tolist(), ahead.tolist(), merits.tolist(), strict=True):
            found[row] = Place(number + 1, int(reached.sum()), sign * scores[row, 0].item(), merit)
    return [found[row] for row in range(len(curves))]


def _values_at(curve: Curve, ends: "np.ndarray") -> "np.ndarray":
    """The first report from each of `ends` on; beyond the curve, its last."""
    import numpy as np

    progress, values = np.transpose(curve)
    return values[np.searchsorted(progress, ends).clip(max=len(values) - 1)]
