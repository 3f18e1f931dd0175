"""Checks `search.where` against the space, before anything is submitted."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tuner.common.errors import did_you_mean
from tuner.space import grid
from tuner.space.conditions import allows, condition
from tuner.space.formulas import worked_out
from tuner.space.outline import can_be_listed
from tuner.space.sweep import Params, Sweep
from tuner.space.text.document import Location

_DRAWS = 10_000
_FEWEST_LEFT = 10  # of those; with fewer, a search would take long to find its points


def check_where(sweep: Sweep, location: Location) -> None:
    keys, search = grid.all_keys(sweep), sweep.search
    for index, text in enumerate(search.where):
        for name in condition(text).names:
            if name in grid.run_keys(sweep):
                raise location[index].error(
                    f"{name} differs between the runs of a configuration; change search.over instead"
                )
            if name not in keys:
                fix = did_you_mean(name, keys) or f"; if it is text, write '{name}' in quotes"
                raise location[index].error(f"{name} is not a key of this entry{fix}")
    needed = 1 if can_be_listed(sweep) else _FEWEST_LEFT
    left, passed = 0, [0] * len(search.where)
    for number, point in enumerate(_sample(sweep)):
        holding = [_holds(text, point, location[index]) for index, text in enumerate(search.where)]
        passed = [count + holds for count, holds in zip(passed, holding, strict=True)]
        left += all(holding)
        if left >= needed and number >= _DRAWS // 20:
            break
    if left < needed:
        narrowest = search.where[passed.index(min(passed))]
        what = "fewer than 1 in 1,000 points meet" if left else "no point meets"
        blamed = f"`{narrowest}`" if min(passed) < needed else "these conditions together"
        raise location.error(f"{what} {blamed}; loosen it, or change the values and ranges")
    named = [("search.start", point) for point in search.start]
    for key, point in named + ([("search.baseline", search.baseline)] if search.baseline else []):
        if broken := first_broken(search.where, worked_out(sweep.formulas, sweep.fixed | point)):
            raise location.error(f"`{broken}` rules out a point of {key}; change one of them")


def first_broken(where: Iterable[str], params: Params) -> str | None:
    return next((text for text in where if not allows([text], params)), None)


def _sample(sweep: Sweep) -> Iterator[Params]:
    if can_be_listed(sweep):
        return grid.points(replace(sweep, search=replace(sweep.search, where=[])))
    generator = random.Random(0)
    return (grid.draw(sweep, generator) for _ in range(_DRAWS))


def _holds(text: str, point: Params, location: Location) -> bool:
    try:
        return condition(text).holds(point) is not False
    except TypeError as error:
        raise location.error(f"cannot work out `{text}`: {error}; compare text with == or in") from None
