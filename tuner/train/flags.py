"""Settings as command-line flags. argparse, because an image has nothing else."""

import argparse
import json
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from tuner.errors import UserError, did_you_mean
from tuner.train.setting import Setting
from tuner.train.settings import SETTINGS


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, usage: str, description: str) -> None:
        super().__init__(command, f"{command} {usage}", description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{self.prog}: {message}; see `{self.prog} --help`")

    def add_option(self, usage: str, kind: type, help: str) -> None:
        flag, metavar = usage.split()
        self.add_argument(flag, metavar=metavar, type=kind, help=help)

    def add_settings(self, names: Iterable[str], *, show_defaults: bool = True) -> None:
        groups: dict[str, Any] = {}
        for setting in (SETTINGS[name] for name in names):
            if setting.group not in groups:
                groups[setting.group] = self.add_argument_group(setting.group)
            options: dict[str, Any] = {"dest": setting.name, "default": argparse.SUPPRESS}
            shape: dict[str, Any] = {"nargs": "+"} if setting.is_list else {}
            if setting.kind is bool:
                shape = {"nargs": "?", "const": True}
                negation = setting.flag.replace("--", "--no-")
                self.add_argument(negation, action="store_false", help=argparse.SUPPRESS, **options)
            text = _help(setting) if show_defaults else setting.help
            groups[setting.group].add_argument(
                setting.flag, metavar=_metavar(setting), help=text, **shape, **options
            )

    def read(self, arguments: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
        """The options, and the settings that were given. `--lr_value` is as good as `--lr-value`."""
        options, unknown = self.parse_known_args([_dashed(argument) for argument in arguments])
        if unknown:
            word = unknown[0].partition("=")[0]
            flag, known = "--" + word.lstrip("-"), self._option_string_actions
            longer = [name for name in known if name.startswith(flag + "-")]
            hint = f"; did you mean {longer[0]}?" if longer else did_you_mean(flag, known)
            raise UserError(f"{self.prog}: there is no option {word}{hint or f'; see `{self.prog} --help`'}")
        values = {}
        for name, value in vars(options).items():
            if name in SETTINGS:
                try:
                    values[name] = SETTINGS[name].parse(" ".join(value) if isinstance(value, list) else value)
                except UserError as error:
                    raise UserError(f"{SETTINGS[name].flag}: {error}") from None
        return options, values


def _dashed(argument: str) -> str:
    flag, equals, value = argument.partition("=")
    return flag.replace("_", "-") + equals + value if flag.startswith("--") else argument


def _metavar(setting: Setting) -> str:
    return "NAME" if setting.choices else {bool: "BOOL", int: "N", float: "X", str: "TEXT"}[setting.kind]


def _help(setting: Setting) -> str:
    choices = f" One of {', '.join(setting.choices)}." if setting.choices else ""
    shown = setting.default if isinstance(setting.default, str) else json.dumps(setting.default)
    return setting.help + choices + ("" if setting.default in (None, []) else f" Default: {shown}.")
