import json
import re
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tuner.cli import completion, options
from tuner.cli.options import argument, flag, option
from tuner.cli.views.text import labelled, note, paragraph, print_json, print_lines, printable
from tuner.common.errors import UserError

if TYPE_CHECKING:
    from tuner.rehearsal.checks.check import Check

LABELS = {True: ("ok", "green"), False: ("no", "yellow"), None: ("later", "dim")}
MARGIN = 18
CONTEXT_SETTINGS = {"ignore_unknown_options": True}  # so that a forgotten -- can be explained


def trying(
    words: Annotated[
        list[str],
        argument(
            "WHAT...", "A command after --, a job script with its arguments, or an entry.", completion.entries
        ),
    ],
    name: Annotated[str, option("NAME", "Of the drafted entry. Default: the script's.", "--name")] = "",
    metric: Annotated[
        str | None, option("NAME", "As the script prints it. Default: its one validation number.")
    ] = None,
    goal: Annotated[str | None, option("max|min", "Needed where the metric's name does not tell.")] = None,
    minutes: Annotated[float, option("N", "The most that the rehearsal may take, once it has started.")] = 10,
    replaces: Annotated[bool, flag("--replace", "Replace the entry of that name.")] = False,
    params: options.Params = options.DEFAULT_PARAMS,
    overrides: options.Overrides = None,
    out: Annotated[str | None, option("OUT", "The run folder that you will use.")] = None,
    job_options: options.JobOptions = options.NO_JOB_OPTIONS,
    as_json: options.Json = False,
) -> None:
    """Turn a command or job script into an entry, and prove it.

    As in: tune try -- python main.py --lr 0.1 --epochs 90
    """
    from tuner.control.submission.submit import SubmitOptions
    from tuner.rehearsal.trying import Trying
    from tuner.search.next_entry import entries_as_text

    is_command = words[1:] and not Path(words[0]).is_file()
    has_flag = any(word.startswith("-") for word in words)
    if words[0].startswith("-") or ("--" not in sys.argv and (is_command or has_flag)):
        raise UserError(
            f"{shlex.join(words)}: put tune's options first, then --, then the command, as in "
            "`tune try --gpus 1 -- python train.py --lr 0.1`. `tune try -h` lists tune's"
        )
    if goal not in (None, "min", "max"):
        raise UserError(f"--goal: must be min or max, not {goal}")
    if not 0 < minutes < 10**5:
        raise UserError(f"--minutes: must be above 0 and below 100000, not {minutes:g}")
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)  # so that the job is cancelled, as by Ctrl-C
    wanted = SubmitOptions(name, None, out, params, job_options.overrides(overrides), **job_options.site())
    rehearsal, checks = Trying(words, wanted, minutes, note), []
    for check in rehearsal.checks(metric, goal, replaces=replaces):
        checks.append(check)
        if not as_json:
            _print(check)
    if as_json:
        print_json({"check": each.check, "ok": each.ok, "detail": each.detail} for each in checks)
    if failed := [check.check for check in checks if check.blocks]:
        raise UserError(f"\nFailed: {', '.join(failed)}. Nothing was written.")
    if as_json:
        return
    chosen = rehearsal.options
    if rehearsal.entry:
        text = entries_as_text({chosen.model: rehearsal.entry})
        print_lines(["", f"Written to {params}:", *map(printable, text.splitlines()[1:-1])])
    given = {f"--{key}": getattr(chosen, key) for key in [*job_options.site(), "out"]}
    given["--params"] = params if params != options.DEFAULT_PARAMS else None
    flags = [str(word) for pair in given.items() if pair[1] for word in pair]
    if not rehearsal.entry:  # a drafted one holds them
        flags += [f"--set={key}={json.dumps(value)}" for key, value in chosen.overrides]
    print(f"\nNext: {shlex.join(['tune', 'submit', chosen.model, *flags])}")


def _print(check: "Check") -> None:
    word, style = ("failed", "bold red") if check.blocks else LABELS[check.ok]
    first, *rest = re.sub(r' (?="program": )', "\n", check.detail).splitlines()
    lines = labelled(f"{word:<7}{check.check}", first, margin=MARGIN, style=style)
    for text in rest:  # an entry is not wrapped, so that it can be copied
        lines += [printable(text)] if text.startswith('"') else paragraph(text, indent=MARGIN, hang=2)
    print_lines(lines)
