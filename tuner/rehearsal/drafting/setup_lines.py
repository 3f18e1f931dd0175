"""The lines of a job script that come before its training, as `program.setup`."""

import os
import re
import shlex
from pathlib import Path

from tuner.rehearsal.drafting.shell_text import (
    ASSIGNMENT,
    LEFT_TO_SHELL,
    ShellCommand,
    commands_in,
)
from tuner.rehearsal.drafting.start import Start, with_braces_doubled

_SOURCES_OWN_FILE = r"(^|\n)(source|\.) (?!\S*(activate|rc|conda\.sh)\b)"
ONLY_PRINTS = ("echo", "printf", "date", "hostname", "pwd", "nvidia-smi", "which", "ls", "printenv", "env")
# In a trial these would delete a save when it continues, act on tune's own job, or fight with other trials.
NOT_FOR_TRIALS = re.compile(
    r"(rm|sbatch|scancel|trap|scontrol requeue|srun) |(export )?(MASTER_(ADDR|PORT)|CUDA_VISIBLE_DEVICES)="
)


def setup_lines(
    text: str, before: list[ShellCommand], training: ShellCommand
) -> tuple[list[str], list[ShellCommand]]:
    """The lines to keep, and the commands that are left out although they do something."""
    lines: list[str] = []
    dropped, group = [], []
    for command, following in zip(before, [*before[1:], training], strict=False):
        group.append(command)
        goes_on = command.ending in ("&&", "||", "|", "|&", "(") or (
            command.is_nested and following.is_nested
        )
        if goes_on and following is not training:
            continue
        last = text.find("\n", command.end) if command.is_nested else command.end
        first = text.rfind("\n", 0, group[0].start) + 1 if group[0].is_nested else group[0].start
        line = text[first:last] + " &" * (command.ending == "&")
        if any(NOT_FOR_TRIALS.match(" ".join(each.words)) for each in group if not each.is_nested):
            dropped += group
        elif not all(each.words[0] in ONLY_PRINTS and not each.redirections for each in group):
            lines.append(re.sub(r"^mkdir (?!-\w*p)", "mkdir -p ", line))  # a job's next trial runs it again
        group = []
    return lines, dropped


def shell_word(word: str) -> str:
    pieces = LEFT_TO_SHELL.split(word)
    return "".join(f'"{each}"' if at % 2 else shlex.quote(each) for at, each in enumerate(pieces) if each)


def as_argument(word: str, start: Start) -> str:
    """A shell word as an entry spells it. Anything beyond a plain variable becomes a line of the setup."""
    pieces = LEFT_TO_SHELL.split(word)
    for at, piece in enumerate(pieces):
        if at % 2 and (plain := re.fullmatch(r"\$\{?([A-Za-z_]\w*)\}?", piece)):
            pieces[at] = f"${{{plain[1]}}}"
        elif at % 2 or re.search(r"\$[\w{]", piece):
            name = f"word_{len(start.setup) + 1}"
            start.setup.append(f'{name}="{piece}"' if at % 2 else f"{name}={shlex.quote(piece)}")
            pieces[at] = f"${{{name}}}"
        else:
            pieces[at] = with_braces_doubled(piece)
    start.setup = start.setup or ["true"] * (len(pieces) > 1)  # only a shell fills in variables
    return "".join(pieces)


def folder_outside(places: list[str]) -> str | None:
    """Where these `cd`s end, if that is known to be outside the project."""
    folder = here = Path.cwd().resolve()
    for place in places:
        text = re.sub(r"\$\{?(SLURM_SUBMIT_DIR|PWD)\b\}?", ".", LEFT_TO_SHELL.sub(r"\1", place))
        if re.search(r"TMPDIR|SLURM_JOB_?ID", text):
            folder = Path("/", text)
        elif re.search("[$`]|^-$", text := os.path.expandvars(text)):
            folder = here  # only the job knows
        else:
            folder = ((here if "SUBMIT_DIR" in place else folder) / os.path.expanduser(text)).resolve()  # noqa: PTH111
    return None if folder.is_relative_to(here) else str(folder).replace("/$", "$", 1)


def without_unused_variables(start: Start) -> Start:
    """Drops assignments whose values now stand in the command, lest someone edit them in vain."""
    for at, line in reversed(list(enumerate(start.setup))):
        words = [word for command in commands_in(line) for word in command.words]
        found = ASSIGNMENT.fullmatch(words[0]) if len(words) == 1 else None
        if not found or found[1].endswith("PATH") or re.search(r"(?m)^set -\w*a", "\n".join(start.setup)):
            continue
        later = "\n".join([*start.setup[at + 1 :], *start.command])
        is_exported = found[1] in os.environ or any(f"export {found[1]}" in each for each in start.setup)
        if not (is_exported or re.search(rf"\b{found[1]}\b|{_SOURCES_OWN_FILE}", later)):
            del start.setup[at]
    return start
