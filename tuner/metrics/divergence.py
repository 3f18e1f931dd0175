"""The one rule for when a training has diverged."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from tuner.metrics.records import Row, number_in

BAD_POINTS = 3  # in a row
BAD_STEPS = 20  # in a row, between two points: mixed precision skips a step that overflows, and goes on

_SO_FAR = re.compile(r"best|lowest|(?<![a-z])min(?![a-z])")
_NOT_FINITE = re.compile(r"(?i)(?<![a-z./])nans?(?![a-z/])|isnan|\b(non-?|not |is)finite|\bloss is -?inf\b")


@dataclass
class Streak:
    """The reports of one key since it was last finite."""

    key: str
    value: float
    since: float  # the label of the first of them
    reports: int = 0
    points: int = 0  # values of the metric that have come meanwhile


class Divergence:
    """Follows the metric and the losses. Other numbers, such as a gradient's norm, may overflow."""

    def __init__(self, metric: str | None) -> None:
        self.found: Streak | None = None
        self._metric = metric
        self._streaks: dict[str, Streak] = {}
        self._losses: set[str] = set()
        self._was_finite: set[str] = set()

    def restart(self) -> None:
        """Note that the program goes back to a checkpoint, so that it may report the same bad point again."""
        for streak in self._streaks.values():
            streak.reports = streak.points = 1

    def add(self, nested: Row, record: Row, label: float, *, counts_epochs: bool) -> None:
        """Take in one record, both as it was written (`nested`) and flattened (`record`)."""
        for key in record:
            # Within an object, such as one of scores by class, NaN often only means no example.
            is_loss = _is_loss(key) and (key in nested or key.endswith("/loss"))
            if (is_loss or key == self._metric) and (value := number_in(record, key)) is not None:
                self._losses.update([key] * is_loss)
                if math.isfinite(value):
                    self._was_finite.add(key)
                    self._streaks.pop(key, None)
                else:
                    self._streaks.setdefault(key, Streak(key, value, label)).reports += 1
        if self.found or not self._streaks:
            return
        for streak in self._streaks.values():
            streak.points += self._metric is None or self._metric in record
        metric, losses = self._streaks.get(self._metric or ""), self._bad_losses()
        if metric and metric.key in self._was_finite and metric.reports >= BAD_POINTS:
            self.found = metric
        # An agent's loss is NaN until it begins to learn. Only a program that counts epochs learns at once.
        elif losses and all(
            (each.key in self._was_finite or (counts_epochs and math.isnan(each.value)))
            and (min(each.reports, each.points) >= BAD_POINTS or each.reports >= BAD_STEPS)
            for each in losses
        ):
            self.found = losses[0]

    def at_end(self, *, is_cut_short: bool, quits_on_nan: bool) -> Streak | None:
        """The bad points that a program has ended on, if any.

        `is_cut_short` says that it left before its length, as one does that gives up on a NaN.
        """
        losses = self._bad_losses()
        if not all(each.reports > 1 or each.key not in self._was_finite for each in losses):
            losses = []
        losses += [
            each for each in self._streaks.values() if quits_on_nan or (is_cut_short and not each.points)
        ]
        return self.found or self._streaks.get(self._metric or "") or next(iter(losses), None)

    def _bad_losses(self) -> list[Streak]:
        """The bad points of each loss; empty unless every loss that the program reports is not finite."""
        streaks = [streak for key, streak in self._streaks.items() if key in self._losses]
        return streaks if len(streaks) == len(self._losses) else []


def lines_about_nan(lines: Sequence[str]) -> list[str]:
    """Those of a failed program's last words that speak of a number that is not finite."""
    return [line for line in lines if _NOT_FINITE.search(line)]


@cache
def _is_loss(key: str) -> bool:
    """Whether the key names a loss. A best loss so far does not count, since it begins at infinity."""
    return key.lower().endswith("loss") and not _SO_FAR.search(key)
