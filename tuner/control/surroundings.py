"""What lies around a project, and what lies in it from earlier runs, as a trial will find them."""

import json
import os
import re
from pathlib import Path

from tuner.common.files import read_json
from tuner.common.wording import listing
from tuner.programs.code import FrozenCode
from tuner.programs.program import Program
from tuner.space import grid
from tuner.workspace.lending import How, Lender

MOST_LEVELS = 4
_GOES_UP = re.compile(r"""["']\.\.["']|\.parents?\b|dirname|pardir""")
_NAME = re.compile(r"""(?<=["'/])[^"'/\n]{1,255}(?=["'/])""")


def neighbours_of(project: Path, text: str) -> dict[str, str]:
    """The files and folders outside it that `text`, its code and entry, may reach by a relative path."""
    frozen = FrozenCode(project.parent)
    if project == frozen.project and frozen.neighbours_file.exists():
        return read_json(frozen.neighbours_file)
    found = {}
    names = set(_NAME.findall(text))
    is_built = "../" in text or _GOES_UP.search(text)
    for level, folder in enumerate(project.parents[:MOST_LEVELS], 1):
        up = "../" * level
        if not os.access(folder, os.R_OK | os.X_OK):
            break
        for path in sorted(folder.iterdir()):
            is_named = up + path.name in text or (is_built and level == 1 and path.name in names)
            if is_named and not project.is_relative_to(path) and path.exists():
                found[up + path.name] = str(path)
    return found


def left_out(program: Program, project: Path) -> list[str]:
    """A warning about the results of earlier runs, which trials do not get to see."""
    sweep = program.sweep
    values = sweep.fixed | {key: grid.values_of(sweep, key) for key in grid.varying(sweep)}
    lender = Lender(
        program.output_patterns(sweep.fixed), json.dumps([sweep.command, values], ensure_ascii=False)
    )
    names = [str(loan.name) for loan in lender.loans(project, {}) if loan.how == How.LEFT_OUT]
    if not names:
        return []
    shown = listing(names if len(names) < 5 else [*names[:3], f"{len(names) - 3:,} more"])
    return [f"Trials start without {shown}, as left by an earlier run. Rename what they should read."]
