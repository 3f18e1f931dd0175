"""An own program's argument list, in which `{key}` stands for a value.

Other braces are left alone, so JSON and Python need no escaping. `{{name}}` gives a literal `{name}`.
"""

import json
import re
import shlex
from collections.abc import Callable, Collection
from typing import Any

from tuner.common.errors import did_you_mean
from tuner.space.spelling import spell
from tuner.space.sweep import Params
from tuner.space.text.document import Location

_BRACES = re.compile(r"\{\{|\{[^{}]*\}|[{}]")
_NAME = re.compile(r"[^\W\d][\w.-]*")
_SHELL_LINE = re.compile(r"(python[\d.]*|bash|sh|torchrun) | --\w|\s\{")


def fill_argument(argument: str, params: Params, spelling: Callable[[Any], str] = spell) -> str:
    """The argument with each `{key}` filled in. It stays one argument, and values are not read again."""

    def value(inside: str, _before: str) -> str:
        return spelling(params[inside]) if inside in params else f"{{{inside}}}"

    return _substitute(argument, value)


def keys_in(argument: str) -> set[str]:
    found: set[str] = set()

    def note(inside: str, _before: str) -> str:
        found.add(inside)
        return ""

    _substitute(argument, note)
    return found


def read_command(written: Any, location: Location, keys: Collection[str]) -> list[str]:
    """Check the list, and that each `{key}` is one that every trial has."""
    if isinstance(written, list) and len(written) == 1 and _SHELL_LINE.search(str(written[0])):
        written = written[0]
    if isinstance(written, str):
        raise location.error(f"a command is a list of arguments, not a shell line; write {_as_list(written)}")
    if not isinstance(written, list) or not written or written[0] == "":
        raise location.error('expected a list of arguments; write ["python", "train.py", "--lr", "{lr}"]')
    for index, argument in enumerate(written):
        if argument is None or isinstance(argument, list | dict):
            raise location[index].error(f"the argument {json.dumps(argument)} is not text; put it in quotes")
        check_keys(spell(argument), location[index], keys)
    return [spell(argument) for argument in written]


def check_keys(argument: str, location: Location, keys: Collection[str]) -> None:
    def check(inside: str, before: str) -> str:
        if inside in keys or before == "$":  # ${HOME} is for a shell
            return ""
        literal = f"For literal braces, write {{{{{inside}}}}}"
        if (name := re.split("[:!]", inside)[0].strip()) in keys:
            raise location.error(f"{{{inside}}} takes no format or spaces; write {{{name}}}. {literal}")
        if _NAME.fullmatch(inside):
            fix = did_you_mean(inside, keys) or f"; add it, or use one of {', '.join(keys)}."
            raise location.error(
                f"{{{inside}}} is not a key that every trial of this entry has{fix} {literal}"
            )
        return ""

    _substitute(argument, check)


def _substitute(argument: str, replace: Callable[[str, str], str]) -> str:
    """Replace each `{key}`. `}}` is one brace only where it closes a `{{`, since JSON ends that way too."""
    pieces: list[str] = []
    opened: list[str] = []
    at = 0
    while match := _BRACES.search(argument, at):
        pieces.append(argument[at : match.start()])
        token, at = match[0], match.end()
        if token in ("{", "{{"):
            opened.append(token)
            pieces.append("{")
        elif token == "}":
            at += bool(opened) and opened.pop() == "{{" and argument.startswith("}", at)
            pieces.append("}")
        else:
            pieces.append(replace(token[1:-1], pieces[-1][-1:]))
    return "".join(pieces) + argument[at:]


def _as_list(line: str) -> str:
    try:
        return json.dumps(shlex.split(line) or ["python", "train.py"])
    except ValueError:
        return json.dumps(line.split())
