"""Where a shell stands between tune and the program: `program.setup`, and a script that is the command."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePath

from tuner.workspace.trial_files import DATA_MARK

SETUP_FAILED = "tune: program.setup failed at"
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_VARIABLE, _MARKED = re.compile(r"\$(?:\{(\w+)\}|([A-Za-z_]\w*))"), re.compile(r"\0(\w+)\0\0")
# Within a file that the lines source, a failure is that file's own affair.
_STOP_ON_FAILURE = (
    f"""trap '[ -n "${{BASH_SOURCE:-}}" ] || {{ echo "{SETUP_FAILED}: $BASH_COMMAND" >&2; exit 1; }}' ERR"""
)
_TAKES_ALL = re.compile(r"\$\{?[@*#]|\b(shift|getopts|BASH_ARGV|TUNE_PARAMS)\b|\bfor +\w+\s*(;|do)")


def with_variables_marked(argument: str) -> str:
    """Mark each `$NAME` of the entry's own text, so that one in a trial's value stays text."""
    return _VARIABLE.sub(lambda match: f"\0{match[1] or match[2]}\0\0", argument)


def after_setup(setup: str, arguments: Sequence[str], client: Path) -> list[str]:
    """A command that runs the lines, and then the arguments with their marked variables filled in."""
    texts: list[str] = []

    def word(argument: str) -> str:
        pieces = _MARKED.split(argument.replace(DATA_MARK, "\1"))
        texts.extend(piece.replace("\1", DATA_MARK) for piece in pieces[::2])
        first = len(texts) - len(pieces[::2])
        names = [each if at % 2 else f"tune_words[{first + at // 2}]" for at, each in enumerate(pieces)]
        return '"' + "".join(f"${{{name}}}" for name in names) + '"'

    lines = [
        'tune_words=("$@"); set --',
        _STOP_ON_FAILURE,
        setup,
        f'export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{shlex.quote(str(client))}',
        f"exec {' '.join(map(word, arguments))}",
    ]
    return ["bash", "-c", "\n".join(lines), "bash", *texts]


def script_that_drops(command: Sequence[str], appended: int, project: Path) -> str | None:
    """The command's shell script, if it never looks at the last of its arguments that holds a value."""
    words = list(command[1:] if PurePath(command[0]).name in _SHELLS else command)
    while words and words[0] in ("-e", "-l", "-x", "-u", "-eu", "-ex", "--login"):
        words.pop(0)
    file = project / (words[0] if words else "")
    try:
        if not file.is_file() or file.stat().st_size > 10**6:
            return None
    except OSError:
        return None
    text = file.read_text(errors="replace")
    if words[0] == command[0] and not re.match(rf"#!.*\b({'|'.join(_SHELLS)})\b", text):
        return None
    text = re.sub(r"(?m)^\s*#.*", "", text)
    holders = [number for number, word in enumerate(words) if re.search(r"(?<!\$)\{[\w.-]+\}", word)]
    needed = len(words) - 1 + appended if appended else max(holders, default=0)
    furthest = max((int(number) for number in re.findall(r"\$\{?(\d+)", text)), default=0)
    passes_all = _TAKES_ALL.search(text) or re.search(
        r"(?m)^\s*(source|\.) +(?!\S*(activate|rc|conda.sh)\b)", text
    )
    return None if passes_all or furthest >= needed else words[0]
