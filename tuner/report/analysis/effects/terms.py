"""Functional ANOVA: a function over the space as a sum of terms, each of one, two or three keys.

The terms average to zero over the space and are uncorrelated there, so their variances add up. That is what
makes a share independent of where the search happened to look.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tuner.report.analysis.effects.space import Axis, Space
from tuner.space.sweep import Params

MOST_CATEGORIES = 64  # a key with more is left to the unexplained rest
_WAVES = np.arange(1, 11)
_MOST_COLUMNS = 170  # the pairs get what the keys themselves leave; time grows with its cube
# How large each kind of term is expected to be, beside the trend of a key.
_DETAIL, _PAIR, _TRIPLE, _REST = 0.35, 0.3, 0.15, 0.6
_MOST_TRIPLES = 20  # six keys have that many
_REST_COLUMNS = 24


@dataclass(frozen=True)
class Term:
    keys: tuple[str, ...]  # none: whatever the other terms leave
    columns: np.ndarray  # a row for each point of the space and then each trial; their variances sum to 1
    size: float  # expected, as a standard deviation


def terms_of(space: Space, tried: Sequence[Params]) -> list[Term]:
    """All the terms of the model.

    A linked key gets only what the coarser keys that it is linked to leave, such as `momentum` within `sgd`.
    """
    inside = len(space.points)
    positions = {axis.key: np.append(space.positions[axis.key], axis.positions(tried)) for axis in space.axes}
    constant = np.ones((inside + len(tried), 1))
    mains: list[Term] = []
    for axis in sorted(space.axes, key=lambda axis: _coarseness(axis, space)):
        related = space.linked if axis.key in space.linked else {axis.key}
        for shapes, size in _shapes(axis, positions[axis.key], inside):
            earlier = [term.columns for term in mains if term.keys[0] in related]
            columns = _new_part(shapes, np.hstack([constant, *earlier]), inside)
            if columns.size:
                mains.append(Term((axis.key,), columns, size))
    terms = mains + _pairs(mains, space, constant)
    terms += _triples(terms, space, constant)
    return terms + _rest(terms, inside, constant)


def _coarseness(axis: Axis, space: Space) -> tuple[int, float, str]:
    return int(np.isnan(space.positions[axis.key]).sum()), len(axis.levels) or np.inf, axis.key


def _shapes(axis: Axis, positions: np.ndarray, inside: int) -> list[tuple[np.ndarray, float]]:
    """What a key's effect may look like. A number has a line and a parabola, and waves for the detail."""
    if len(axis.levels) > MOST_CATEGORIES:
        return []
    is_there = ~np.isnan(positions)[:, None]
    x = np.nan_to_num(positions)[:, None]
    if axis.scale == "category":
        shapes = [(np.eye(len(axis.levels))[axis.cells(positions, 0)], 1.0)]
    else:
        trend = np.hstack([2 * x - 1, 1.5 * (2 * x - 1) ** 2])
        shapes = [(trend, 1.0), (np.cos(np.pi * x * _WAVES) / _WAVES**1.5, _DETAIL)]
    where_given = is_there[:inside, 0]
    centred = [((each - each[:inside][where_given].mean(axis=0)) * is_there, size) for each, size in shapes]
    return [*centred, (is_there.astype(float), 1.0)]


def _new_part(columns: np.ndarray, earlier: np.ndarray, inside: int) -> np.ndarray:
    """What `earlier` cannot express, as uncorrelated columns, the largest first. There may be none."""
    rest = columns - earlier @ np.linalg.lstsq(earlier[:inside], columns[:inside], rcond=None)[0]
    variances, directions = np.linalg.eigh(rest[:inside].T @ rest[:inside] / inside)
    kept = np.flatnonzero(variances > 1e-9)[::-1]
    return rest @ directions[:, kept] / np.sqrt(variances[kept].sum() or 1)


def _pairs(mains: Sequence[Term], space: Space, constant: np.ndarray) -> list[Term]:
    inside = len(space.points)
    keys = list(dict.fromkeys(term.keys[0] for term in mains))
    own = {key: [term for term in mains if term.keys == (key,)] for key in keys}
    broad = {key: np.hstack([term.columns * term.size for term in own[key]]) for key in keys}
    products = {}
    for one, other in combinations(keys, 2):
        first, second = (np.mean(broad[key][:inside] ** 2, axis=0) for key in (one, other))
        for (row, column), variance in np.ndenumerate(np.outer(first / first.sum(), second / second.sum())):
            products[one, other, row, column] = variance
    room = max(_MOST_COLUMNS - sum(term.columns.shape[1] for term in mains), 40)
    chosen: dict[tuple[str, str], list[np.ndarray]] = {}
    for one, other, row, column in sorted(products, key=lambda each: -products[each])[:room]:
        if products[one, other, row, column] > 0.003:
            chosen.setdefault((one, other), []).append(broad[one][:, row] * broad[other][:, column])
    pairs = []
    for pair, columns in chosen.items():
        related = set(pair) | (space.linked if space.linked & set(pair) else set())
        earlier = [term.columns for term in mains if term.keys[0] in related]
        new = _new_part(np.column_stack(columns), np.hstack([constant, *earlier]), inside)
        if new.size:
            pairs.append(Term(pair, new, _PAIR))
    return pairs


def _triples(terms: Sequence[Term], space: Space, constant: np.ndarray) -> list[Term]:
    """The product of three keys' trends, which a function such as a * b * c cannot do without."""
    trends = {term.keys[0]: term.columns[:, :1] for term in reversed(terms) if len(term.keys) == 1}
    threes = list(combinations([key for key in trends if key not in space.linked], 3))
    if len(threes) > _MOST_TRIPLES:
        return []
    products = {keys: np.prod([trends[key] for key in keys], axis=0) for keys in threes}
    return [
        Term(keys, _new_part(each, constant, len(space.points)), _TRIPLE) for keys, each in products.items()
    ]


def _rest(terms: Sequence[Term], inside: int, constant: np.ndarray) -> list[Term]:
    """Random waves across all keys. Unlike noise they vary little among trials that crowd together, so
    a crowd that is fitted well does not make the rest of the space seem known."""
    firsts = {term.keys: term.columns for term in reversed(terms) if len(term.keys) == 1}
    if len(firsts) < 3:
        return []
    x, rng = np.hstack(list(firsts.values())), np.random.default_rng(0)
    frequencies = rng.normal(0, np.sqrt(3 / len(firsts)), (x.shape[1], _REST_COLUMNS))
    waves = np.cos(x @ frequencies + rng.uniform(0, 2 * np.pi, _REST_COLUMNS))
    new = _new_part(waves, np.hstack([constant, *(term.columns for term in terms)]), inside)
    return [Term((), new, _REST)] if new.size else []
