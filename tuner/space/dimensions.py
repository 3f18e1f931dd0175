"""Turns an entry's keys, cases and sample counts into what is fixed and what is searched."""

import itertools
import math
import random
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tuner.classic import fields as classic
from tuner.errors import UserError
from tuner.space.document import Location
from tuner.space.entry import RESERVED, Entry, Given
from tuner.space.grid import MOST_POINTS
from tuner.space.overrides import COMMAND_LINE
from tuner.space.rules import Count, shown
from tuner.space.spelling import spell
from tuner.space.sweep import Params, Range
from tuner.space.validation import validate
from tuner.space.values import Reader, distinct

_CASES = '[{"batch_size": 64, "lr_value": 0.1}, {"batch_size": 256, "lr_value": 0.4}]'


@dataclass
class Dimensions:
    """Every key is in exactly one of `lists`, `ranges` and the cases. A fixed value is a list of one."""

    lists: dict[str, list[Any]] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    cases: list[Params] = field(default_factory=list)
    locations: dict[str, Location] = field(default_factory=dict)  # of the keys that the user gave

    def in_every_trial(self) -> list[str]:
        first_case = self.cases[0] if self.cases else {}
        shared = [key for key in first_case if all(key in case for case in self.cases)]
        return [*self.lists, *self.ranges, *shared]


def read_dimensions(entry: Entry, reader: Reader) -> Dimensions:
    dimensions = Dimensions({key: [value] for key, value in reader.keys.defaults.items()})
    present = {*entry.values, *dimensions.lists}
    counts = {count: key for count, key in classic.COUNTS.items() if key in present}
    skipped = [*RESERVED, *counts, *reader.keys.ignored]
    # Sorted, so that the order of keys in the file changes neither the grid's order nor a search's proposals.
    for key, given in sorted(entry.values.items()):
        if key not in skipped:
            read = reader.read(key, given.value, given.location)
            dimensions.locations[key] = given.location
            if isinstance(read, Range):
                dimensions.ranges[key] = read
                dimensions.lists.pop(key, None)
            else:
                dimensions.lists[key] = read
    _keep_samples(dimensions, entry, counts, reader)
    if entry.has("cases"):
        _add_cases(dimensions, entry, reader)
    return dimensions


def _keep_samples(dimensions: Dimensions, entry: Entry, counts: dict[str, str], reader: Reader) -> None:
    generator = random.Random(1)
    for count_key, key in counts.items():
        count, listed = entry.values.get(count_key), entry.values.get(key)
        if count is None or str(count.value).strip().lower() in ("none", "null", "auto", ""):
            continue
        wanted = validate(count.value, Count, count.location)
        is_inherited = listed is not None and listed.layer > count.layer
        if listed and is_inherited and listed.location.source == COMMAND_LINE.source:
            _draw_as_the_file_would(generator, Reader(reader.keys, []), key, listed, wanted)
        elif key in dimensions.ranges:
            if not is_inherited:
                raise count.location.error(f"{key} is a range, not a list; remove this and set search.trials")
        else:
            values = dimensions.lists[key]
            written = len(listed.value) if listed and isinstance(listed.value, list) else 1
            if wanted > written and not is_inherited:
                raise count.location.error(
                    f"asks for {wanted} values, but {key} has {written}; lower it to {written} or add values"
                )
            kept = generator.sample(range(len(values)), min(wanted, len(values)))
            dimensions.lists[key] = [values[index] for index in sorted(kept)]
            if dropped := [value for index, value in enumerate(values) if index not in kept]:
                reader.notes.append(
                    f"{count.location}: keeps {len(kept)} of {len(values)} values of {key} "
                    f"and drops {', '.join(map(spell, dropped))}"
                )


def _draw_as_the_file_would(
    generator: random.Random, reader: Reader, key: str, listed: Given, wanted: int
) -> None:
    """Values typed with --set are all kept, and do not change which of the other list's are."""
    in_file = listed.overridden
    while in_file and in_file.layer == listed.layer:
        in_file = in_file.overridden
    with suppress(UserError):
        values = reader.read(key, in_file.value, in_file.location) if in_file else [None]
        if isinstance(values, list):
            generator.sample(values, min(wanted, len(values)))


def _add_cases(dimensions: Dimensions, entry: Entry, reader: Reader) -> None:
    cases = _read_cases(entry, reader)
    for key in dict.fromkeys(key for case in cases for key in case):
        beside = entry.values.get(key)
        is_in_all = all(key in case for case in cases)
        if beside and is_in_all and beside.layer == entry.values["cases"].layer:
            raise beside.location.error(
                "every case has its own value for this, so it is never used; remove it"
            )
        if key in dimensions.ranges and not is_in_all:
            raise dimensions.locations[key].error(
                "only some cases replace this range; give it in all or none"
            )
        dimensions.ranges.pop(key, None)
        dimensions.locations[key] = entry.values["cases"].location
        if otherwise := dimensions.lists.pop(key, None):
            cases = [case if key in case else case | {key: otherwise} for case in cases]
    count = sum(math.prod(map(len, case.values())) for case in cases)
    if count > MOST_POINTS:
        raise entry.values["cases"].location.error(
            f"these make {count:,} cases, too many; shorten their lists"
        )
    dimensions.cases = distinct(
        dict(zip(case, values, strict=True)) for case in cases for values in itertools.product(*case.values())
    )
    if len(dimensions.cases) == 1:
        dimensions.lists |= {key: [value] for key, value in dimensions.cases.pop().items()}


def _read_cases(entry: Entry, reader: Reader) -> list[dict[str, list[Any]]]:
    given = entry.values["cases"]
    if not isinstance(given.value, list) or not given.value:
        raise given.location.error(f"expected a list of objects, got {shown(given.value)}; write {_CASES}")
    cases = []
    for index, written in enumerate(given.value):
        location = given.location[index]
        if not isinstance(written, dict):
            raise location.error(f"a case is an object, not {shown(written)}; write {_CASES}")
        case = {}
        for key, value in written.items():
            if key in reader.keys.ignored:
                continue
            read = reader.read(key, value, location[key])
            if isinstance(read, Range):
                raise location[key].error(f"a case cannot hold a range; move {key} out of the cases")
            if key not in entry.values or entry.values[key].layer <= given.layer:
                case[key] = read
        cases.append(case)
    return cases
