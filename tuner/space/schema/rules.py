"""What a field accepts, declared beside its type. `validation.py` applies it. Standard library only."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from tuner.common.errors import UserError
from tuner.space.schema.quantities import parse_memory, parse_time
from tuner.space.text.syntax import read_number


@dataclass(frozen=True, eq=False)
class Rule:
    at_least: float | None = None
    above: float | None = None
    below: float | None = None
    choices: tuple[str, ...] = ()
    synonyms: Mapping[str, str] = field(default_factory=dict)
    read: Callable[[Any], Any] | None = None  # for a value with a spelling of its own; raises UserError
    example: Any = None


def shown(value: Any) -> str:
    """A user's value, for a message."""
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _one_line(value: Any) -> str:
    if type(value) not in (str, int) or not str(value).strip() or not str(value).isprintable():
        raise UserError(f"expected one line of text, got {shown(value)}; write it in quotes")
    return str(value).strip()


def _names(value: Any) -> str:
    """One name, or several as a list or with commas. They are kept as Slurm writes them, with commas."""
    items = value if isinstance(value, list) else [value]
    names = [name.strip() for item in items for name in _one_line(item).split(",") if name.strip()]
    if not names:
        raise UserError(f'expected a name or a list of names, got {shown(value)}; write ["a100", "h100"]')
    return ",".join(dict.fromkeys(names))


def _time_or_off(value: Any) -> int | None:
    """A time in seconds; 0 for false, and None for true, which leaves it to tune."""
    word = str(value).strip().lower()
    if word in ("true", "yes", "on", "auto"):
        return None
    return 0 if word in ("false", "no", "off", "0") else parse_time(value)


def _short_time(value: Any) -> int:
    """A time in seconds. Unlike in Slurm's time limit, a bare number is seconds here."""
    number = read_number(str(value))
    if number is not None and (number < 1 or number % 1):
        raise UserError(f"must be a whole number of seconds, at least 1, got {shown(value)}; try 120")
    return parse_time(value) if number is None else int(number)


def _sbatch_option(value: Any) -> str:
    option = _one_line(value).removeprefix("#SBATCH").strip()
    if not option.startswith("-"):
        raise UserError(f'{shown(option)} is not an option; write each whole, as in "--exclude=node7"')
    return option


def _pattern(value: Any) -> str:
    try:
        return re.compile(value if isinstance(value, str) else _one_line(value)).pattern
    except re.error as error:
        raise UserError(f"{value} is not a regular expression: {error}") from None


Count = Annotated[int, Rule(at_least=1)]
CountOrZero = Annotated[int, Rule(at_least=0)]
Line = Annotated[str, Rule(read=_one_line)]
Names = Annotated[str, Rule(read=_names)]
TimeOrOff = Annotated[int, Rule(read=_time_or_off)]  # seconds
Pattern = Annotated[str, Rule(read=_pattern)]
SbatchOption = Annotated[str, Rule(read=_sbatch_option)]
TimeLimit = Annotated[int, Rule(read=parse_time)]  # seconds
Seconds = Annotated[int, Rule(read=_short_time)]
Megabytes = Annotated[int, Rule(read=parse_memory)]
