"""Tells a training that has diverged from one that merely reported something infinite."""

import math

from tuner.metrics.records import Row, watched_values

BAD_STEPS = 20  # in a row: mixed precision skips a step whose loss overflows, and goes on

Suspect = tuple[str, float, float]  # the key, its value, and the position since which it is not finite


class Divergence:
    """Finds the first value that stopped being finite and did not recover."""

    def __init__(self, metric: str | None) -> None:
        self.found: Suspect | None = None
        self._metric = metric
        self._suspects: dict[str, Suspect] = {}
        self._was_finite: set[str] = set()
        self._bad_records = 0

    def add(self, record: Row, position: float, *, is_point: bool) -> None:
        for key, value in watched_values(record, self._metric):
            if math.isfinite(value):
                self._was_finite.add(key)
                self._suspects.pop(key, None)
            else:
                since = self._suspects[key][2] if key in self._suspects else position
                self._suspects[key] = key, value, since
        self._bad_records = self._bad_records + 1 if self._suspects else 0
        if self.found is None and self._suspects and (is_point or self._bad_records >= BAD_STEPS):
            self.found = self._real_suspect()

    def at_end(self) -> Suspect | None:
        return self.found or self._suspects.get(self._metric or "") or self._real_suspect()

    def _real_suspect(self) -> Suspect | None:
        """Until its first validation, a program may report the infinity that it began with."""
        suspects = self._suspects.values()
        return next((each for each in suspects if each[0] in self._was_finite or math.isnan(each[1])), None)
