"""One declared setting: its type, default, help text and check. Standard library only."""

import json
import math
from dataclasses import dataclass
from typing import Any

from tuner.errors import UserError, did_you_mean

TRUE_WORDS = ("true", "yes", "on", "1")
FALSE_WORDS = ("false", "no", "off", "0")
UNSET_WORDS = ("none", "null", "")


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
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def allowed(self) -> str:
        """What the setting takes, in words."""
        if self.choices:
            return "one of " + ", ".join(self.choices)
        limits = {
            "at least": self.at_least,
            "above": self.above,
            "at most": self.at_most,
            "below": self.below,
        }
        bounds = " and ".join(f"{word} {limit:.10g}" for word, limit in limits.items() if limit is not None)
        noun = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[self.kind]
        if self.is_list:
            noun = f"a list of {noun.removeprefix('a ')}s"
        return f"{noun}, {bounds}" if bounds else noun

    def parse(self, value: Any) -> Any:
        """The value that a flag's text or a JSON value stands for."""
        if self.default is None and self._is_unset(value):
            return None
        if not self.is_list:
            return self._parse_one(value)
        if isinstance(value, str):
            value = value.strip().strip("[]()").replace(",", " ").split()
        return [self._parse_one(item) for item in (value if isinstance(value, list | tuple) else [value])]

    def _is_unset(self, value: Any) -> bool:
        word = value.strip().lower() if isinstance(value, str) else value
        return word is None or word in UNSET_WORDS or (word == "auto" and self.kind is not str)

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
        if (
            not math.isfinite(number)
            or (self.kind is int and not (number.is_integer() and abs(number) < 2**53))
            or (self.at_least is not None and number < self.at_least)
            or (self.above is not None and number <= self.above)
            or (self.at_most is not None and number > self.at_most)
            or (self.below is not None and number >= self.below)
        ):
            raise self._refusal(value)
        return int(number) if self.kind is int else number + 0.0  # the sum turns -0.0 into 0.0

    def _refusal(self, value: Any, hint: str = "") -> UserError:
        shown = json.dumps(value, default=str, ensure_ascii=False)
        return UserError(f"must be {self.allowed}, got {shown}{hint or self._example()}")

    def _example(self) -> str:
        return "" if self.default in (None, []) or self.choices else f"; try {json.dumps(self.default)}"
