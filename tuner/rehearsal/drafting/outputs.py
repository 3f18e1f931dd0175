"""Settings that say where a program saves. One that leads out of the trial would reach the user's results."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from tuner.rehearsal.drafting.draft import Draft
from tuner.rehearsal.drafting.settings import Setting
from tuner.rehearsal.run import Run
from tuner.space.sweep import Sweep

FOR_OUTPUT = (
    r"o|out|output|save(_to|_model)?|(ckpt|checkpoints?)_?(dir|folder)|(out|output|save)_?file"
    r"|(default_root|\w*(out|output|save|save_model|work|log|logging|run|exp|results?))"
    r"_?(dir|directory|folder|path|root)"
)


def outputs_outside(settings: Sequence[Setting], run: Run) -> list[Setting]:
    """The output paths that lead out of the trial, whether or not the program has saved there yet."""

    def is_outside(place: str) -> bool:
        return not (run.work / Path(place).expanduser()).resolve().is_relative_to(run.trial.out.resolve())

    named = (each for each in settings if each.is_called(FOR_OUTPUT) and isinstance(each.value, str))
    places = (each for each in named if not (each.words or re.search(r"^~\w|^/dev/|[\0\n]", each.value)))
    return [
        each for each in places if is_outside(each.value[:250]) and not is_shared(each, run.version.sweep)
    ]


def is_shared(setting: Setting, sweep: Sweep) -> bool:
    """Whether the user has said that the place is for all trials, as one that holds their input is."""
    return Path(setting.value) in map(Path, sweep.program.share)


def redirect(draft: Draft, setting: Setting) -> None:
    """Have the setting name a folder of the trial's own."""
    name = Path(setting.value).name if re.search(r"\.[a-z]+$", setting.value) else ""
    place = f"{{output}}/{name}".rstrip("/")
    if setting.config:  # a config file takes no placeholders
        draft.keys[setting.key] = setting, (place := name or ".")
    elif setting.words:
        draft.start.command[setting.words[-1]] = f"{setting.prefix}{place}"
    else:
        draft.start.command += str(setting.spelling).replace("{}", place).split()
    keep = shlex.quote(f"program.share={json.dumps([setting.value])}")
    draft.start.left_out.append(
        f"{setting.value} (each trial writes to its own {place} instead; if it is input, add --set {keep})"
    )


def shared_write(path: str) -> str:
    return (
        f"The program writes {path}, outside its trial, so all trials would write there. Have it write to "
        "a relative path, or take the folder as an argument, so that it can be given {output}."
    )
