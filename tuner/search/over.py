"""`search.over`: a configuration's runs, and how to compare configurations that have had different ones."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tuner.search.domain import hashable
from tuner.space import grid
from tuner.space.formulas import worked_out
from tuner.space.sweep import Params, Sweep


class Over:
    """The runs that `search.over` asks of each configuration, numbered alike in all. Without it, one."""

    def __init__(self, sweep: Sweep) -> None:
        over = sweep.search.over
        self.keys = list(over)
        self.runs = [dict(zip(over, values, strict=True)) for values in itertools.product(*over.values())]
        self._numbers = {hashable(list(run.values())): number for number, run in enumerate(self.runs)}
        self._sweep, self._ignored = sweep, set(grid.run_keys(sweep))

    @property
    def for_one_seed(self) -> list[Params]:
        """The runs, less their seeds: a confirmation takes all of these on each fresh seed."""
        runs = ({key: value for key, value in run.items() if key != "seed"} for run in self.runs)
        return list({hashable(run): run for run in runs}.values())

    def is_first(self, params: Params) -> bool:
        """Whether these are a first run's values. Samplers propose first runs, and stoppers compare them."""
        return not self.keys or self.number(params) == 0

    def number(self, params: Params) -> int | None:
        """Which run has these values. None if the entry does not list them, or no longer does."""
        return self._numbers.get(hashable([params.get(key) for key in self.keys]))

    def configuration(self, params: Params) -> Hashable:
        """A key that is equal for all the runs of one configuration."""
        return hashable(self.shared(params))

    def shared(self, params: Params) -> Params:
        """A run's values, without those that differ between its configuration's runs."""
        return {key: value for key, value in params.items() if key not in self._ignored}

    def another_run(self, params: Params, run: Params) -> Params:
        """The values of the same configuration, with those of `run`."""
        return worked_out(self._sweep.formulas, self._sweep.fixed | params | run)


@dataclass(frozen=True)
class Pooled:
    scores: list[float]  # of each configuration, as if all its runs had been as hard as the first
    noise: float  # the std of one run's score; 0 if `freedom` is
    freedom: int  # the degrees of freedom of `noise`


def pool(scores: Sequence[dict[int, float]]) -> Pooled:
    """Fit score = configuration + run + noise by least squares, from each configuration's scores by run.

    So a fold that is easy for all flatters none, and a fold that only one has had tells nothing yet.
    """
    import numpy as np

    table = np.full((len(scores), 1 + max((max(each) for each in scores), default=0)), np.nan)
    for row, each in zip(table, scores, strict=True):
        row[list(each)] = list(each.values())
    has = ~np.isnan(table)
    counts = has.sum(axis=1, keepdims=True)
    normal = np.diag(has.sum(axis=0)) - has.T @ (has / counts)
    within = np.nansum(table - np.nansum(table, axis=1, keepdims=True) / counts, axis=0)
    effects, _, rank, _ = np.linalg.lstsq(normal[1:, 1:], within[1:], rcond=1e-9)
    table[:, 1:] -= effects
    means = np.nansum(table, axis=1, keepdims=True) / counts
    freedom = int(has.sum() - len(scores) - rank)
    noise = math.sqrt(np.nansum((table - means) ** 2) / freedom) if freedom else 0.0
    is_rounding = noise <= 1e-12 * np.abs(means).max(initial=0)
    return Pooled(means[:, 0].tolist(), 0.0 if is_rounding else noise, freedom)
