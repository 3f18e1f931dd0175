"""Reads what one key was given: a value, a list of choices or a range."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tuner.common.errors import did_you_mean
from tuner.space.entries.entry import RESERVED
from tuner.space.entries.sections import section_of
from tuner.space.formulas import is_formula
from tuner.space.grid import MOST_POINTS
from tuner.space.schema.keys import Key, Keys
from tuner.space.schema.rules import shown
from tuner.space.schema.validation import validate
from tuner.space.spelling import encode_value, spell
from tuner.space.sweep import Params, Range
from tuner.space.text.document import Location
from tuner.space.text.syntax import read_number

T = TypeVar("T")

_RANGE_KEYS = ("low", "high", "log", "step")
_RANGE = '{"low": 0.01, "high": 1, "log": true}'
ALWAYS_WHOLE = ("seed",)  # confirming counts with it


@dataclass
class Reader:
    keys: Keys
    notes: list[str]

    def read(self, key: str, written: Any, location: Location) -> list[Any] | Range:
        """A range, or the distinct choices: one, for a fixed value."""
        self.check_key(key, location)
        if is_formula(written) or _holds_formula(written):
            raise location.error("a formula cannot stand here; make it a key of the entry itself")
        if isinstance(written, dict) and not _is_marked_text(written):
            return self._range(key, written, location)
        setting = self.keys.declared.get(key)
        holds_lists = isinstance(written, list) and any(isinstance(item, list) for item in written)
        if not isinstance(written, list) or (setting and setting.is_list and not holds_lists):
            return [self.one(key, written, location)]
        if not written:
            fix = "add a value or remove the key"
            raise location.error(f"the list is empty, which would leave no trials; {fix}")
        values = [self.one(key, item, location[index]) for index, item in enumerate(written)]
        whole = {value for value in values if type(value) is int}
        for twin in {value for value in values if type(value) is float and value in whole}:
            self.notes.append(
                f"{location}: {spell(twin)} and {twin!r} count as one value; to try both, "
                f"write {json.dumps({'text': repr(twin)})}"
            )
        return distinct(values)

    def one(self, key: str, written: Any, location: Location) -> Any:
        if isinstance(written, dict) and "low" in written and "high" in written:
            raise location.error(f"a range cannot stand here; give it by itself, as {shown(key)}: {_RANGE}")
        if _holds_range(written):
            raise location.error("a range within a list cannot be searched; give it a key of its own")
        if _is_marked_text(written):
            written = written["text"]
        elif self.keys.is_open:
            written = self._unquoted(written, location)
        elif isinstance(written, str):
            written = written.strip()
        setting = self.keys.declared.get(key)
        with location.blamed():
            return setting.parse(written) if setting else written

    def check_key(self, key: str, location: Location) -> None:
        if key in RESERVED:
            raise location.error("this applies to a whole entry; move it there")
        if not key:
            raise location.error("a key is empty; give it a name")
        if self.keys.explain_unknown is None or key in self.keys.declared:
            return
        if section := section_of(key):
            fix = f'; it belongs in "{section}": {{"{key}": ...}}, or --set {section}.{key}=...'
        elif key.strip("_s") in ("comment", "description", "note", "remark"):
            fix = '; write a remark as a // comment, or under the key "_comment"'
        else:
            fix = self.keys.explain_unknown(key)
        raise location.error(f"unknown key{fix}")

    def _unquoted(self, written: Any, location: Location) -> Any:
        if isinstance(written, list):
            return [self._unquoted(item, location) for item in written]
        if not isinstance(written, str):
            return written
        number = read_number(written)
        if number is None:
            if re.fullmatch(r"-?0,\d+", written):
                self.notes.append(f"{location}: {written} is passed as text; a number needs a decimal point")
            return {"True": True, "False": False}.get(written, written)
        if spell(number) != written:
            keep = json.dumps({"text": written})
            self.notes.append(
                f"{location}: read as the number {spell(number)}; to keep it as text, write {keep}"
            )
        return number

    def _range(self, key: str, written: dict[str, Any], location: Location) -> Range:
        setting = self.keys.declared.get(key)
        self._check_range_keys(key, written, location)
        if setting and (setting.kind not in (int, float) or setting.is_list):
            raise location.error(f"is {setting.allowed}, so it has no range; give a list of choices")
        low, high = (_number(written[end], location[end], setting) for end in ("low", "high"))
        step = None if written.get("step") is None else _number(written["step"], location["step"], None)
        log = validate(written.get("log") or False, bool, location["log"])
        if low >= high:
            fix = "swap them" if low > high else f"write just {spell(low)}"
            raise location.error(f"a range needs low < high, got {spell(low)} and {spell(high)}; {fix}")
        if log and low <= 0:
            raise location["low"].error(f"a log range needs low > 0, got {spell(low)}; try 1e-5")
        if step is not None and not 0 < step <= (high - low) * (1 + 1e-9):
            raise location["step"].error(f"must be above 0 and at most {high - low:.10g}; got {spell(step)}")
        whole_steps = step is not None and step.is_integer() and low.is_integer()
        if log and step is not None and not (whole_steps and step == 1):
            fix = "remove one of them"
            raise location["step"].error(f"a log range has no step, except 1 for whole numbers; {fix}")
        is_whole = setting.kind is int if setting else key in ALWAYS_WHOLE
        if is_whole and not (low.is_integer() and (step is None or whole_steps)):
            raise location.error("takes whole numbers; make low and step whole")
        if step is not None:
            high = _rounded(low + step * math.floor((high - low) / step + 1e-9))
        if is_whole or (whole_steps and not setting):
            return Range(int(low), int(high), log, None if log or not step else int(step), integer=True)
        if not setting and low.is_integer() and high.is_integer() and high - low > 1 and step is None:
            self.notes.append(f'{location}: this range includes fractions; for whole numbers, add "step": 1')
        return Range(low, high, log, None if log else step)

    def _check_range_keys(self, key: str, written: dict[str, Any], location: Location) -> None:
        if listed := written.keys() & {"values", "value", "choices"}:
            bare = shown(written[listed.pop()])
            raise location.error(
                f"write the values by themselves, as {shown(key)}: {bare}; "
                "`tune init --from sweep.yaml` converts a Weights & Biases file"
            )
        if self.keys.is_open and not written.keys() & {*_RANGE_KEYS, "min", "max"}:
            fix = did_you_mean(key, RESERVED) or "; to pass an object as a value, put it in a list: [{...}]"
            raise location.error(f"an object is read as a range, such as {_RANGE}{fix}")
        for name in written:
            if name not in _RANGE_KEYS:
                meant = {"min": "low", "max": "high"}.get(name, name)
                fix = did_you_mean(meant, _RANGE_KEYS) or f"; a range has {', '.join(_RANGE_KEYS)}"
                raise location[name].error(f"unknown key{fix}")
        for end in ("low", "high"):
            if end not in written:
                raise location.error(f"the range has no {end}; write it like {_RANGE}")


def one_of_each(
    written: Params, locations: Location | Mapping[str, Location], reader: Reader, why: str = " here"
) -> Params:
    values = {}
    for key, value in written.items():
        read = reader.read(key, value, locations[key])
        if not isinstance(read, list) or read[1:]:
            raise locations[key].error(f"takes one value{why}, not {shown(value)}")
        values[key] = read[0]
    return values


def is_range(written: Any) -> bool:
    return isinstance(written, dict) and {"low", "high"} <= written.keys() <= {*_RANGE_KEYS}


def _holds_formula(written: Any) -> bool:
    """An object with further keys, such as {"formula": "y ~ x", "family": "poisson"}, is a program's own."""
    inner = written.values() if isinstance(written, dict) else written if isinstance(written, list) else ()
    return (is_formula(written) and len(written) == 1) or any(map(_holds_formula, inner))


def _holds_range(written: Any) -> bool:
    inner = written.values() if isinstance(written, dict) else written if isinstance(written, list) else ()
    return is_range(written) or any(map(_holds_range, inner))


def distinct(values: Iterable[T]) -> list[T]:
    firsts: dict[str, T] = {}
    for value in values:
        firsts.setdefault(encode_value(value), value)
    return list(firsts.values())


def steps_of(key: str, span: Range, location: Location) -> list[Any]:
    """Every value of a stepped range, for a grid."""
    if not span.stride:
        raise location.error(
            f'a grid cannot cover all of {key}\'s range; add a "step", give a list, '
            "or set search.method to auto"
        )
    count = round((span.high - span.low) / span.stride) + 1
    if count > MOST_POINTS:
        fix = "take larger ones, or search with auto"
        raise location.error(f"{count:,} steps are too many for a grid; {fix}")
    values = [span.low + index * span.stride for index in range(count)]
    return values if span.integer else distinct(map(_rounded, values))


def _number(written: Any, location: Location, setting: Key | None) -> float:
    with location.blamed():
        number = setting.parse(written) if setting else validate(written, float, location)
    if number is None:
        raise location.error(f"must be a number, got {shown(written)}")
    return float(number)


def _rounded(number: float) -> float:
    """The number without the noise of binary fractions: 0.1 + 0.2 is 0.3, and -0.3 + 3 * 0.1 is 0."""
    return round(float(f"{number:.12g}"), 15) + 0.0


def _is_marked_text(written: Any) -> bool:
    return isinstance(written, dict) and list(written) == ["text"] and isinstance(written["text"], str)
