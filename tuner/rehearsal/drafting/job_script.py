"""Reads a job script as text: its request, its training command, and the lines before that."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePath

from tuner.common.encoding import decode_text
from tuner.common.errors import UserError
from tuner.rehearsal.drafting.sbatch import directives_in, request_from, take_options
from tuner.rehearsal.drafting.shell_text import (
    ASSIGNMENT,
    LEFT_TO_SHELL,
    ShellCommand,
    UnreadableShell,
    commands_in,
    expanded,
)
from tuner.rehearsal.drafting.start import Start, arrange_launcher, script_index, with_braces_doubled

LARGEST = 10**5  # bytes
SHELLS = ("bash", "sh", "zsh", "sbatch")
Variables = dict[str, list[str] | None]

_RUNS_A_PROGRAM = re.compile(
    r"(^| )(\S*/)?(python[\d.]*|torchrun|accelerate|deepspeed|Rscript|julia) "
    r"(?!-[cV] |--version|-m (pip|venv) )"
    r"|^(srun|\./\S+) (?!.*\b(hostname|nvidia-smi|mkdir|cp|tar|rsync)\b)"
)
_MAY_RUN_ONE = re.compile(r"^(?!cp|mv|cat|sed|git|rsync).*(\S\.py |[-_. ](lr0?|learning.rate)[ =])")
_SIGNS_OF_TRAINING = (
    r"[-_. ](lr|learning.rate)\b",
    r"\b(torchrun|accelerate|deepspeed)\b",
    "epoch",
    "train",
    "srun",
)
_OWN_NAME = re.compile(r"""\$(0|BASH_SOURCE|\{(0|BASH_SOURCE(\[0\])?)\})(?="?\s*[)`])""")
_SOURCES_OWN_FILE = r"(^|\n)(source|\.) (?!\S*(activate|rc|conda\.sh)\b)"
_PREFIXES = ("time", "exec", "env", "nohup", "then", "do", "else", "{")
_ONLY_PRINTS = ("echo", "printf", "date", "hostname", "pwd", "nvidia-smi", "which", "ls", "printenv", "env")
# In a trial these would delete a save when it continues, act on tune's own job, or fight with other trials.
_NOT_FOR_TRIALS = re.compile(
    r"(rm|sbatch|scancel|trap|scontrol requeue|srun) |(export )?(MASTER_(ADDR|PORT)|CUDA_VISIBLE_DEVICES)="
)


class TooClever(UserError):
    """The script cannot be turned into a command and the lines before it."""


def is_job_script(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4000).replace(b"\0", b"")
    is_shell = re.match(rb"\W{0,3}#![^\n]*\b(ba|z)?sh\b", head) or re.search(rb"(?m)^#SBATCH", head)
    return path.suffix != ".py" and (bool(is_shell) or path.suffix in (".sh", ".sbatch", ".slurm"))


def read_job_script(path: Path, arguments: Sequence[str] = ()) -> Start:
    if path.stat().st_size > LARGEST:
        raise UserError(f"{path}: is over {LARGEST // 1000} kB, too large for a job script; check the path")
    text = re.sub(r"\r\n?", "\n", decode_text(path.read_bytes(), path)).replace("\xa0", " ")
    # Its lines will run in a shell that does not know the script's name.
    text = re.sub(_OWN_NAME, lambda _: str(path), text) if re.fullmatch(r"[\w./-]+", str(path)) else text
    return read_shell_text(text, str(path), arguments)


def read_shell_text(text: str, name: str, arguments: Sequence[str] = ()) -> Start:
    options, ignored = directives_in(text)
    request = request_from(options)

    def refusal(line: int, why: str) -> TooClever:
        entry = {"command": ["bash", name], "program": {"args": "flags"}, "lr": [0.01, 0.1]}
        entry["resources"] = request.resources | {"launch": "per_node"}
        return TooClever(
            f"{name}:{line}: {why}, so no entry can be drafted from it. Give one training as `tune try -- "
            f'python ...`. Or have the script run one training, end that line with "$@", and start from this '
            f'entry, which `tune try mine` helps to complete:\n  "mine": {json.dumps(entry)}'
        )

    try:
        commands = list(commands_in(text))
    except UnreadableShell as error:
        raise refusal(error.line, "a quote or bracket is never closed") from None
    variables: Variables = {str(number): [*arguments[number - 1 : number]] for number in range(1, 10)}
    variables |= {"@": list(arguments), "*": list(arguments)}
    found, likely, moves = [], [], []
    for command in commands:
        words = [each for word in command.words for each in expanded(word, variables)]
        if _is_training(words):
            found.append((command, words))
        elif _is_training(words, _MAY_RUN_ONE):
            likely.append((command, words))
        elif words[:1] in (["cd"], ["pushd"]) and not command.is_nested:
            moves.append((command, words[-1] if words[1:] else "~"))
        _assign(command, variables)
    found = found or likely
    for sign in _SIGNS_OF_TRAINING:
        found = [each for each in found if re.search(sign, " ".join(each[1]))] or found
    if len(found) != 1:
        why = "it starts several trainings" if found else "no line of it starts a training"
        raise refusal(found[1][0].line if found else 1, why)
    training, words = found[0]
    before = commands[: commands.index(training)]
    if obstacle := _obstacle(training, before):
        raise refusal(*obstacle)

    if folder := _folder_outside([place for command, place in moves if command in before]):
        raise UserError(
            f"{name}: it trains in {folder}, outside this project, so all trials would share that folder. "
            "Run tune try in the folder that holds the code, with a script that stays there"
        )
    start = Start([], resources=request.resources, account=request.account)
    start.setup, dropped = _setup(text, before, training)
    if arguments and re.search(r"\$\{?[1-9@*#]", "\n".join(start.setup)):
        start.setup.insert(0, shlex.join(["set", "--", *arguments]))
    if re.match(r"#!.* (-l|--login)\b", text):
        start.setup.insert(0, "for file in /etc/profile ~/.bash_profile; do source $file 2>&- || true; done")
    words, srun = _without_prefixes(words, start)
    asked = request_from(options | (srun or {}))
    tasks, gpus = asked.tasks_per_node if srun is not None else 1, request.resources.get("gpus", 0)
    if srun is not None and "cpus" in asked.resources:
        start.resources["cpus"] = asked.resources["cpus"]
    if tasks not in (1, gpus):
        raise refusal(training.line, f"it starts {tasks} tasks on a node with {gpus} GPUs, not one for each")
    if "nodes" in start.resources and (srun is None or "deepspeed" in words[0]):
        raise refusal(training.line, "it reaches its other nodes without srun")
    start.resources["launch"] = "per_gpu" if tasks > 1 else "per_node"
    start.command = words
    arrange_launcher(start)
    start.command = [_argument(word, start) if word in words else word for word in start.command]
    after = [each for each in commands[len(before) + 1 :] if each.words[0] not in (*_ONLY_PRINTS, "wait")]
    start.left_out = [
        *request.left_out,
        *(f"{line} (Slurm ignores it too)" for line in ignored),
        *(
            f"srun --{option}"
            for option in srun or ()
            if not re.match("n(tasks|odes)|cpus|gpus|gres", option)
        ),
        *(each for each in training.redirections if each != "2>&1"),
        *(f"line {each.line}: {' '.join(each.words)[:60]}" for each in [*dropped, *after]),
    ]
    return start


def _is_training(words: list[str], sign: re.Pattern[str] = _RUNS_A_PROGRAM) -> bool:
    words = [word for word in words if not (ASSIGNMENT.fullmatch(word) or word in _PREFIXES)]
    is_other = not words or words[0] in (*_ONLY_PRINTS, "module", "ml", "conda", "export", "source", "pip")
    return not is_other and sign.search(" ".join(words) + " ") is not None


def _folder_outside(places: list[str]) -> str | None:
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


def _obstacle(training: ShellCommand, before: list[ShellCommand]) -> tuple[int, str] | None:
    if training.is_nested or (before and before[-1].ending in ("||", "|")):
        return training.line, "the training is inside a loop, a condition, a function or a pipe"
    if any(each.startswith("<") and each != "</dev/null" for each in training.redirections):
        return training.line, "the training reads its input from the script"
    for command in [*before, training]:
        line = " ".join(word for word in command.words if word not in _PREFIXES)
        if "SLURM_ARRAY_TASK" in line and command.words[0] not in _ONLY_PRINTS:
            return command.line, "what it trains depends on its index in a job array"
        if command.is_nested and re.match(r"(rm|sbatch|scancel) ", line):
            return command.line, f"every trial would run this {line.split()[0]}"
    return None


def _assign(command: ShellCommand, variables: Variables) -> None:
    words = command.words[command.words[0] in ("export", "readonly", "declare", "then", "do", "else") :]
    found = [ASSIGNMENT.fullmatch(word) for word in words]
    if command.words[0] == "shift":
        variables |= dict.fromkeys(["@", "*", *map(str, range(1, 10))])
    for name, adds, value in (each.groups() for each in found if each and all(found)):
        if value.startswith("("):
            items = [word for each in commands_in(value[1:-1]) for word in each.words]
            values = [each for item in items for each in expanded(item, variables)]
        else:
            values = [" ".join(expanded(value, variables, splits=False))]
        if adds:
            earlier = variables.get(name) or []
            values = [*earlier, *values] if value.startswith("(") else ["".join([*earlier, *values])]
        # One word that is computed, as a date is, must be computed only once.
        is_computed = re.search(r"\$\((?!\()|`|RANDOM", whole := " ".join(values))
        is_computed = is_computed if " " not in LEFT_TO_SHELL.sub("", whole) or value[0] == "(" else None
        is_unknown = command.is_nested or is_computed or (adds and variables.get(name, []) is None)
        variables[name] = None if is_unknown else values


def _setup(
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
        if any(_NOT_FOR_TRIALS.match(" ".join(each.words)) for each in group if not each.is_nested):
            dropped += group
        elif not all(each.words[0] in _ONLY_PRINTS and not each.redirections for each in group):
            lines.append(re.sub(r"^mkdir (?!-\w*p)", "mkdir -p ", line))  # a job's next trial runs it again
        group = []
    return lines, dropped


def _without_prefixes(words: list[str], start: Start) -> tuple[list[str], dict[str, str] | None]:
    """The command itself, and the options of the `srun` before it. Variables before it go to the setup."""
    words, srun = list(words), None
    while True:
        if words[0] in _PREFIXES:
            words.pop(0)
        elif assignment := ASSIGNMENT.fullmatch(words[0]):
            if not _NOT_FOR_TRIALS.match(words.pop(0)):
                start.setup.append(f"export {assignment[1]}={_shell_word(assignment[3])}")
        elif PurePath(words[0]).name == "srun":
            words.pop(0)
            srun = take_options(words)
        elif words[0] in SHELLS and words[1:2] == ["-c"] and len(inner := _inner(words[2:])) == 1:
            words = [each for word in inner[0].words for each in expanded(word, {})]
        else:
            return _with_last_command_outside(words), srun


def _with_last_command_outside(words: list[str]) -> list[str]:
    """`bash -c "a; b x"` becomes `bash -c 'a; exec "$@"' bash b x`, so that values can be passed to `b`."""
    if len(words) < 3 or PurePath(words[-3]).name not in SHELLS or not re.fullmatch("-l?c", words[-2]):
        return words
    try:
        *_, last = commands_in(text := words[-1])
    except (UnreadableShell, ValueError):
        return words
    inner = [each for word in last.words for each in expanded(word, {})]
    is_plain = not (last.is_nested or last.redirections or "$" in LEFT_TO_SHELL.sub("", text[last.start :]))
    if not (is_plain and _is_training(inner)) or ASSIGNMENT.fullmatch(inner[0]):
        return words
    arguments = shlex.split(text[last.start : last.end].replace("\\\n", " "))
    return [*words[:-1], text[: last.start] + 'exec "$@"', words[-3], *arguments]


def _inner(words: list[str]) -> list[ShellCommand]:
    try:
        return list(commands_in(LEFT_TO_SHELL.sub(r"\1", words[0]))) if len(words) == 1 else []
    except UnreadableShell:
        return []


def _shell_word(word: str) -> str:
    pieces = LEFT_TO_SHELL.split(word)
    return "".join(f'"{each}"' if at % 2 else shlex.quote(each) for at, each in enumerate(pieces) if each)


def _argument(word: str, start: Start) -> str:
    """As an entry spells it. What is more than a plain variable is worked out by a line of the setup."""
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


def start_from(words: Sequence[str]) -> Start:
    """`words`: a command line, or a job script with its arguments."""
    script = list(words[1:] if words[0] in SHELLS else words)
    if script and is_job_script(Path(script[0])):
        try:
            return without_unused_variables(read_job_script(Path(script[0]), script[1:]))
        except TooClever:
            # A wrapper that is given a learning rate or the like can be run as it is.
            if not script[1:] or words[0] == "sbatch":
                raise
    elif len(words) == 1 and " " in words[0] or words[0] in SHELLS and script[:1] == ["-c"] and script[1:]:
        return without_unused_variables(read_shell_text(script[-1 if len(words) == 1 else 1], "the command"))
    elif PurePath(words[0]).name == "srun":
        rest = list(words[1:])
        header = [f"#SBATCH --{name}={shlex.quote(value)}\n" for name, value in take_options(rest).items()]
        return read_shell_text("".join(header) + shlex.join(["srun", *rest]), "the command")
    start, words = Start([], resources={"launch": "per_node"}), list(words[words[0] == "env" :])
    while words[1:] and (found := ASSIGNMENT.fullmatch(words[0])):
        if _NOT_FOR_TRIALS.match(words[0]):
            start.left_out.append(words[0])
        else:
            start.env[found[1]] = found[3]
        words.pop(0)
    is_bare_script = words[0].endswith(".py") and script_index(words) == 0
    start.command = ["python"] * is_bare_script + [with_braces_doubled(word) for word in words]
    arrange_launcher(start)
    return start
