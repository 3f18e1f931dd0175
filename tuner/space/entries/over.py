"""Reads `search.over`: the seeds, folds or tasks that a configuration's score is the mean of."""

import math
from typing import TYPE_CHECKING, Any

from tuner.space.entries.entry import Entry, Given
from tuner.space.entries.overrides import COMMAND_LINE
from tuner.space.entries.values import Reader
from tuner.space.formulas import is_formula
from tuner.space.schema.rules import shown
from tuner.space.text.document import Location

if TYPE_CHECKING:
    from tuner.space.entries.dimensions import Dimensions

MOST_RUNS = 1000  # of one configuration
_EXAMPLE = '{"seed": 5} or {"fold": [0, 1, 2, 3, 4]}'


def read_over(entry: Entry, dimensions: "Dimensions", reader: Reader) -> dict[str, list[Any]]:
    """The values of each key of `search.over`. They replace a single value that the entry gives the key."""
    given = entry.sections["search"].get("over")
    if given is None or given.value is None:
        return {}
    if not isinstance(given.value, dict):
        raise given.location.error(f"expected an object, got {shown(given.value)}; write {_EXAMPLE}")
    over = {}
    for key, written in sorted(given.value.items()):
        if written is not None:
            _check_is_free(key, given, entry, dimensions, reader)
            over[key] = _values(key, written, given.location[key], dimensions, reader)
    if (runs := math.prod(map(len, over.values()))) > MOST_RUNS:
        raise given.location.error(f"makes {runs:,} runs of a configuration, and {MOST_RUNS:,} is the most")
    return over


def _check_is_free(key: str, given: Given, entry: Entry, dimensions: "Dimensions", reader: Reader) -> None:
    location, own = given.location[key], entry.values.get(key)
    reader.check_key(key, location)
    if key in (*dimensions.ranges, *dimensions.in_cases) or dimensions.lists.get(key, [])[1:]:
        raise location.error(
            f"{key} is searched too, at {dimensions.locations[key]}; a key is either searched or "
            "averaged over, so remove one of them"
        )
    if own and is_formula(own.value):
        raise location.error(f"{key} has a formula too; remove one of them")
    if dimensions.scales and key in dimensions.scales[0].set:
        raise location.error(f"{key} is set by search.scales too; remove one of them")
    if key != "seed" and own and own.location.source == COMMAND_LINE.source and own.layer > given.layer:
        raise own.location.error(f"search.over gives its values; write --set search.over.{key}=...")


def _values(
    key: str, written: Any, location: Location, dimensions: "Dimensions", reader: Reader
) -> list[Any]:
    if key == "seed" and not isinstance(written, list):
        if type(written) is not int or not 1 <= written <= MOST_RUNS:
            raise location.error(f"takes a count from 1 to {MOST_RUNS:,} or a list, got {shown(written)}")
        # From the entry's own seed, so that its earlier trials serve as first runs.
        [own] = dimensions.lists.get("seed", [0])
        written = [number + (own if type(own) is int else 0) for number in range(written)]
    if not isinstance(written, list):
        is_count = type(written) is int and 1 < written <= 10
        example = shown(list(range(written))) if is_count else "[0, 1, 2, 3, 4]"
        raise location.error(f"only seed takes a count; list the values of {key}, as in {example}")
    values = reader.read(key, written, location)
    assert isinstance(values, list)
    return values
