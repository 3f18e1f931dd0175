"""Turns an entry's keys, cases and sample counts into what is fixed and what is searched."""

import itertools
import math
import random
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tuner.classic import fields as classic
from tuner.common.errors import UserError
from tuner.space.entries.cases import Alternative, check_count, crossed, read_cases, read_key
from tuner.space.entries.entry import RESERVED, Entry, Given
from tuner.space.entries.formula_keys import read_formulas
from tuner.space.entries.over import read_over
from tuner.space.entries.overrides import COMMAND_LINE
from tuner.space.entries.scales import read_scales
from tuner.space.entries.values import Reader, steps_of
from tuner.space.formulas import is_formula
from tuner.space.schema.rules import Count
from tuner.space.schema.validation import validate
from tuner.space.spelling import encode_value, spell
from tuner.space.sweep import Params, Range, Scale
from tuner.space.text.document import Location


@dataclass
class Dimensions:
    """The keys of an entry.

    Each is in one of `lists`, `ranges`, `formulas` and the cases. A fixed value is a list of one.
    """

    lists: dict[str, list[Any]] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    cases: list[Params] = field(default_factory=list)
    case_ranges: list[dict[str, Range]] = field(default_factory=list)  # one for each case
    nested: dict[str, list[str]] = field(default_factory=dict)
    locations: dict[str, Location] = field(default_factory=dict)  # of the keys that the user gave
    formulas: dict[str, str] = field(default_factory=dict)
    scales: list[Scale] = field(default_factory=list)
    over: dict[str, list[Any]] = field(default_factory=dict)  # in `lists`, each key has its first value

    @property
    def in_cases(self) -> list[str]:
        return list(dict.fromkeys(key for case in (*self.cases, *self.case_ranges) for key in case))

    @property
    def has_ranges(self) -> bool:
        return bool(self.ranges) or any(self.case_ranges)

    def in_every_trial(self) -> list[str]:
        pairs = list(zip(self.cases, self.case_ranges, strict=True))
        shared = [key for key in self.in_cases if all(key in case or key in ranges for case, ranges in pairs)]
        return [*self.lists, *self.ranges, *shared, *self.formulas]

    def list_the_ranges(self) -> None:
        """Turn each range into a list of its values, for a grid. Each needs a step."""
        for key in list(self.ranges):
            self.lists[key] = steps_of(key, self.ranges.pop(key), self.locations[key])
        if any(self.case_ranges):
            alternatives: list[Alternative] = [
                {
                    **{key: [value] for key, value in case.items()},
                    **{key: steps_of(key, span, self.locations[key]) for key, span in ranges.items()},
                }
                for case, ranges in zip(self.cases, self.case_ranges, strict=True)
            ]
            self.set_cases(alternatives, self.locations[self.in_cases[0]])

    def set_cases(self, alternatives: list[Alternative], location: Location) -> None:
        """Make a case for each combination of an alternative's lists."""
        lists = [{key: of for key, of in each.items() if isinstance(of, list)} for each in alternatives]
        check_count(sum(math.prod(map(len, each.values())) for each in lists), location)
        found: dict[tuple[str, frozenset[Any]], tuple[Params, dict[str, Range]]] = {}
        for alternative, listed in zip(alternatives, lists, strict=True):
            ranges = {key: of for key, of in alternative.items() if isinstance(of, Range)}
            for values in itertools.product(*listed.values()):
                case = dict(zip(listed, values, strict=True))
                found.setdefault((encode_value(case), frozenset(ranges.items())), (case, ranges))
        self.cases, self.case_ranges = map(list, zip(*found.values(), strict=True))
        if len(self.cases) == 1:
            self.lists |= {key: [value] for key, value in self.cases.pop().items()}
            self.ranges |= self.case_ranges.pop()


def read_dimensions(entry: Entry, reader: Reader) -> Dimensions:
    dimensions = Dimensions({key: [value] for key, value in reader.keys.defaults.items()})
    present = {*entry.values, *dimensions.lists}
    counts = {count: key for count, key in classic.COUNTS.items() if key in present}
    dimensions.scales = read_scales(entry, reader)
    first = dimensions.scales[0].set if dimensions.scales else {}
    skipped = [*RESERVED, *counts, *reader.keys.ignored, *first]
    formulas = {
        key: of for key, of in sorted(entry.values.items()) if is_formula(of.value) and key not in skipped
    }
    for key, given in formulas.items():
        reader.check_key(key, given.location)
        dimensions.lists.pop(key, None)
        dimensions.locations[key] = given.location
    for key, value in first.items():
        dimensions.lists[key], dimensions.locations[key] = (
            [value],
            entry.sections["search"]["scales"].location,
        )
    # Sorted, so that the order of keys in the file changes neither the grid's order nor a search's proposals.
    objects = []  # the alternatives of each key that lists objects with ranges inside
    for key, given in sorted(entry.values.items()):
        if key not in skipped and key not in formulas:
            alternatives = read_key(key, given.value, given.location, reader, dimensions.nested)
            dimensions.locations |= {name: given.location for each in alternatives for name in each}
            if alternatives[1:]:
                objects.append(alternatives)
                continue
            for name, read in alternatives[0].items():
                if isinstance(read, Range):
                    dimensions.ranges[name] = read
                    dimensions.lists.pop(name, None)
                else:
                    dimensions.lists[name] = read
    _keep_samples(
        dimensions, entry, {count: key for count, key in counts.items() if key not in formulas}, reader
    )
    if entry.has("cases") or objects:
        _add_cases(dimensions, entry, reader, objects)
    dimensions.over = read_over(entry, dimensions, reader)
    for key, values in dimensions.over.items():
        dimensions.lists[key] = values[:1]
        dimensions.locations[key] = entry.sections["search"]["over"].location[key]
    dimensions.formulas = read_formulas(formulas, dimensions.in_every_trial())
    return dimensions


def _keep_samples(dimensions: Dimensions, entry: Entry, counts: dict[str, str], reader: Reader) -> None:
    # As in the classic tuner, one generator samples the gammas and then the rates, so the same are kept.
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


def _add_cases(
    dimensions: Dimensions, entry: Entry, reader: Reader, objects: list[list[Alternative]]
) -> None:
    location = entry.values["cases"].location if entry.has("cases") else entry.location
    cases = _written_cases(dimensions, entry, reader) if entry.has("cases") else [{}]
    cases = crossed([*objects, cases], location)
    for key in dict.fromkeys(key for case in cases for key in case):
        if otherwise := dimensions.lists.pop(key, None) or dimensions.ranges.pop(key, None):
            cases = [case if key in case else case | {key: otherwise} for case in cases]
    dimensions.set_cases(cases, location)


def _written_cases(dimensions: Dimensions, entry: Entry, reader: Reader) -> list[Alternative]:
    given = entry.values["cases"]
    later = {key for key, other in entry.values.items() if other.layer > given.layer}
    later |= {name for name, path in dimensions.nested.items() if path[0] in later}
    cases = [
        {key: read for key, read in case.items() if key not in later}
        for case in read_cases(given.value, given.location, reader, dimensions.nested)
    ]
    for key in dict.fromkeys(key for case in cases for key in case):
        beside = entry.values.get(key)
        if dimensions.scales and key in dimensions.scales[0].set:
            raise given.location.error(f"{key} is set by search.scales, so no case can set it; remove it")
        if beside and is_formula(beside.value):
            raise beside.location.error("has a formula here and a value in a case; remove one of them")
        if beside and beside.layer == given.layer and all(key in case for case in cases):
            raise beside.location.error(
                "every case has its own value for this, so it is never used; remove it"
            )
        dimensions.locations[key] = given.location
    return cases
