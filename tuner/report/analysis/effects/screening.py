"""Picks the keys that are modelled, where a sweep searches too many to model them all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tuner.report.analysis.effects.space import Axis, Space
from tuner.space.sweep import Params

MOST_KEYS = 16  # the fit's time grows with the cube of its columns


def screened(space: Space, tried: Sequence[Params], scores: np.ndarray) -> Space:
    """The space of the keys that explain `scores` best, by forward selection. NaN is a missing score."""
    if len(space.axes) <= MOST_KEYS:
        return space
    known = ~np.isnan(scores)
    tried, rest = [params for params, has in zip(tried, known, strict=True) if has], scores[known]
    bases = {axis.key: _basis(axis, axis.positions(tried)) for axis in space.axes}
    rest, chosen = rest - rest.mean(), set()
    for _ in range(MOST_KEYS):
        by_chance = rest.var()  # what one column explains of pure noise
        key = max(bases, key=lambda key: np.sum((rest @ bases[key]) ** 2) - by_chance * bases[key].shape[1])
        basis = bases.pop(key)
        rest = rest - basis @ (rest @ basis)
        chosen.add(key)
    return replace(space, axes=[axis for axis in space.axes if axis.key in chosen])


def _basis(axis: Axis, positions: np.ndarray) -> np.ndarray:
    """Orthonormal columns for a key's effect: one for each choice, or a cubic for a number."""
    if axis.scale == "category":
        columns = np.eye(len(axis.levels) + 1)[axis.cells(positions, 0)]
    else:
        columns = np.c_[np.nan_to_num(positions)[:, None] ** np.arange(1, 4), np.isnan(positions)]
    directions, sizes, _ = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    return directions[:, sizes > 1e-9]
