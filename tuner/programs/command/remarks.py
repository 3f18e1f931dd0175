"""What is suspicious about a command, and would otherwise go wrong in silence."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tuner.programs.command.placeholders import keys_in
from tuner.programs.command.styles import OVERRIDE
from tuner.space import grid
from tuner.space.spelling import spell
from tuner.space.sweep import Sweep

_SHELL_OPERATORS = ("|", "||", "&&", ";", ">", ">>", "<", "2>&1")
_SHARED_OUTPUT = re.compile(
    r"(?:^| )(\S*(?:out|save|work|log|run|exp)[\w.-]*(?:dir|put|path))[= ](/[^\s{]*)(?= |$)"
)


def remarks(sweep: Sweep) -> Iterator[str]:
    command, style = sweep.command or [], sweep.program.args
    for operator in _SHELL_OPERATORS:
        if operator in command:
            yield f"no shell runs this, so the program gets {operator} as an ordinary argument"
    for flag, path in _SHARED_OUTPUT.findall(" ".join(command)):
        yield f"all trials get the same {flag}, {path}, and may read each other's files; write {{output}}"
    if style in ("none", "flags"):
        for argument in command:
            for key in sorted(keys_in(argument)):
                yield from _respelled(
                    key, grid.values_of(sweep, key), OVERRIDE.fullmatch(argument) is not None
                )
    if style == "flags" and "fit" in command:
        yield 'LightningCLI needs a value after each flag, also for false; write "args": "lightning"'


def _respelled(key: str, values: list[Any], is_override: bool) -> Iterator[str]:
    for value in values:
        if type(value) is float and value.is_integer() and 0 < abs(value) < 1000:
            fix = f"write {json.dumps({'text': repr(value)})}, or let program.args pass it"
            yield f"{{{key}}} gives {value!r} as {spell(value)}; to keep the point, {fix}"
            return
        if is_override and (value is None or isinstance(value, list | dict)):
            yield (
                f"{{{key}}} gives {json.dumps(value)} as {spell(value)}, which Hydra reads otherwise; "
                'add "program": {"args": "hydra"}'
            )
            return
