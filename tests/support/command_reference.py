"""Writes docs/commands.md from the command line's own declarations."""

import argparse
from pathlib import Path

import typer

from tuner.cli.main import build
from tuner.train import command as train
from tuner.train.evaluate import command as evaluate
from tuner.train.settings import SETTINGS

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
INTRO = """# Commands

`tune` and `python -m tuner` are the same. A mistake exits 2, and says where, what and how to fix it.
With `--json`, a command prints one JSON array of objects and nothing else. An `OUT` with a slash is a path;
a bare name lies under `runs/`, or `$TUNE_RUNS`. In `tune train` and `tune eval`, a setting that is true or
false is turned off with `--no-`, as in `--no-channels-last`.
"""
OWN_PARSERS = {"tune train": train.parser, "tune eval": evaluate.parser}


def commands(group=None, prefix="tune"):
    for name, command in (group or typer.main.get_command(build())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def options(name, command):
    """Pairs of flags and help."""
    if name in OWN_PARSERS:
        return [(action.option_strings, action.help or "") for action in OWN_PARSERS[name]()._actions]
    return [(each.opts, each.help or "") for each in command.params if each.param_type_name == "option"]


def _section(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    words = [
        (each.metavar or each.name).strip("[].").upper() + "..." * (each.nargs < 0) for each in arguments
    ]
    usage = [word if each.required else f"[{word}]" for word, each in zip(words, arguments, strict=True)]
    rows = [(f"`{word}`", each.help or "") for word, each in zip(words, arguments, strict=True)]
    settings = {"--" + key.replace("_", "-") for key in SETTINGS} if name == "tune train" else set()
    rows += [
        (", ".join(f"`{flag}`" for flag in flags), text)
        for flags, text in options(name, command)
        if flags and "--help" not in flags and not settings & set(flags) and text != argparse.SUPPRESS
    ]
    rows += [("`--lr-value`, ...", "A flag for each [setting](settings.md).")] * bool(settings)
    table = "".join(f"| {flag} | {' '.join(text.split()).replace('|', '/')} |\n" for flag, text in rows)
    heading = f"## `{' '.join([name, *usage])}`\n\n{' '.join(command.help.split())}\n"
    return heading + (f"\n| | |\n|---|---|\n{table}" if rows else "")


def page():
    return "\n".join([INTRO, *(_section(name, command) for name, command in commands())])


if __name__ == "__main__":
    PAGE.write_text(page())
