"""Writes docs/commands.md from the command line's own declarations."""

import argparse
from collections import Counter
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
COMMON = "## Common flags\n\nEach command below says which of these it takes.\n"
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


def _flag_rows(name, command):
    settings = {"--" + key.replace("_", "-") for key in SETTINGS} if name == "tune train" else set()
    rows = [
        (", ".join(f"`{flag}`" for flag in flags), text)
        for flags, text in options(name, command)
        if flags and "--help" not in flags and not settings & set(flags) and text != argparse.SUPPRESS
    ]
    return rows + [("`--lr-value`, ...", "A flag for each [setting](settings.md).")] * bool(settings)


def _table(rows):
    lines = "".join(f"| {flag} | {' '.join(text.split()).replace('|', '/')} |\n" for flag, text in rows)
    return f"\n| | |\n|---|---|\n{lines}" if rows else ""


def _section(name, command, common):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    words = [
        (each.metavar or each.name).strip("[].").upper() + "..." * (each.nargs < 0) for each in arguments
    ]
    usage = [word if each.required else f"[{word}]" for word, each in zip(words, arguments, strict=True)]
    rows = [(f"`{word}`", each.help or "") for word, each in zip(words, arguments, strict=True)]
    flags = _flag_rows(name, command)
    shared = ", ".join(flag for flag, text in flags if (flag, text) in common)
    return (
        f"## `{' '.join([name, *usage])}`\n\n{' '.join(command.help.split())}\n"
        + _table(rows + [row for row in flags if row not in common])
        + (f"\nCommon flags: {shared}\n" if shared else "")
    )


def page():
    uses = Counter(row for name, command in commands() for row in _flag_rows(name, command))
    # Where a flag has two meanings, only the more frequent is common.
    meanings = {flag: text for (flag, text), number in reversed(uses.most_common()) if number > 2}
    common = sorted(meanings.items())
    sections = (_section(name, command, common) for name, command in commands())
    return "\n".join([INTRO, COMMON + _table(common), *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
