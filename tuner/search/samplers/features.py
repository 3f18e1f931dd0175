"""Points of a domain as the columns that a regression can use."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tuner.search.domain import Domain, Options, is_number

Array = NDArray[np.float64]
_CATEGORY_GAP = 0.5  # two categories are as far apart as the middle of a range and its end


class Features:
    """A configuration as a row of numbers for a regression.

    A range or an ordered list is one column, from -0.5 to 0.5; other choices get a column each. Cases also
    get a column for every number that they all give, so that similar cases inform each other.
    """

    def __init__(self, domain: Domain) -> None:
        self._tables = [
            _option_table(axis) if isinstance(axis, Options) and not axis.ordered else None
            for axis in domain.axes
        ]
        widths = [1 if table is None else table.shape[1] for table in self._tables]
        self.axis_of_column = np.repeat(np.arange(len(widths)), widths)
        self.is_ordered = np.repeat([table is None for table in self._tables], widths).astype(bool)

    def of(self, points: ArrayLike) -> Array:
        cube = np.asarray(points, dtype=float)
        if self.is_ordered.all():
            return cube - 0.5
        columns = []
        for positions, table in zip(cube.T, self._tables, strict=True):
            if table is None:
                columns.append(positions[:, None] - 0.5)
            else:
                columns.append(table[np.minimum((positions * len(table)).astype(int), len(table) - 1)])
        return np.hstack(columns)


def _option_table(axis: Options) -> Array:
    columns = [np.eye(axis.count) * _CATEGORY_GAP / np.sqrt(2)]
    for key in axis.options[0]:
        values = [option.get(key) for option in axis.options]
        if key != "seed" and all(map(is_number, values)):
            distinct, ranks = np.unique(np.array(values, dtype=float), return_inverse=True)
            columns.append(ranks[:, None] / len(distinct))
    table = np.hstack(columns)
    return table - table.mean(axis=0)
