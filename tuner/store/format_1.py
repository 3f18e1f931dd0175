"""Reading what format 1 of the run folder stored differently. Nothing is ever written in that format.

Each function takes a stored JSON object of either format, and returns it as today's format has it. A field
that format 1 merely lacks needs nothing here: it gets its default.
"""

import glob
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.common.files import read_json
from tuner.common.state import Outcome, Reason

Stored = dict[str, Any]

# An interrupted attempt had no `reason` at first, only a `detail` that began with these words.
_REASONS = {
    "Slurm's controller did not answer srun": Reason.NO_CONTROLLER,
    "the process that it shared failed": Reason.SHARED_FAILURE,
    "the gpu_hours budget is spent": Reason.BUDGET,
    "time limit": Reason.TIME_LIMIT,
    "preempted": Reason.PREEMPTED,
    "hung": Reason.HUNG,
}


def version(stored: Stored | None, version_folder: Path) -> Stored:
    """Read a version of format 1.

    It was in sweep.json, unless it used a field that the first release did not have.
    """
    return {"results_format": 1} | (stored or read_json(version_folder / "sweep.json"))


def neighbours(code_folder: Path) -> list[str]:
    """The paths that a frozen project reached by `../`. Format 1 had this list, and no manifest."""
    return list(read_json(code_folder / "neighbours.json") or {})


def decoder(out: Path, run: str) -> str | None:
    """The decoder of a sweep's first trial.

    In format 1 each trial chose one, and named it only in its log.
    """
    for log in sorted(out.glob(f"*/{glob.escape(run)}_*.stdout")):
        with suppress(OSError), log.open("rb") as file:
            if found := re.search(rb" px, (nvjpeg|cpu) loader ", file.read(100_000)):
                return found[1].decode()
    return None


def sweep_end(stored: Stored) -> Stored:
    """A sweep's end in today's form. In format 1, only its words told that the metric was lacking."""
    return {"lacks_metric": stored["detail"].startswith("the program ")} | stored


def attempt(stored: Stored) -> Stored:
    if stored.get("started_over"):
        stored = stored | {"redone": 1.0}
    if stored.get("outcome") == Outcome.INTERRUPTED and not stored.get("reason"):
        named = (reason for words, reason in _REASONS.items() if stored.get("detail", "").startswith(words))
        return stored | {"reason": next(named, Reason.OUTSIDE).value}
    return stored
