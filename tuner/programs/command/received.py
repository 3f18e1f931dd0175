"""What a trial's own parser was seen to receive, as `tuner/client/_parsers.py` records it."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.metrics.files import records_of
from tuner.space.text.syntax import read_number

Spelling = str | dict[str, str]


@dataclass(frozen=True)
class Option:
    name: str
    flags: list[str]
    value: Any
    spelling: Spelling  # as in `program.flags`
    is_exact: bool = False  # its value is the argument's own, and not computed from it

    @property
    def names(self) -> list[str]:
        """In the form that `plain_name` gives."""
        return [plain_name(each) for each in (*self.flags, self.name)]


class Received:
    """Empty for a program that is not Python, or that ignores `PYTHONPATH`."""

    def __init__(self, file: Path) -> None:
        self._records = list(records_of(file))
        parsed = [record for record in self._records if record.get("options")]
        self.library: str | None = parsed[-1]["library"] if parsed else None
        self.options = [Option(**each) for record in reversed(parsed) for each in record["options"]]

    def all(self, field: str) -> list[Any]:
        """That field of each record that has it."""
        return [record[field] for record in self._records if field in record]

    def variables(self, *, last: bool = False) -> dict[str, list[Any]]:
        """In a rehearsal: the values that each of the script's variables was seen to have, in their order."""
        found: dict[str, list[Any]] = {}
        seen = [pairs for pairs in self.all("variables") if pairs]
        for name, value in (pair for pairs in seen[-1 if last else 0 :] for pair in pairs):
            found.setdefault(name, []).append(value)
        return found

    def is_ignored(self, argument: str) -> bool:
        """True if a parser left the argument over, and the program never looked at what was left."""
        is_unknown = any(argument in words for words in self.all("unknown"))
        return is_unknown and not any(argument in words for words in self.all("passed_on"))

    def seed_spelling(self) -> Spelling | None:
        """How the program takes a seed; empty if it takes none. None if no parser was seen."""
        seed = seed_among(self.options)
        return seed.spelling if seed else "" if self.library and not self.all("unknown") else None


def seed_among(options: Iterable[Option]) -> Option | None:
    """The one called `seed`, or else the only one with a name such as `train.seed` or `random_seed`."""
    pattern = r"(.*\.)?((random|manual|rng)_)?seed(_everything)?|random_state"
    found = {each.name: each for each in options if re.fullmatch(pattern, plain_name(each.name))}
    return found.get("seed") or (next(iter(found.values())) if len(found) == 1 else None)


def plain_name(flag: str) -> str:
    return flag.lstrip("-+").replace("-", "_").lower()


def is_same(sent: Any, got: Any) -> bool:
    """Whether a parser's value is the one that was sent, though it may have kept it as text."""
    if isinstance(sent, list):
        items = got if isinstance(got, list) else re.findall(r"[^\s,\[\]()]+", str(got))
        return len(items) == len(sent) and all(map(is_same, sent, items))
    if isinstance(got, list) and len(got) == 1:
        return is_same(sent, got[0])
    if isinstance(sent, bool):
        return str(got).lower() in (
            ("true", "1", "yes", "on") if sent else ("false", "0", "no", "off", "none")
        )
    one, other = (read_number(str(each)) for each in (sent, got))
    if one is not None and other is not None:
        return math.isclose(one, other, rel_tol=1e-6)
    return str(sent).lower() == str(got).lower()


def why_lost(key: str, value: Any, flag: str, words: list[str], received: Received) -> str:
    """The evidence that a value did not arrive, with the line to add. Empty if there is none.

    `words` are the arguments that were appended for it; there are none for a `false` that was left out.
    """
    options = [each for each in received.options if flag in each.flags]
    shown = f"{key} was to be {json.dumps(value)}"
    if value is False and not words and not options:
        line = flags_line(key, {"true": flag, "false": f"{flag}=False"})
        return (
            f"{shown}, so {flag} was left out, and tune cannot see that it is then off. Say how the program "
            f'spells it, as in {line}, with "false": "" if leaving it out is right'
        )
    if not options and words and received.is_ignored(words[0]):
        return f"the program does not know {flag}, and ignores it; name the key as the flag is spelled"
    is_comparable = isinstance(value, bool | int | float | list) and all(each.is_exact for each in options)
    is_comparable |= isinstance(value, bool) and not words
    if not (options and is_comparable) or any(is_same(value, each.value) for each in options):
        return ""
    fix = "something later in its command line, or a default, overrides it"
    spelling = options[0].spelling
    if isinstance(value, list) or (isinstance(spelling, dict) and spelling.get(json.dumps(value)) != ""):
        fix = f"add {flags_line(key, spelling)}, and take any {{{key}}} out of the command"
    return f"{shown}, but the program's {flag} was {json.dumps(options[0].value)}; {fix}"


def flags_line(key: str, spelling: Spelling) -> str:
    return f'"program": {json.dumps({"flags": {key: spelling}})}'
