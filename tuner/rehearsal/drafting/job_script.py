"""Reads a job script as text: its request, its training command, and the lines before that."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePath

from tuner.common.encoding import decode_text
from tuner.common.errors import UserError
from tuner.rehearsal.drafting.sbatch import directives_in, request_from, take_options
from tuner.rehearsal.drafting.setup_lines import (
    NOT_FOR_TRIALS,
    ONLY_PRINTS,
    as_argument,
    folder_outside,
    setup_lines,
    shell_word,
)
from tuner.rehearsal.drafting.shell_text import (
    ASSIGNMENT,
    LEFT_TO_SHELL,
    ShellCommand,
    UnreadableShell,
    commands_in,
    expanded,
)
from tuner.rehearsal.drafting.start import Start, arrange_launcher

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
_PREFIXES = ("time", "exec", "env", "nohup", "then", "do", "else", "{")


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

    if folder := folder_outside([place for command, place in moves if command in before]):
        raise UserError(
            f"{name}: it trains in {folder}, outside this project, so all trials would share that folder. "
            "Run tune try in the folder that holds the code, with a script that stays there"
        )
    start = Start([], resources=request.resources, account=request.account)
    start.setup, dropped = setup_lines(text, before, training)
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
    start.command = [as_argument(word, start) if word in words else word for word in start.command]
    after = [each for each in commands[len(before) + 1 :] if each.words[0] not in (*ONLY_PRINTS, "wait")]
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
    is_other = not words or words[0] in (*ONLY_PRINTS, "module", "ml", "conda", "export", "source", "pip")
    return not is_other and sign.search(" ".join(words) + " ") is not None


def _obstacle(training: ShellCommand, before: list[ShellCommand]) -> tuple[int, str] | None:
    if training.is_nested or (before and before[-1].ending in ("||", "|")):
        return training.line, "the training is inside a loop, a condition, a function or a pipe"
    if any(each.startswith("<") and each != "</dev/null" for each in training.redirections):
        return training.line, "the training reads its input from the script"
    for command in [*before, training]:
        line = " ".join(word for word in command.words if word not in _PREFIXES)
        if "SLURM_ARRAY_TASK" in line and command.words[0] not in ONLY_PRINTS:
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


def _without_prefixes(words: list[str], start: Start) -> tuple[list[str], dict[str, str] | None]:
    """The command itself, and the options of the `srun` before it. Variables before it go to the setup."""
    words, srun = list(words), None
    while True:
        if words[0] in _PREFIXES:
            words.pop(0)
        elif assignment := ASSIGNMENT.fullmatch(words[0]):
            if not NOT_FOR_TRIALS.match(words.pop(0)):
                start.setup.append(f"export {assignment[1]}={shell_word(assignment[3])}")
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
