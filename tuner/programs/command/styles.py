"""Values as each kind of command-line parser wants them. The keys of `STYLES` are those of `program.args`."""

import json
import re
import shlex
from decimal import Decimal
from typing import Any

from tuner.common.errors import UserError
from tuner.programs.command.placeholders import fill_argument, keys_in
from tuner.space.spelling import spell
from tuner.space.sweep import Params

OVERRIDE = re.compile(r"([+~]{0,2}[\w@/][\w.@/-]*=)(.*)", re.DOTALL)
_HYDRA_WORD = re.compile(r"(?!(?i:null|true|false|inf|nan)$)[A-Za-z_][A-Za-z0-9_./-]*")


class Style:
    """How values are passed. This base appends none, and `{key}` has its usual spelling."""

    def appended(self, key: str, value: Any) -> list[str]:
        """The arguments that pass one value. Raises UserError for one that the parser could not be given."""
        return []

    def fill(self, argument: str, values: Params) -> str:
        return fill_argument(argument, values, in_full if argument.startswith("{") else spell)

    def spelled(self, key: str, value: Any, spelling: str | dict[str, str]) -> list[str]:
        """The arguments for a key of `program.flags`."""
        if isinstance(spelling, dict):
            case = value if isinstance(value, str) else json.dumps(value)
            if case not in spelling and "each" in spelling:
                items = value if isinstance(value, list) else [value]
                return [word for item in items for word in self.spelled(key, item, spelling["each"])]
            if case not in spelling:
                return self.appended(key, value) or _unspelled(key, value)
            spelling = spelling[case]
        items, words = value if isinstance(value, list) else [value], []
        for word in shlex.split(spelling):
            if word == "{}":
                words += [_item(key, item) for item in items]
            else:
                words.append(word.replace("{}", ",".join(map(_text, items))))
        return words


class Flags(Style):
    """Passes values as argparse and click take them."""

    def appended(self, key: str, value: Any) -> list[str]:
        flag = key if key.startswith("-") else f"--{key}"
        if value is None or isinstance(value, bool):
            return [flag] if value else []
        if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
            return [flag, *(_item(key, item) for item in value)]
        # After one dash, argparse takes = for a separator but click for a part of the value.
        return [f"{flag}={_text(value)}"] if flag.startswith("--") else [flag, _item(key, value)]


class Lightning(Style):
    """Passes values to LightningCLI, which reads each as YAML of its declared type."""

    def appended(self, key: str, value: Any) -> list[str]:
        return [f"--{key}={_yaml_or_text(value)}"]

    def fill(self, argument: str, values: Params) -> str:
        return fill_argument(argument, values, _yaml_or_text)


class Hydra(Style):
    def appended(self, key: str, value: Any) -> list[str]:
        return [f"{key}={_hydra(value)}"]

    def fill(self, argument: str, values: Params) -> str:
        """Fill in an argument. Paths are quoted too, since a trial's folder has = in its name."""
        override = OVERRIDE.fullmatch(argument)
        if not override or not keys_in(argument) & values.keys():
            return fill_argument(argument, values)
        name, written = override.groups()
        if re.fullmatch(r"\{[^{}]+\}", written) or written.startswith(("[", "{{")):
            return name + fill_argument(written, values, _hydra)
        if written[0] == written[-1] and written[0] in "'\"":
            written = written[1:-1]
        return name + _quoted(fill_argument(written, values))


STYLES = {"none": Style(), "flags": Flags(), "lightning": Lightning(), "hydra": Hydra()}


def _unspelled(key: str, value: Any) -> list[str]:
    raise UserError(
        f'program.flags does not say how {key} spells {json.dumps(value)}; add it, or "" for nothing'
    )


def in_full(value: Any) -> str:
    """As `spell`, but -0.00001 and not -1e-05, which argparse takes for a flag where it stands alone."""
    return format(Decimal(spell(value)), "f") if isinstance(value, float) and value < 0 else spell(value)


def _text(value: Any) -> str:
    """A value as text. Unlike `spell`, it keeps the point of 1.0."""
    return json.dumps(value) if isinstance(value, list | dict) else str(value)


def _item(key: str, value: Any) -> str:
    """A list's item as an argument. It must not look like a flag, as -1e-05 does to argparse."""
    if isinstance(value, float) and value < 0:
        return format(Decimal(repr(value)), "f")
    if isinstance(value, str) and value.startswith("-"):
        raise UserError(
            f"{key} holds {value}, which would be taken for a flag; write {{{key}}} in the command"
        )
    return _text(value)


def _yaml_or_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _hydra(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    if isinstance(value, dict):
        for key in value:
            if not re.fullmatch(r"[\w./@+-]+", key):
                raise UserError(f"Hydra cannot be given an object with the key {spell(key)!r}; rename it")
        return "{" + ",".join(f"{key}:{_hydra(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    # OmegaConf would look ${name} up.
    return value if _HYDRA_WORD.fullmatch(value) else _quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", value))


def _quoted(text: str) -> str:
    """The text in quotes. A backslash is itself, except before a quote."""
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), text) + "'"
