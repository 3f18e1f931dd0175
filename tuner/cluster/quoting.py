"""Text on its way into a batch script. sbatch and bash each have their own quoting."""

import re
from collections.abc import Iterable
from pathlib import Path

from tuner.common.errors import UserError

PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
CONTROL = re.compile(r"[\x00-\x1f\x7f]")
OPTION = re.compile(r"(--[a-z][a-z0-9-]*|-[A-Za-z])(?:(?:\s*=\s*|\s+)(.*))?", re.DOTALL)

# Options that the workers depend on, with what to set instead.
OURS = {
    "--array -a": "resources.parallel",
    "--time -t": "resources.time",
    "--nodes -N": "resources.nodes",
    "--ntasks -n --ntasks-per-node": "resources.gpus or resources.launch",
    "--cpus-per-task -c": "resources.cpus",
    "--signal": "resources.grace_time",
    "--account -A": "--account",
    "--output -o --error -e --open-mode --job-name -J --comment --wrap --wait -W": None,
}


def shell_word(value: object) -> str:
    """One bash word that stands for exactly this text."""
    text = str(value)
    if PLAIN.fullmatch(text):
        return text
    if CONTROL.search(text):
        # Spelled out, because sbatch refuses a script that holds a DOS line break.
        escaped = re.sub(r"[\\']", r"\\\g<0>", text)
        return "$'" + CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", escaped) + "'"
    return '"' + re.sub(r'[\\"$`]', r"\\\g<0>", text) + '"'


def directive_word(value: object) -> str:
    """One word of an #SBATCH line, where a bare space is refused and `#` starts a comment."""
    text = str(value)
    if CONTROL.search(text):
        raise UserError(f"{text!r}: an #SBATCH line cannot hold a line break or control character; remove it")
    return text if PLAIN.fullmatch(text) else '"' + re.sub(r'[\\"]', r"\\\g<0>", text) + '"'


def directive_option(option: str) -> str:
    """One of `clean_options`, as it stands on an #SBATCH line."""
    name, separator, value = option.partition("=" if option.startswith("--") else " ")
    return name + separator + (directive_word(value) if separator else "")


def log_pattern(folder: Path) -> str:
    """The value of --output for an array whose tasks log into that folder."""
    check_log_path(folder)
    return str(folder).replace("%", "%%") + "/%A_%a.log"


def check_log_path(folder: Path) -> None:
    text = str(folder)
    if "\\" in text or CONTROL.search(text):
        # A backslash turns off Slurm's patterns, and is itself dropped.
        what = "a backslash" if "\\" in text else "a line break or control character"
        raise UserError(f"{text!r}: Slurm cannot write logs to a path with {what}; choose another folder")


def clean_options(lines: Iterable[str]) -> list[str]:
    """Further sbatch options as `--name=value` or `-x value`, however people paste them."""
    options = []
    for line in lines:
        match = OPTION.fullmatch(line.strip().removeprefix("#SBATCH").strip())
        if not match or CONTROL.search(match[0]):
            raise UserError(f"sbatch: {line!r} is not one option; write each like --exclude=node7")
        name, value = match.groups()
        for names, instead in OURS.items():
            if name in names.split():
                fix = f"use {instead}" if instead else "remove it"
                raise UserError(f"sbatch: {name} is set by tune itself; {fix}")
        if value and len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
            value = value[1:-1]
        elif value and re.search(r"\s--?[A-Za-z]", value):
            raise UserError(f"sbatch: {line!r} holds several options; make each an item of the list")
        options.append(name if value is None else name + ("=" if name.startswith("--") else " ") + value)
    return options
