"""The `program` section of an entry: how to run a program that knows nothing of tune."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Annotated, Any

from tuner.common.errors import UserError
from tuner.space.schema.rules import Line, Pattern, Rule, shown
from tuner.space.text.syntax import read_number


def _end(value: Any) -> float | str:
    number = read_number(str(value))
    if number is not None and number > 0:
        return number
    if isinstance(value, str) and re.fullmatch(r"\{[^{}]+\}", value):
        return value
    raise UserError(
        f'must be a number above 0, or a key in braces such as "{{max_steps}}"; got {shown(value)}'
    )


def _spelling(value: Any) -> str | dict[str, str]:
    for text in value.values() if isinstance(value, dict) else [value]:
        if not isinstance(text, str):
            raise UserError(
                f'expected arguments as text, got {shown(text)}; write "--rate={{}}", or '
                '{"true": "--fast", "false": "--no-fast"}'
            )
        try:
            shlex.split(text)
        except ValueError:
            raise UserError(f"{shown(text)} has a quote that is never closed; close it") from None
    if isinstance(value, str) and value and "{}" not in value:
        raise UserError(f'{shown(value)} has no place for the value; write it as in "--rate={{}}"')
    return value


@dataclass(frozen=True)
class MetricsSpec:
    """Where a program's numbers are read. At most one is given; with none, it appends to $TUNE_METRICS."""

    regex: list[Pattern] = field(default_factory=list)
    csv: Line | None = None
    jsonl: Line | None = None
    tensorboard: Line | None = None
    wandb: bool = False
    log: Line | None = None  # goes with `regex`, which then reads these files

    @property
    def printed(self) -> list[str]:
        """The patterns for what the program prints."""
        return [] if self.log else self.regex


@dataclass(frozen=True)
class ProgressSpec:
    key: Line = "epoch"
    end: Annotated[int | float | str | None, Rule(read=_end)] = None
    start: float | None = None  # its first report, where that is meant to be in mid-curve
    repeats: Annotated[str, Rule(choices=("all", "last"))] = "all"  # which of an epoch's values count
    # These three override what the program is seen to do; see `tuner.metrics.axis.Counting`.
    counts_from: Annotated[int | None, Rule(at_least=0, below=2)] = None
    validates_first: bool | None = None
    key_follows: bool | None = None


@dataclass(frozen=True)
class ProgramSpec:
    args: Annotated[str, Rule(choices=("none", "flags", "hydra", "lightning"))] = "none"
    config: Line | None = None
    metrics: MetricsSpec = field(default_factory=MetricsSpec)
    progress: ProgressSpec = field(default_factory=ProgressSpec)
    checkpoint: Line | None = None
    resume: list[str] = field(default_factory=list)
    share: list[Line] = field(default_factory=list)
    omit: list[Line] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)  # shell lines
    flags: dict[str, Annotated[str | dict[str, str], Rule(read=_spelling)]] = field(default_factory=dict)
    pauses: bool = True  # false: a search stops its trials for good, and never tries to pause one
    # What `tune try` did not see in its time. The first trial runs alone until it has shown that.
    unproven: list[Annotated[str, Rule(choices=("metric", "values"))]] = field(default_factory=list)
