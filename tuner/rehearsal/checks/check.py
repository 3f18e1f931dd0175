"""One row of what a rehearsal saw."""

from dataclasses import dataclass, field

from tuner.common.errors import UserError
from tuner.common.state import Cause
from tuner.rehearsal.run import Run
from tuner.store.trials.causes import REMEDIES


@dataclass(frozen=True)
class Check:
    check: str
    ok: bool | None  # None: it was not shown in the time
    detail: str
    blocks: bool = field(default=False, compare=False)  # the sweep could fail, or name a wrong winner


class RunFailed(UserError):
    """The program failed in a rehearsal. The message ends in its last lines."""

    def __init__(self, run: Run, what: str) -> None:
        self.run, record, lines = run, run.record, run.last_lines()
        if any("EOFError" in line for line in lines[-2:]):
            why = "it waits for input, and a job has none; give it that as an argument"
        elif any("Inappropriate ioctl for device" in line for line in lines):
            why = "it asks for a terminal, as `stty size` does, and a job has none; have it do without"
        elif record.cause in (Cause.ENTRY, Cause.ISOLATION, Cause.NO_METRIC) or not (record.cause and lines):
            why = record.detail
        else:
            why = REMEDIES[record.cause].advice if record.cause != Cause.PROGRAM else ""
            why += "".join(line for line in record.detail.splitlines() if line.startswith("tune sets"))
        shown = "".join(f"\n  {line}" for line in lines)
        super().__init__(
            f"{what}{': ' * bool(why)}{why.rstrip('.')}.\n  $ {run.arguments}"
            + (f"\nIts last lines:{shown}" if lines else "\nIt printed nothing.")
        )
