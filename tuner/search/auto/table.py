"""The trials that have reached a look, and the chain of forecasts over them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tuner.search.auto.forecast import Chain, Inputs, Weight
from tuner.search.auto.kernel import Kernel
from tuner.search.auto.looks import BROKE, SHARES, Row
from tuner.search.auto.scale import rescaled


class Table:
    def __init__(
        self, ids: list[str], rows: list[Row], inputs: Inputs, kernel: Kernel, weights: Sequence[Weight]
    ) -> None:
        self.ids, self.rows = ids, rows
        self.row_of = {name: row for row, name in enumerate(ids)}
        self._inputs, self._kernel, self._weights = inputs, kernel, weights
        scores = np.array([row.scores for row in rows]).reshape(-1, len(SHARES) + 1)
        reports = np.array([row.reports for row in rows]).reshape(-1, len(SHARES) + 1)
        # With few reports, two looks may be one and the same.
        repeats = (reports[:, :-1] == reports[:, 1:]).sum(axis=0)
        self.looks = np.flatnonzero(2 * repeats <= (~np.isnan(reports[:, :-1])).sum(axis=0))
        self._scores = scores[:, [*self.looks, -1]]
        self.broke = (scores == BROKE).any(axis=1)
        is_unplaced = self.broke & ~(self._scores == BROKE).any(axis=1)
        self._scores[is_unplaced, (~np.isnan(self._scores[is_unplaced])).sum(axis=1)] = BROKE
        self.reached = (~np.isnan(self._scores)).sum(axis=1)  # how many of those looks, and of the end
        self._forecasts: dict[int, dict[str, float]] = {}

    @cached_property
    def chain(self) -> Chain:
        return Chain(self._kernel, self._inputs, rescaled(self._scores), self._weights)

    def forecasts_at(self, look: int) -> dict[str, float]:
        """Of all that have reached the look, by what they had shown when they were there."""
        if look not in self._forecasts:
            rows = np.flatnonzero(self.reached > look)
            finals = np.where(self.broke[rows], -np.inf, self.chain.finals(rows, look))
            self._forecasts[look] = dict(zip((self.ids[row] for row in rows), finals.tolist(), strict=True))
        return self._forecasts[look]

    @cached_property
    def forecasts(self) -> dict[str, float]:
        """Of all that did not break, by all that is known of them."""
        found: dict[str, float] = {}
        for look in np.unique(self.reached[self.reached > 0]) - 1:
            rows = np.flatnonzero((self.reached == look + 1) & ~self.broke)
            found |= zip((self.ids[row] for row in rows), self.chain.finals(rows, look).tolist(), strict=True)
        return found
