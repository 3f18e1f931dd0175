"""The values that a command gives its program, or could give it, and how each is spelled."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from tuner.programs.command.config import read_config
from tuner.programs.command.received import Option, Received, Spelling, plain_name
from tuner.rehearsal.drafting.start import script_index
from tuner.space.text.syntax import read_number

_ASSIGNED = re.compile(r"((?:--?|\+{0,2})[A-Za-z_][\w.@/-]*)=(.*)", re.DOTALL)
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_BARE_NAME = re.compile(r"[A-Za-z_][\w.]*")  # as in `SOLVER.BASE_LR 0.1`


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any  # None where it has none, or that is not known
    spelling: Spelling  # as in `program.flags`; empty for a key of the config file
    words: range = range(0)  # its place in the command, if it was typed
    prefix: str | None = None  # what stands before the value in the last of those words, if one holds it all
    aliases: tuple[str, ...] = ()
    config: str | None = None  # the file that has it

    @property
    def names(self) -> list[str]:
        return [plain_name(each) for each in (self.key, *self.aliases)]

    def is_called(self, pattern: str) -> bool:
        """Whether the last part of one of its names fits the pattern, so that `lr` matches `optim.lr`."""
        return any(re.fullmatch(pattern, name.rpartition(".")[2]) for name in self.names)


def value_of(text: str) -> Any:
    number = read_number(text)
    words = {"true": True, "false": False, "none": None, "null": None, "~": None}
    return words.get(text.lower(), text) if number is None else number


def settings_of(
    command: Sequence[str], received: Received | None, configs: Sequence[Path] = ()
) -> list[Setting]:
    """Those that were typed come first, then the parser's others, a config file's, and plain variables.

    `received` is None before the program has run. `configs` are relative to the project.
    """
    options = received.options if received else []
    variables = received.variables() if received else {}
    typed = list(_typed(command, options, variables))
    others = [_of_option(each) for each in options]
    in_config = [each for path in configs for each in _in_config(path)]
    # A parser's default is usually overridden by the file that the command names.
    found = [*typed, *in_config, *others]
    if not options and not in_config:  # their last values, since the first may be defaults
        found += [
            Setting(name, values[-1], _spelling(f"--{name}={{}}", values[-1]))
            for name, values in variables.items()
        ]
    kept: dict[str, Setting] = {}
    for setting in found:
        if setting.names[0] not in kept or setting.words:  # of a flag that is given twice, the last counts
            kept[setting.names[0]] = setting
    is_typed = {name for setting in typed for name in setting.names}
    return [each for each in kept.values() if each.words or is_typed.isdisjoint(each.names)]


def _of_option(option: Option) -> Setting:
    is_named_apart = plain_name(option.name) not in map(plain_name, option.flags)
    flag = next((each for each in option.flags if each.startswith("--")), option.name)
    key = option.name if is_named_apart and isinstance(option.value, bool) else flag.lstrip("-")
    return Setting(key, option.value, option.spelling, aliases=(option.name, *option.flags))


def _typed(
    command: Sequence[str], options: list[Option], variables: dict[str, list[Any]]
) -> Iterator[Setting]:
    for at, word in enumerate(takewhile(_ASSIGNED.fullmatch, command[1:]) if command[0] == "env" else (), 1):
        name, _, text = word.partition("=")
        yield Setting(name, value_of(text), "", range(at, at + 1), f"{name}=")
    at = script_index(list(command)) + 1
    while at < len(command):
        word, following = command[at], command[at + 1 :]
        assigned = _ASSIGNED.fullmatch(word)
        flag = assigned[1] if assigned else word
        option = (
            next((each for each in options if _spells(each, flag)), None)
            if assigned or "-" in word[:1]
            else None
        )
        has_value = bool(following) and not _FLAG.match(following[0])
        setting = None
        if option and (not assigned or isinstance(option.value, bool | list)):
            count = 0 if assigned or not has_value else 1
            if isinstance(option.value, bool):
                count *= has_value and following[0].lower() in ("true", "false", "0", "1", "yes", "no")
            elif (
                isinstance(option.value, list) and isinstance(option.spelling, str) and " " in option.spelling
            ):
                count *= len(option.value)
            is_whole = count == 1 and not isinstance(option.value, bool | list)
            setting = replace(
                _of_option(option), words=range(at, at + count + 1), prefix="" if is_whole else None
            )
            setting = replace(setting, value=value_of(following[0])) if is_whole else setting
        elif assigned:
            value = value_of(assigned[2])
            setting = Setting(
                flag.lstrip("-+"), value, _spelling(f"{flag}={{}}", value), range(at, at + 1), f"{flag}="
            )
            setting = replace(setting, aliases=(option.name, *option.flags)) if option else setting
        elif has_value and (
            _FLAG.fullmatch(word) or (_BARE_NAME.fullmatch(word) and read_number(following[0]) is not None)
        ):
            value = value_of(following[0])
            setting = Setting(
                word.lstrip("-"), value, _spelling(f"{word} {{}}", value), range(at, at + 2), ""
            )
        elif _FLAG.fullmatch(word):
            setting = Setting(word.lstrip("-"), True, {"true": word, "false": ""}, range(at, at + 1))
        elif (
            number := read_number(word)
        ) is not None:  # a positional one, named by the variable that holds it
            names = [name for name, values in variables.items() if values[0] == number]
            setting = Setting(names[0], number, "", range(at, at + 1), "", tuple(names)) if names else None
        yield from filter(None, [setting])
        at = setting.words.stop if setting else at + 1


def _spells(option: Option, flag: str) -> bool:
    cases = option.spelling.values() if isinstance(option.spelling, dict) else ()
    return plain_name(flag) in map(plain_name, option.flags) or flag in cases


def _spelling(form: str, value: Any) -> Spelling:
    return {"true": form.format(True), "false": form.format(False)} if isinstance(value, bool) else form


def _in_config(path: Path) -> Iterator[Setting]:
    config = read_config(path)
    for key, parts in config.paths().items():
        node = config.top
        for part in parts:
            node = config.children(node)[part]
        if not any(map(str.isdigit, parts)):
            yield Setting(key, _plain(node), "", config=str(path))


def _plain(node: Any) -> Any:
    """A config's value. YAML's are nodes that hold text."""
    value = getattr(node, "value", node)
    if isinstance(value, list):
        return None if any(isinstance(item, tuple) for item in value) else [_plain(item) for item in value]
    return value_of(value) if isinstance(value, str) else None if isinstance(value, dict) else value


def find_setting(settings: Sequence[Setting], key: str) -> Setting | None:
    """The one that a user's key means: by its whole name, or else the only one that ends so."""
    name = plain_name(key)
    whole = [each for each in settings if name == each.names[0]] or [
        each for each in settings if name in each.names
    ]
    ending = [each for each in settings if each.names[0].endswith(f".{name}")]
    return whole[0] if whole else ending[0] if len(ending) == 1 else None
