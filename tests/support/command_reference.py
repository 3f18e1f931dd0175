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
a bare name lies under `runs/`, or `$TUNE_RUNS`.
"""
JOB_FLAGS = ("cluster", "data", "image", "account", "gpus", "nodes", "time", "memory", "parallel")
SETTING_FLAGS = {setting.flag for setting in SETTINGS.values()}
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


def _arguments(command):
    """Triples of an argument's name, its help, and whether it is required."""
    return [
        (
            (each.metavar or each.name).strip("[].").upper() + "..." * (each.nargs < 0),
            each.help,
            each.required,
        )
        for each in command.params
        if each.param_type_name == "argument"
    ]


def _rows(name, command):
    """Pairs of an argument or flag and its help. The trainer's settings have a page of their own."""
    rows = [(f"`{word}`", text) for word, text, _ in _arguments(command)]
    settings = []
    for flags, text in options(name, command):
        if name in OWN_PARSERS and SETTING_FLAGS & set(flags):
            settings.append(f"`{flags[0]}`")
        elif flags and "--help" not in flags and text != argparse.SUPPRESS:
            rows.append((", ".join(f"`{flag}`" for flag in flags), text))
    if settings:
        named = "`--lr-value` and so on" if name == "tune train" else ", ".join(settings)
        rows.append((named, "The trainer's [settings](settings.md) of those names."))
    return rows


def _list(rows):
    return "\n" + "".join(f"- {name}: {' '.join(text.split())}\n" for name, text in rows) if rows else ""


def _section(name, command, common, job):
    usage = [word if required else f"[{word}]" for word, _, required in _arguments(command)]
    rows = _rows(name, command)
    takes_job_flags = set(job) <= set(rows)
    shared = [row[0] for row in rows if row in common or (row in job and not takes_job_flags)]
    shared = [flag for flag in shared if flag.startswith("`-")] + ["the job flags"] * takes_job_flags
    return (
        f"## `{' '.join([name, *usage])}`\n\n{' '.join(command.help.split())}\n"
        + _list([row for row in rows if row not in common + job])
        + (f"\nAlso: {', '.join(shared)}.\n" if shared else "")
    )


def page():
    uses = Counter(row for name, command in commands() for row in _rows(name, command))
    # Where a flag has two meanings, only the more frequent is common.
    meanings = {flag: text for (flag, text), number in reversed(uses.most_common()) if number > 2}
    job = [(f"`--{flag}`", meanings.pop(f"`--{flag}`")) for flag in JOB_FLAGS]
    common = sorted(meanings.items())
    shared = (
        "## Shared arguments and flags\n\nEach command below names those that it takes.\n"
        f"{_list(common)}\nThe *job flags* say where and how trials run:\n{_list(job)}"
    )
    return "\n".join([INTRO, shared, *(_section(name, each, common, job) for name, each in commands())])


if __name__ == "__main__":
    PAGE.write_text(page())
