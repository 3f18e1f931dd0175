"""What marks a run folder as a copy that `tune pull` made, and how its sweeps stood at that moment."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from tuner.common.errors import UserError
from tuner.common.files import read_json
from tuner.common.state import SweepState
from tuner.store.records import Owner

FILE = "pulled.json"


@dataclass(frozen=True)
class Standing:
    """What only the scheduler could tell of a sweep that had not ended."""

    state: SweepState
    workers_running: int | None
    workers_waiting: int | None


@dataclass(frozen=True)
class Pulled:
    host: str
    host_folder: str  # the project's
    setup: str | None
    source: str  # the run folder there
    when: float  # by this machine's clock
    sweeps: dict[str, Standing] = field(default_factory=dict)
    lost: list[Owner] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_pulled(folder: Path) -> Pulled | None:
    stored = read_json(folder / FILE)
    return msgspec.convert(stored, Pulled) if stored else None


def check_not_pulled(folder: Path) -> None:
    if pulled := read_pulled(folder):
        raise UserError(
            f"{folder}: is a copy of a sweep on {pulled.host}, so it can only be read; "
            f"begin the command with `tune --on {shlex.quote(pulled.host)}`"
        )
