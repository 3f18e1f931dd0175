"""Reads `search.scales`. The entry's own sweep is its first scale, so that scale's values become its own."""

from dataclasses import replace

from tuner.space.entries.entry import Entry
from tuner.space.entries.overrides import COMMAND_LINE
from tuner.space.entries.values import Reader, distinct, one_of_each
from tuner.space.schema.validation import validate
from tuner.space.sweep import Scale

MOST_SCALES = 12
_EXAMPLE = '[{"set": {"width": 256}}, {"set": {"width": 512}}, {"set": {"width": 2048}}]'


def read_scales(entry: Entry, reader: Reader) -> list[Scale]:
    """The entry's scales, each with every key that any of them sets. A key left out is the entry's."""
    given = entry.sections["search"].get("scales")
    if given is None or given.value is None:
        return []
    location = given.location
    if not isinstance(given.value, list) or not 2 <= len(given.value) <= MOST_SCALES:
        raise location.error(
            f"takes a list of 2 to {MOST_SCALES} scales, the cheapest first; write {_EXAMPLE}"
        )
    scales = []
    for index, written in enumerate(given.value):
        if not isinstance(written, dict):
            raise location[index].error(f"a scale is an object; write {_EXAMPLE}")
        scale = validate(written, Scale, location[index])
        scales.append(replace(scale, set=one_of_each(scale.set, location[index]["set"], reader)))
    for key in dict.fromkeys(key for scale in scales for key in scale.set):
        own = entry.values.get(key)
        lacking = [index for index, scale in enumerate(scales) if key not in scale.set]
        is_typed = own and own.location.source == COMMAND_LINE.source and own.layer > given.layer
        if own and is_typed and not lacking:
            raise own.location.error("every scale sets its own value of this; change it in search.scales")
        if own and (lacking or own.layer >= given.layer):
            usual = one_of_each(
                {key: own.value}, {key: own.location}, reader, ", since search.scales sets it"
            )
        elif lacking and key not in reader.keys.defaults:
            raise location[lacking[0]].error(f"gives no value for {key}, as another scale does; add one")
        else:
            usual = {key: reader.keys.defaults.get(key)}
        for index in lacking:
            scales[index].set.update(usual)
    scales = [replace(scale, set={key: scale.set[key] for key in scales[0].set}) for scale in scales]
    for index in range(1, len(scales)):
        if len(distinct(scale.set for scale in scales[: index + 1])) <= index:
            raise location[index].error('has the same values as an earlier scale; give others in its "set"')
    return scales
