"""One declared setting: its type, default, help text and check. Standard library only."""

import json
import math
import operator
from dataclasses import dataclass
from typing import Any

from tuner.common.errors import UserError, did_you_mean

TRUE_WORDS = ("true", "yes", "on", "1")
FALSE_WORDS = ("false", "no", "off", "0")
UNSET_WORDS = ("none", "null", "")
BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


@dataclass(frozen=True)
class Setting:
    name: str
    kind: type  # bool, int, float or str; of the items, for a list
    default: Any
    help: str
    group: str = ""
    is_list: bool = False
    affects_results: bool = True  # and is therefore part of a trial's name
    label_only: bool = False  # part of the name, but never used
    choices: tuple[str, ...] = ()
    if_true: str | None = None  # for text that may also be switched on or off: what true stands for
    bounds: tuple[tuple[str, float], ...] = ()  # a name in BOUNDS, and its limit

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def allowed(self) -> str:
        """What the setting takes, in words."""
        if self.choices:
            return "one of " + ", ".join(self.choices)
        bounds = " and ".join(f"{name.replace('_', ' ')} {limit:.10g}" for name, limit in self.bounds)
        noun = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[self.kind]
        if self.is_list:
            noun = f"a list of {noun.removeprefix('a ')}s"
        return f"{noun}, {bounds}" if bounds else noun

    def parse(self, value: Any) -> Any:
        """The value that a flag's text or a JSON value stands for."""
        word = value.strip().lower() if isinstance(value, str) else value
        is_unset = word is None or word in UNSET_WORDS or (word == "auto" and self.kind is not str)
        if self.default is None and is_unset:
            return None
        if self.if_true and str(word).lower() in ("true", "false"):
            return self.if_true if str(word).lower() == "true" else None
        if not self.is_list:
            return self._parse_one(value)
        if isinstance(value, str):
            value = value.strip().strip("[]()").replace(",", " ").split()
        return [self._parse_one(item) for item in (value if isinstance(value, list | tuple) else [value])]

    def _parse_one(self, value: Any) -> Any:
        if self.kind is bool:
            word = str(value).strip().lower()
            if word not in TRUE_WORDS + FALSE_WORDS:
                raise self._refusal(value)
            return word in TRUE_WORDS
        if self.choices:
            return self._choice(value)
        if self.kind is not str:
            return self._number(value)
        if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
            raise self._refusal(value)
        return str(value)

    def _choice(self, value: Any) -> str:
        word = str(value).strip().lower()
        if "never" in self.choices and word in TRUE_WORDS + FALSE_WORDS:
            return "always" if word in TRUE_WORDS else "never"
        for choice in self.choices:
            if word == choice.lower():
                return choice
        raise self._refusal(value, did_you_mean(word, self.choices))

    def _number(self, value: Any) -> int | float:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self._refusal(value)
        try:
            number = float(value)
        except (ValueError, OverflowError):
            hint = "; write decimals with a point" if "," in str(value) else ""
            raise self._refusal(value, hint) from None
        is_whole = number.is_integer() and abs(number) < 2**53
        is_within = all(BOUNDS[name](number, limit) for name, limit in self.bounds)
        if not math.isfinite(number) or not is_within or (self.kind is int and not is_whole):
            raise self._refusal(value)
        return int(number) if self.kind is int else number + 0.0  # the sum turns -0.0 into 0.0

    def _refusal(self, value: Any, hint: str = "") -> UserError:
        shown = json.dumps(value, default=str, ensure_ascii=False)
        example = "" if self.default in (None, []) or self.choices else f"; try {json.dumps(self.default)}"
        return UserError(f"must be {self.allowed}, got {shown}{hint or example}")
