"""Tells a command from a job script, and gives what the entry starts from."""

import shlex
from collections.abc import Sequence
from pathlib import Path, PurePath

from tuner.rehearsal.drafting.job_script import (
    SHELLS,
    TooClever,
    is_job_script,
    read_job_script,
    read_shell_text,
)
from tuner.rehearsal.drafting.sbatch import take_options
from tuner.rehearsal.drafting.setup_lines import NOT_FOR_TRIALS, without_unused_variables
from tuner.rehearsal.drafting.shell_text import (
    ASSIGNMENT,
)
from tuner.rehearsal.drafting.start import Start, arrange_launcher, script_index, with_braces_doubled


def start_from(words: Sequence[str]) -> Start:
    """How a training is started, from a command line or from a job script with its arguments."""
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
        if NOT_FOR_TRIALS.match(words[0]):
            start.left_out.append(words[0])
        else:
            start.env[found[1]] = found[3]
        words.pop(0)
    is_bare_script = words[0].endswith(".py") and script_index(words) == 0
    start.command = ["python"] * is_bare_script + [with_braces_doubled(word) for word in words]
    arrange_launcher(start)
    return start
