"""Fronts between two scores, of which higher is better."""

import math
from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)
Pair = tuple[float, float]


def layers(points: Mapping[T, Pair]) -> list[list[T]]:
    """The front, the front of the rest, and so on. Each begins with its best first score."""
    found: list[list[T]] = []
    shortfalls: list[float] = []  # of each layer's best second score, which rise from layer to layer
    for name in sorted(points, key=points.__getitem__, reverse=True):
        layer = bisect_right(shortfalls, -points[name][1])
        if layer and points[found[layer - 1][-1]] == points[name]:
            layer -= 1  # equals share a layer
        if layer == len(found):
            found.append([])
            shortfalls.append(0)
        found[layer].append(name)
        shortfalls[layer] = -points[name][1]
    return found


def front(points: Mapping[T, Pair]) -> list[T]:
    return layers(points)[0] if points else []


def spread(members: Sequence[T]) -> list[T]:
    """A layer in an order of which every beginning covers it evenly: its two ends, its middle, and so on."""
    last, order = len(members) - 1, {0: None}
    for power in range(max(last, 0).bit_length() + 1):
        order |= dict.fromkeys(round(last * step / 2**power) for step in range(1, 2**power + 1, 2))
    return [members[index] for index in order] if members else []


def hypervolume(points: Sequence[Pair], reference: Pair) -> float:
    """The area that the points dominate, above the reference."""
    area, reached = 0.0, reference[1]
    for first, second in sorted(points, reverse=True):
        if first > reference[0] and second > reached:
            area += (first - reference[0]) * (second - reached)
            reached = second
    return area


def gain(point: Pair, members: Sequence[Pair], reference: Pair) -> float:
    """The area that a point would add to a front; or, below 0, how far its first score is behind."""
    rival = max((first for first, second in members if second >= point[1]), default=-math.inf)
    if point[0] <= rival:
        return point[0] - rival
    return hypervolume([*members, point], reference) - hypervolume(members, reference)
